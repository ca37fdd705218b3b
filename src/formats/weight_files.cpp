#include "formats/weight_files.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm {
namespace {

constexpr std::string_view kSafetensorsSuffix = ".safetensors";

/// All the shards of the set that "model-00002-of-00004.safetensors" belongs to; for any other name, just that.
std::vector<std::string> shard_set_of(const std::string& name) {
  constexpr size_t kDigits = 5;
  const size_t mark = name.rfind("-of-");
  if (mark == std::string::npos || mark < kDigits) return {name};
  uint16_t count = 0;
  std::from_chars(name.data() + mark + 4, name.data() + name.size(), count);
  std::vector<std::string> shards;
  for (int shard = 1; shard <= count; ++shard) {
    shards.push_back(fmt::format("{}{:05}{}", name.substr(0, mark - kDigits), shard, name.substr(mark)));
  }
  return is_among(shards, name) ? shards : std::vector{name};
}

[[noreturn]] void fail_without_safetensors(const std::vector<std::string>& files, std::string_view model) {
  for (const std::string& name : files) {
    if (name.starts_with("pytorch_model") || name.ends_with(".pth")) {
      throw Error("{} has its weights only as {}, a Python pickle; hexlm reads safetensors", model, name)
          .with_hint("load it with transformers and call save_pretrained, which writes safetensors.");
    }
    if (name.ends_with(".gguf") || name.ends_with(".onnx")) {
      throw Error("{} has its weights only as {}; hexlm reads safetensors", model, name)
          .with_hint("start from the original checkpoint.");
    }
    if (name.ends_with(".mllm")) {
      throw Error("{} has its weights only as {}", model, name).with_hint("give that file as the model.");
    }
  }
  throw Error("{} has no weights: neither model.safetensors nor {}", model, kShardIndex);
}

}  // namespace

std::vector<std::string> files_in(const fs::path& folder) {
  std::error_code failure;
  std::vector<std::string> names;
  for (const auto& item : fs::directory_iterator(folder, failure)) names.push_back(item.path().filename().string());
  if (failure == std::errc::not_a_directory) {
    throw Error("{} is a file, but a checkpoint is a folder", folder.string())
        .with_hint("give the folder that holds the config and the weights.");
  }
  if (failure) throw Error("cannot open {}: {}", folder.string(), failure.message());
  std::sort(names.begin(), names.end());
  return names;
}

bool is_among(const std::vector<std::string>& files, std::string_view name) {
  return std::find(files.begin(), files.end(), name) != files.end();
}

std::vector<std::string> choose_weight_files(const std::vector<std::string>& files, std::string_view model) {
  // In transformers' order of preference.
  for (const char* name : {"model.safetensors", kShardIndex}) {
    if (is_among(files, name)) return {name};
  }
  std::vector<std::string> candidates;
  std::copy_if(files.begin(), files.end(), std::back_inserter(candidates), [](const std::string& name) {
    // macOS leaves a hidden "._" twin of each file on other file systems.
    return name.ends_with(kSafetensorsSuffix) && name != kAdapterWeights && !name.starts_with('.') &&
           name.find('/') == std::string::npos;
  });
  if (candidates.empty()) fail_without_safetensors(files, model);

  std::vector<std::string> shards = shard_set_of(candidates.front());
  if (!std::all_of(candidates.begin(), candidates.end(), [&](const auto& name) { return is_among(shards, name); })) {
    throw Error("{} has several sets of weights, and no {} to choose among them: {}", model, kShardIndex,
                format_list(candidates, 4))
        .with_hint("keep one set, or rename the right file to model.safetensors.");
  }
  return shards;
}

std::vector<std::string> shard_names(const Config& index) {
  const Config places = index.child("weight_map");
  std::set<std::string> shards;
  for (const std::string& tensor : places.keys()) {
    auto shard = places.get<std::string>(tensor);
    if (!stays_inside(shard)) throw Error("{} is {}, which is outside the model's folder", places.where(tensor), shard);
    shards.insert(std::move(shard));
  }
  if (shards.empty()) throw Error("{} is empty", index.where("weight_map"));
  return {shards.begin(), shards.end()};
}

bool holds_adapter(const std::vector<std::string>& files) {
  return is_among(files, kAdapterConfig) && (is_among(files, kAdapterWeights) || !is_among(files, "config.json"));
}

void require_adapter_weights(const std::vector<std::string>& files, std::string_view adapter) {
  if (is_among(files, kAdapterWeights)) return;
  if (!is_among(files, "adapter_model.bin")) throw Error("{} has no {}", adapter, kAdapterWeights);
  throw Error("{} has its weights only as adapter_model.bin, a Python pickle; hexlm reads safetensors", adapter)
      .with_hint("load it with PEFT and call save_pretrained, which writes safetensors.");
}

void refuse_quantized(const Config& config) {
  const Config text = config.text();
  for (const char* key : {"quantization_config", "quantization"}) {  // the second is MLX's
    if (!text.has(key)) continue;
    throw Error("{} says that the weights are already quantized, by {}", text.where(key),
                text.child(key).get<std::string>("quant_method", "another tool"))
        .with_hint("start from the original checkpoint, in float32, float16 or bfloat16.");
  }
}

bool stays_inside(std::string_view name) {
  const fs::path path(name);
  const auto is_plain = [](const fs::path& part) { return !part.empty() && part != "." && part != ".."; };
  return !name.empty() && path.is_relative() && std::all_of(path.begin(), path.end(), is_plain) &&
         name.find_first_of(std::string_view("\\\0", 2)) == std::string_view::npos;
}

}  // namespace hexlm
