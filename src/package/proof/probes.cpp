#include "package/proof/records.hpp"

#include "base/error.hpp"

namespace hexlm {

Probes Probes::read(const fs::path& path) {
  const TensorMap tensors = read_safetensors(path);
  return within(path.string(), [&]() -> Probes {
    std::vector sketches = values_named<float>(tensors, "streams", DType::F32);
    if (tensors.contains("picture")) return {{}, std::move(sketches), {}, Image::from_tensor(tensors.at("picture"))};
    return {Recording::from_tensors(tensors), std::move(sketches), values_named<float>(tensors, "cached", DType::F32)};
  });
}

void Probes::write(const fs::path& path) const {
  TensorMap tensors = picture ? TensorMap{{"picture", picture->to_tensor()}} : logits.to_tensors();
  tensors["streams"] = Tensor::copy_of(DType::F32, {std::ssize(streams) / kSketchSize, kSketchSize}, streams);
  tensors["cached"] = Tensor::copy_of(DType::F32, {std::ssize(cached) / kSketchSize, kSketchSize}, cached);
  write_safetensors(path, tensors);
}

Probes Probes::quick() const {
  Probes first = *this;
  first.logits.script.resize(std::min(logits.script.size(), quick_feeds(picture.has_value())));
  return first;
}

}  // namespace hexlm
