#include "package/proof/records.hpp"

#include "base/error.hpp"

namespace hexlm {
namespace {

constexpr std::string_view kFloatPrefix = "float/";

std::string rounded_key(const std::string& op) { return "rounded/" + op; }
std::string prompt_key(size_t index) { return fmt::format("prompt/{}", index); }
std::string adapter_prefix(size_t index) { return fmt::format("adapter/{}/", index); }
std::string answer_key(size_t index) { return fmt::format("answer/{}", index); }

}  // namespace

Reference Reference::read(const fs::path& path) {
  const TensorMap tensors = read_safetensors(path);
  return within(path.string(), [&] {
    Reference reference;
    if (tensors.contains("picture") && tensors.contains("embeddings")) {
      reference.picture = Image::from_tensor(tensors.at("picture"));
      reference.embeddings = matrix_of(tensors.at("embeddings"));
    } else {
      reference.logits = Recording::from_tensors(tensors);
    }
    for (size_t i = 0; tensors.contains(prompt_key(i)); ++i) {
      reference.answers.push_back({values_named<Token>(tensors, prompt_key(i), DType::I32),
                                   values_named<Token>(tensors, answer_key(i), DType::I32)});
    }
    for (size_t i = 0; tensors.contains(adapter_prefix(i) + "feeds"); ++i) {
      TensorMap own;
      for (const auto& [name, tensor] : tensors) {
        if (name.starts_with(adapter_prefix(i))) own[name.substr(adapter_prefix(i).size())] = tensor;
      }
      reference.adapters.push_back(Recording::from_tensors(own));
    }
    for (const auto& entry : tensors) {
      if (!entry.first.starts_with(kFloatPrefix)) continue;
      const std::string op = entry.first.substr(kFloatPrefix.size());
      reference.ops[op] = {values_named<float>(tensors, entry.first, DType::F32),
                           values_named<float>(tensors, rounded_key(op), DType::F32)};
    }
    return reference;
  });
}

void Reference::write(const fs::path& path) const {
  TensorMap tensors = picture ? TensorMap{{"picture", picture->to_tensor()}, {"embeddings", tensor_of(embeddings)}}
                              : logits.to_tensors();
  for (size_t i = 0; i < answers.size(); ++i) {
    tensors[prompt_key(i)] = Tensor::copy_of(DType::I32, {std::ssize(answers[i].prompt)}, answers[i].prompt);
    tensors[answer_key(i)] = Tensor::copy_of(DType::I32, {std::ssize(answers[i].tokens)}, answers[i].tokens);
  }
  for (size_t i = 0; i < adapters.size(); ++i) {
    for (const auto& [name, tensor] : adapters[i].to_tensors()) tensors[adapter_prefix(i) + name] = tensor;
  }
  for (const auto& [name, op] : ops) {
    tensors[std::string(kFloatPrefix) + name] = Tensor::copy_of(DType::F32, {std::ssize(op.in_float)}, op.in_float);
    tensors[rounded_key(name)] = Tensor::copy_of(DType::F32, {std::ssize(op.rounded)}, op.rounded);
  }
  write_safetensors(path, tensors);
}

}  // namespace hexlm
