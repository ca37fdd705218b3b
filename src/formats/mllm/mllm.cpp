#include "formats/mllm/mllm.hpp"

#include "base/error.hpp"
#include "formats/mllm/index.hpp"
#include "formats/stored.hpp"

namespace hexlm {
namespace {

/// The modules whose weights are plain integers, which mean nothing without the scales beside them.
std::vector<std::string> modules_with_integers(const MllmTensors& tensors) {
  constexpr std::string_view kSuffix = ".weight";
  std::vector<std::string> modules;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(kSuffix) && tensor.dtype && !is_float(*tensor.dtype))
      modules.push_back(name.substr(0, name.size() - kSuffix.size()));
  }
  return modules;
}

Tensor read_mllm_tensor(const MllmTensor& tensor) {
  if (tensor.blocks != nullptr) return dequantize_ggml(*tensor.blocks, tensor.data, tensor.shape);
  return Checkpoint::Entry::of(tensor.plain()).read();
}

}  // namespace

bool is_mllm(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && (path.extension() == ".mllm" || has_mllm_magic(map_file(path).text()));
}

Checkpoint open_mllm(const fs::path& file, const Config& config) { return parse_mllm(map_file(file), file, config); }

Checkpoint parse_mllm(const Bytes& file, const fs::path& path, const Config& config) {
  refuse_impostor(file, path.string());
  return within(path.string(), [&]() -> Checkpoint {
    MllmIndex index = parse_mllm_index(file);
    Checkpoint::Entries entries;
    for (const std::string& module : modules_with_integers(index.tensors))
      entries[module + ".weight"] = take_qnn_weight(module, index, config);
    for (const auto& [name, tensor] : index.tensors) {
      entries[name] = {tensor.shape, std::string(tensor.type_name),
                       [stored = tensor] { return read_mllm_tensor(stored); }};
    }
    return {path, config, std::move(entries)};
  });
}

}  // namespace hexlm
