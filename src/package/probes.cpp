#include "package/probes.hpp"

#include "base/error.hpp"

namespace hexlm {

Probes Probes::read(const fs::path& path) {
  const TensorMap tensors = read_safetensors(path);
  try {
    return {Recording::from_tensors(tensors), values_named<float>(tensors, "streams", DType::F32)};
  } catch (const Error& error) {
    throw error.within(path.string());
  }
}

void Probes::write(const fs::path& path) const {
  TensorMap tensors = logits.to_tensors();
  tensors["streams"] = Tensor::copy_of(DType::F32, {std::ssize(streams) / kSketchSize, kSketchSize}, streams);
  write_safetensors(path, tensors);
}

Probes Probes::quick() const {
  Probes first = *this;
  first.logits.script.resize(std::min<size_t>(logits.script.size(), kQuickFeeds));
  return first;
}

}  // namespace hexlm
