#pragma once

#include <string>

#include "base/files.hpp"
#include "base/progress.hpp"
#include "formats/safetensors.hpp"
#include "graph/weight.hpp"

// What a long run keeps on disk, so that it takes little memory and can resume.
namespace hexlm {

/// The results of a run so far, on disk, as named groups of tensors. That keeps them out of memory, and lets a run
/// that was killed go on.
class Journal {
 public:
  /// Takes over what the folder holds if that is whole and was made from inputs with this fingerprint. Else it starts
  /// afresh, and says so.
  Journal(const fs::path& folder, const std::string& fingerprint, Reporter& reporter);

  bool has(const std::string& entry) const;

  /// The tensors are mapped.
  TensorMap read(const std::string& entry) const;

  /// Replaces the entry, whole or not at all.
  void write(const std::string& entry, TensorMap tensors) const;

  /// How much work a kill may undo, where saving all of it would take too long.
  double seconds_at_risk = 30;

 private:
  fs::path path_of(const std::string& entry) const { return folder_ / (entry + ".safetensors"); }

  fs::path folder_;
};

/// Changes with every name, shape and byte.
std::string hash_tensors(const TensorMap& tensors);

/// Keeps the weights that passes rewrite in mapped files, so that a model need not fit in memory.
class WeightStore {
 public:
  /// The folder lends only its disk: each file is unlinked as soon as it is mapped.
  explicit WeightStore(fs::path folder) : folder_(std::move(folder)) {}

  /// Gives the weight these values.
  void replace(Weight& weight, const Matrix& values) const;

  Weight on_disk(Weight weight) const;

 private:
  Bytes mapped(std::span<const std::byte> bytes) const;

  fs::path folder_;
};

}  // namespace hexlm
