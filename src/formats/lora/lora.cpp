#include "formats/lora/lora.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "formats/lora/adapter.hpp"
#include "formats/pooling.hpp"
#include "formats/safetensors.hpp"
#include "formats/weight_files.hpp"

namespace hexlm {
namespace {

using Entry = Checkpoint::Entry;

constexpr const char* kTable = "embed_tokens.weight";
constexpr const char* kHead = "lm_head.weight";
constexpr const char* kWrongBaseHint = "check that the base is the model that the adapter was trained on.";

/// Removes `part` from `name`, and says whether it was there.
bool cut_out(std::string& name, std::string_view part) {
  const size_t at = name.find(part);
  if (at != std::string::npos) name.erase(at, part.size());
  return at != std::string::npos;
}

/// An adapter's tensors, by what they do to the base.
struct AdapterTensors {
  TensorMap overwritten;                     // base tensors that were trained or resized in place
  std::map<std::string, TensorMap> factors;  // by module, then by role: "A.weight", "embedding_B"
  TensorMap copies;                          // of the modules_to_save
  TensorMap token_rows;                      // by module: the new rows of the trainable_token_indices
};

AdapterTensors sort_adapter_tensors(const TensorMap& tensors, const LoraConfig& config) {
  AdapterTensors sorted;
  for (const auto& [saved_name, tensor] : tensors) {
    if (!is_float(tensor.dtype)) throw Error("{} is {}, not floating-point", saved_name, name_of(tensor.dtype));
    std::string name = saved_name;
    cut_out(name, "base_model.model.");
    cut_out(name, ".token_adapter");
    if (cut_out(name, ".trainable_tokens_delta")) {
      sorted.token_rows[name] = tensor;
      continue;
    }
    constexpr std::string_view kMark = ".lora_";
    if (const size_t mark = name.find(kMark); mark != std::string::npos) {
      sorted.factors[name.substr(0, mark)][name.substr(mark + kMark.size())] = tensor;
      continue;
    }
    const bool original = cut_out(name, ".base_layer") || cut_out(name, ".original_module");
    const bool copy = cut_out(name, ".modules_to_save") || config.is_copied(name.substr(0, name.rfind('.')));
    (copy && !original ? sorted.copies : sorted.overwritten)[name] = tensor;
  }
  return sorted;
}

AdapterTensors read_adapter_tensors(const fs::path& folder, const LoraConfig& config) {
  require_adapter_weights(files_in(folder), folder.string());
  const fs::path file = folder / kAdapterWeights;
  const TensorMap saved = read_safetensors(file);
  return within(file.string(), [&] {
    // What a training run under DeepSpeed ZeRO-3 or FSDP leaves if it saves from the wrong place.
    if (saved.empty()) throw Error("the adapter has no tensors").with_hint("save it again.");
    return sort_adapter_tensors(saved, config);
  });
}

/// The base's weights while the adapter changes them. As in PyTorch, a tied table and head are one tensor: a change
/// in place to either is a change to both.
class MergedWeights {
 public:
  explicit MergedWeights(const Checkpoint& base) : base_(base), config_(base.config()), entries_(base.entries()) {
    for (const auto& item : entries_) spellings_[without_wrappers(item.first)] = item.first;
    const bool has_table = spellings_.contains(kTable);
    const bool has_head = spellings_.contains(kHead);
    tied_ = (has_table || has_head) && config_.text().get("tie_word_embeddings", has_table != has_head);
  }

  void change(const std::string& name, const std::function<Entry(const Entry&)>& changed) {
    const std::string key = without_wrappers(name);
    const bool shared = tied_ && (key == kTable || key == kHead);
    if (!shared && !spellings_.contains(key)) {
      throw Error("{} matches nothing in {}; the nearest names are {}", name, base_.path().string(),
                  format_list(nearest_names(name, base_.names(), 2)))
          .with_hint("{}", kWrongBaseHint);
    }
    for (const std::string& affected : shared ? std::vector<std::string>{kTable, kHead} : std::vector{key}) {
      if (spellings_.contains(affected)) entry(affected) = changed(entry(affected));
    }
  }

  void overwrite(const std::string& name, const Tensor& tensor) {
    change(name, [&](const Entry& old) {
      const std::string key = without_wrappers(name);
      const bool has_row_per_token = key == kTable || key == kHead || key == "lm_head.bias";
      Shape resized = old.shape;
      if (has_row_per_token && !resized.empty() && resized.size() == tensor.shape.size()) {
        resized[0] = tensor.shape[0];
        if (resized != old.shape) config_ = config_.with("vocab_size", resized[0]);
      }
      require_shape(name, tensor.shape, resized);
      return Entry::of(tensor);
    });
  }

  bool is_tied() const { return tied_; }

  void untie() {
    if (!tied_) return;
    const Entry shared = entry(spellings_.contains(kTable) ? kTable : kHead);
    // The table goes beside the final norm.
    std::string prefix = spellings_.contains("norm.weight") ? spellings_["norm.weight"] : "model.";
    cut_out(prefix, "norm.weight");
    spellings_.try_emplace(kTable, prefix + kTable);
    spellings_.try_emplace(kHead, kHead);
    entry(kTable) = entry(kHead) = shared;
    config_ = config_.with("tie_word_embeddings", false);
    tied_ = false;
  }

  /// A base without shapes has each tensor flat.
  void require_shape(const std::string& name, const Shape& shape, const Shape& in_base) const {
    if (shape == in_base || in_base == Shape{element_count(shape)}) return;
    throw Error("{} is {} here, but {} in {}", name, format_shape(shape), format_shape(in_base), base_.path().string())
        .with_hint("{}", kWrongBaseHint);
  }

  Checkpoint finish(const fs::path& path) && { return {path, with_pooling_of(path, config_), std::move(entries_)}; }

 private:
  Entry& entry(const std::string& key) { return entries_[spellings_.at(key)]; }

  const Checkpoint& base_;
  Config config_;
  Checkpoint::Entries entries_;
  std::map<std::string, std::string> spellings_;  // the base's names, by what they are without wrappers
  bool tied_ = false;
};

std::optional<Tensor> take_role(TensorMap& roles, const std::string& role) {
  auto node = roles.extract(role);
  return node ? std::optional(std::move(node.mapped())) : std::nullopt;
}

LoraUpdate take_update(const std::string& module, TensorMap& roles, const LoraConfig& config) {
  const auto take = [&](const std::string& role) {
    std::optional<Tensor> tensor = take_role(roles, role);
    if (!tensor) throw Error("{}.lora_{} is missing", module, role);
    return *std::move(tensor);
  };
  const bool table = roles.contains("embedding_A") || roles.contains("embedding_B");
  LoraUpdate update{.a = take(table ? "embedding_A" : "A.weight"),
                    .b = take(table ? "embedding_B" : "B.weight"),
                    .scale = config.scale_of(module),
                    .transposed = table};
  const Shape& a = update.a.shape;
  const Shape& b = update.b.shape;
  const int rank = config.rank_of(module);
  if (a.size() != 2 || b.size() != 2 || a[0] != rank || b[1] != rank) {
    throw Error("{} has A of {} and B of {}, but {} gives it rank {}", module, format_shape(a), format_shape(b),
                kAdapterConfig, rank);
  }
  if (config.uses_dora()) {
    update.magnitudes =
        take(roles.contains("magnitude_vector.weight") ? "magnitude_vector.weight" : "magnitude_vector");
    if (update.magnitudes->shape != Shape{b[0]}) {
      throw Error("{} has {} outputs, but magnitudes of {}", module, b[0], format_shape(update.magnitudes->shape));
    }
  }
  return update;
}

void apply_update(MergedWeights& weights, const std::string& name, const Shape& shape, const LoraUpdate& update) {
  weights.change(name, [&](const Entry& old) {
    weights.require_shape(name, shape, old.shape);
    return Entry{old.shape, old.storage + " + LoRA", [update, read = old.read] { return update.applied_to(read()); }};
  });
}

void merge_module(MergedWeights& weights, const std::string& module, TensorMap roles, const LoraConfig& config) {
  const LoraUpdate update = take_update(module, roles, config);
  apply_update(weights, module + ".weight", update.weight_shape(), update);

  if (const std::optional<Tensor> bias = take_role(roles, "B.bias")) {
    // A bias is the weight of one more input, which is always 1.
    const LoraUpdate of_bias{.a = Tensor::copy_of<float>(DType::F32, {1, 1}, {1}),
                             .b = {bias->dtype, {element_count(bias->shape), 1}, bias->data},
                             .scale = update.scale};
    apply_update(weights, module + ".bias", bias->shape, of_bias);
  }
  if (!roles.empty())
    throw Error("{}.lora_{} is no part of the LoRA that {} describes", module, roles.begin()->first, kAdapterConfig);
}

void replace_rows(MergedWeights& weights, const std::string& module, const Tensor& rows,
                  const std::vector<int>& tokens) {
  weights.change(module + ".weight", [&](const Entry& old) {
    if (rows.shape.size() != 2 || rows.shape[0] != std::ssize(tokens) || rows.shape[1] == 0)
      throw Error("{} has trained rows of {} for {} tokens", module, format_shape(rows.shape), tokens.size());
    const int64_t width = rows.shape[1];
    const int64_t count = element_count(old.shape) / width;
    weights.require_shape(module, {count, width}, old.shape);
    if (std::ranges::any_of(tokens, [&](int token) { return token < 0 || token >= count; }))
      throw Error("trainable_token_indices go beyond the {} rows of {}", count, module).with_hint("{}", kWrongBaseHint);
    return Entry{old.shape, old.storage + " + trained rows", [rows, tokens, width, read = old.read] {
                   const Tensor table = read();
                   std::vector<float> values = to_floats(table);
                   const std::vector<float> trained = to_floats(rows);
                   for (int64_t at = 0; at < std::ssize(tokens); ++at)
                     std::copy_n(&trained[at * width], width, &values[tokens[at] * width]);
                   return Tensor::copy_of<float>(DType::F32, table.shape, values);
                 }};
  });
}

template <class ByModule>
bool has_module(const ByModule& by_module, std::string_view weight) {
  return std::ranges::any_of(by_module,
                             [&](const auto& entry) { return without_wrappers(entry.first) + ".weight" == weight; });
}

/// PEFT gives a tied head the table's new rows, and may save them under both names. Other rows for the head part the
/// two.
void merge_token_rows(MergedWeights& weights, TensorMap token_rows, const LoraConfig& config) {
  const bool are_alike =
      token_rows.size() == 2 && token_rows.begin()->second.data.text() == token_rows.rbegin()->second.data.text();
  if (weights.is_tied() && are_alike) token_rows.erase("lm_head");
  if (has_module(token_rows, kHead)) weights.untie();
  for (const auto& [module, rows] : token_rows) replace_rows(weights, module, rows, config.trained_tokens(module));
}

/// Whether the adapter's own copies of the table and the head leave the two different.
bool parts_table_and_head(const TensorMap& copies) {
  std::vector<std::string_view> contents;
  for (const auto& [name, tensor] : copies) {
    const std::string key = without_wrappers(name);
    if (key == kTable || key == kHead) contents.push_back(tensor.data.text());
  }
  return !contents.empty() && (contents.size() == 1 || contents[0] != contents[1]);
}

}  // namespace

std::string without_wrappers(std::string_view name) {
  while (name.starts_with("model.") || name.starts_with("language_model.")) name.remove_prefix(name.find('.') + 1);
  return std::string(name);
}

bool is_adapter(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / kAdapterConfig, ignored) && holds_adapter(files_in(folder));
}

void require_mergeable_adapter(const fs::path& folder) { require_mergeable(Config::load(folder / kAdapterConfig)); }

std::string adapter_base(const fs::path& folder) {
  const Config config = Config::load(folder / kAdapterConfig);
  require_mergeable(config);  // before the caller downloads a base in vain
  auto base = config.get<std::string>("base_model_name_or_path", "");
  if (base.empty()) {
    throw Error("{} names no model", config.where("base_model_name_or_path")).with_hint("give the base with --base.");
  }
  // PEFT takes a relative path from the working directory, which is seldom still the one of the training run.
  std::error_code ignored;
  for (const fs::path& place : {fs::path(base), folder / base}) {
    if (fs::exists(place / "config.json", ignored)) return place.string();
  }
  return config.has("revision") ? fmt::format("{}@{}", base, config.get<std::string>("revision")) : base;
}

std::map<std::string, LoraUpdate> read_low_rank_updates(const fs::path& folder) {
  const LoraConfig config(Config::load(folder / kAdapterConfig));
  AdapterTensors tensors = read_adapter_tensors(folder, config);
  const auto refuse = [](const std::string& what) {
    throw Error("it has {}, but an adapter that switches may only add LoRA's two factors to linears", what)
        .with_hint("give it a package of its own: name it as MODEL, and it is merged into its base.");
  };
  if (config.uses_dora()) refuse("DoRA's magnitudes");
  for (const TensorMap* whole : {&tensors.overwritten, &tensors.copies, &tensors.token_rows}) {
    if (!whole->empty()) refuse("its own " + whole->begin()->first);
  }
  std::map<std::string, LoraUpdate> updates;
  for (auto& [module, roles] : tensors.factors) {
    updates[without_wrappers(module) + ".weight"] = take_update(module, roles, config);
    if (!roles.empty()) refuse(module + ".lora_" + roles.begin()->first);
  }
  return updates;
}

Checkpoint merge_adapter(const Checkpoint& base, const fs::path& folder) {
  const LoraConfig config(Config::load(folder / kAdapterConfig));
  const AdapterTensors tensors = read_adapter_tensors(folder, config);
  return within((folder / kAdapterWeights).string(), [&] {
    MergedWeights weights(base);
    for (const auto& [name, tensor] : tensors.overwritten) weights.overwrite(name, tensor);
    merge_token_rows(weights, tensors.token_rows, config);
    // In training, LoRA goes to one of a tied pair alone.
    if (has_module(tensors.factors, kTable) || has_module(tensors.factors, kHead)) weights.untie();
    for (const auto& [module, roles] : tensors.factors) merge_module(weights, module, roles, config);
    if (parts_table_and_head(tensors.copies)) weights.untie();
    for (const auto& [name, tensor] : tensors.copies) weights.overwrite(name, tensor);
    return std::move(weights).finish(folder);
  });
}

}  // namespace hexlm
