#pragma once

#include <functional>
#include <vector>

#include "text/setting.hpp"
#include "text/traced_text.hpp"

namespace hexlm {

/// Rewrites a text before it is cut into words: Unicode's normal forms, Prepend and Replace.
class Normalizer {
 public:
  explicit Normalizer(const Setting& setting);

  TracedText operator()(TracedText text) const;

 private:
  std::vector<std::function<TracedText(const TracedText&)>> steps_;
};

}  // namespace hexlm
