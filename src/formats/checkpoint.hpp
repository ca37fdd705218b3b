#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/tensor.hpp"
#include "formats/config.hpp"

namespace hexlm {

/// The weight of a linear layer that came quantized. A weight is value × block scale × channel scale.
struct IntegerMatrix {
  int rows = 0;                       // outputs
  int columns = 0;                    // inputs
  int block = 0;                      // LPBQ's block size, or 0 for per-channel int8, which has no block scales
  std::vector<int8_t> values;         // [rows][columns]
  std::vector<uint8_t> block_scales;  // [rows][columns / block], each from 1 to 16
  std::vector<float> channel_scales;  // [rows]
};

/// A model's config and its weights by name, whatever files they came from. Cheap to copy, and safe to read from
/// several threads. Nothing is cached: a weight that has to be computed is computed at each `read`.
class Checkpoint {
 public:
  struct Entry {
    Shape shape;
    std::string storage;
    std::function<Tensor()> read;
    std::function<IntegerMatrix()> read_integers;  // empty unless the weight came as an IntegerMatrix

    /// A tensor that is used as it lies in its file.
    static Entry of(Tensor tensor);
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  Checkpoint(fs::path path, Config config, Entries entries);

  const fs::path& path() const { return path_; }
  const Config& config() const { return config_; }
  const Entries& entries() const { return *entries_; }

  /// In alphabetical order.
  std::vector<std::string> names() const;
  bool has(std::string_view name) const { return entries_->contains(name); }

  /// In Hugging Face's order: [outputs, inputs] for a linear layer. Version 1 of .mllm has no shapes: there, {count}.
  Shape shape_of(std::string_view name) const { return entry(name).shape; }

  /// How the file holds the weight, for people: "BF16", "Q4_K", "LPBQ16".
  const std::string& storage_of(std::string_view name) const { return entry(name).storage; }

  /// Always F32, F16 or BF16; mapped if the file has it so.
  Tensor read(std::string_view name) const;

  /// The exact integers of a linear layer that mllm quantized for QNN; nothing for any other weight.
  std::optional<IntegerMatrix> read_integers(std::string_view name) const;

 private:
  const Entry& entry(std::string_view name) const;

  fs::path path_;
  Config config_;
  std::shared_ptr<const Entries> entries_;
};

/// Opens a folder as transformers saves it: config.json, and safetensors in one file or in shards.
Checkpoint open_checkpoint(const fs::path& folder);

}  // namespace hexlm
