#pragma once

#include <functional>
#include <vector>

#include "text/json_view.hpp"
#include "text/traced_text.hpp"

namespace hexlm {

/// Rewrites a text before it is cut into words: Unicode's normal forms, Prepend and Replace.
class Normalizer {
 public:
  explicit Normalizer(const JsonView& setting);

  TracedText operator()(TracedText text) const;

 private:
  std::vector<std::function<TracedText(const TracedText&)>> steps_;
};

}  // namespace hexlm
