#pragma once

#include "base/files.hpp"
#include "graph/weight.hpp"

namespace hexlm {

/// Keeps the float weights that passes rewrite in mapped files, so that a model need not fit in memory.
class WeightStore {
 public:
  /// The folder lends only its disk: each file is unlinked as soon as it is mapped.
  explicit WeightStore(fs::path folder) : folder_(std::move(folder)) {}

  /// Gives the weight these values.
  void replace(Weight& weight, const Matrix& values) const;

 private:
  fs::path folder_;
};

}  // namespace hexlm
