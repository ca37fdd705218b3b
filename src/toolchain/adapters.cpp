#include "toolchain/adapters.hpp"

#include <cmath>

#include "base/strings.hpp"
#include "formats/lora/lora.hpp"
#include "formats/weight_files.hpp"
#include "models/families.hpp"
#include "toolchain/source.hpp"

namespace hexlm {
namespace {

/// Every token pays for the ranks of all adapters.
constexpr int kMostRanks = 512;

using LoraUpdates = std::map<std::string, LoraUpdate>;

bool is_zero(const Matrix& matrix) { return std::ranges::count(matrix.values, 0) == std::ssize(matrix.values); }

std::string last_part(const std::string& model) {
  return (fs::exists(model) ? fs::canonical(model) : fs::path(model.substr(0, model.find('@')))).filename();
}

/// Its name, and where it is.
std::pair<std::string, std::string> parse_adapter(const std::string& given) {
  const size_t sign = fs::exists(given) ? std::string::npos : given.find('=');
  if (sign == std::string::npos) return {last_part(given), given};
  return {given.substr(0, sign), given.substr(sign + 1)};
}

/// The package has one tokenizer and one template for all.
void require_same_text(const fs::path& folder, const TextCodec& codec) {
  TextCodec own = codec;
  own.take_settings_of(folder);
  const std::vector<Message> chat = {{"user", "a"}, {"assistant", "b"}, {"user", "c"}};
  const auto rendered = [&](const TextCodec& one) {
    return one.has_template() ? one.render_chat(chat, {.now = kFixedDate}) : "";
  };
  const bool adds_tokens =
      fs::exists(folder / "tokenizer.json") && TextCodec::load(folder).tokenizer().size() != codec.tokenizer().size();
  if (rendered(own) == rendered(codec) && own.stop_tokens() == codec.stop_tokens() && !adds_tokens) return;
  throw Error("it was trained with another chat template or other tokens than the model has")
      .with_hint("give it a package of its own: name it as MODEL, and it is merged into its base.");
}

LoraUpdates read_adapter(const std::string& place, const std::string& model, const TextCodec& codec,
                         Reporter& reporter) {
  Source source({.model = place}, reporter);
  if (source.package() != nullptr || !source.adapts())
    throw Error("{} is no LoRA adapter: it has no {}", place, kAdapterConfig);
  const fs::path folder = source.folder(HubFiles::All);
  const auto base = Config::load(folder / kAdapterConfig).get<std::string>("base_model_name_or_path", "");
  if (!base.empty() && last_part(base) != last_part(model))
    reporter.note(fmt::format("{} was trained on {}; it is of use only if that is {}", place, base, model));
  require_same_text(folder, codec);
  LoraUpdates updates = read_low_rank_updates(folder);
  if (std::ranges::all_of(updates, [](const auto& entry) { return is_zero(matrix_of(entry.second.b)); }))
    throw Error("it changes nothing: all its lora_B are zero, as before any training");
  return updates;
}

struct Factors {
  Matrix a;
  Matrix b;

  /// The weight may be only some rows of the tensor that was adapted.
  void put(const LoraUpdate& update, const WeightSource& source, int first_rank) {
    if (update.weight_shape() != source.shape()) {
      throw Error("it changes {} as {}, but that is {}", source.tensor, format_shape(update.weight_shape()),
                  format_shape(source.shape()))
          .with_hint("check that the model is the one that the adapter was trained on.");
    }
    const Matrix own_a = matrix_of(update.a);
    const Matrix own_b = matrix_of(update.b);
    if (!std::isfinite(length_of(own_a.values) + length_of(own_b.values)))
      throw Error("its factors for {} hold NaN or infinity", source.tensor);
    std::ranges::transform(own_a.values, a.row(first_rank).data(),
                           [&](float value) { return value * update.scale * source.adjustment.factor; });
    for (int row = 0; row < b.rows; ++row)
      std::ranges::copy(own_b.row(source.tensor_row(row)), &b.row(row)[first_rank]);
  }
};

void put_factors(const LoraUpdates& updates, const Blueprint& blueprint, int first_rank, int ranks,
                 std::map<WeightId, Factors>& all) {
  const Graph& graph = blueprint.graph;
  for (const auto& [name, update] : updates) {
    bool has_place = false;
    for (const Node& node : graph.nodes) {
      const auto* linear = node.as<Linear>();
      if (linear == nullptr || node.layer == graph.layers() ||
          without_wrappers(blueprint.sources[linear->weight].tensor) != name)
        continue;
      const Weight& weight = graph.weights[linear->weight];
      all.try_emplace(linear->weight, Factors{{ranks, weight.columns}, {weight.rows, ranks}})
          .first->second.put(update, blueprint.sources[linear->weight], first_rank);
      has_place = true;
    }
    if (has_place) continue;
    throw Error("it changes {}, which is no linear in a layer of this model", name)
        .with_hint("if the model is its base, give it a package of its own: name it as MODEL, and it is merged.");
  }
}

}  // namespace

AdapterSet::AdapterSet(const std::vector<std::string>& given, const std::string& model, const Config& config,
                       const TextCodec& codec, Reporter& reporter) {
  if (given.empty()) return;
  const Blueprint blueprint = describe_model(config);
  blueprint.graph.require_logits();
  std::vector<LoraUpdates> all;
  int ranks = 0;
  for (const std::string& one : given) {
    const std::pair named = parse_adapter(one);
    if (named.first.empty() || std::ranges::count(adapters_, named.first, &Adapter::name) > 0)
      throw Error("{} needs a name of its own", one)
          .with_hint("write --adapter NAME=FOLDER.")
          .with_kind(ErrorKind::Usage);
    Adapter& adapter = adapters_.emplace_back(Adapter{named.first});
    all.push_back(
        within("the adapter " + adapter.name, [&] { return read_adapter(named.second, model, codec, reporter); }));
    for (const auto& entry : all.back()) adapter.rank = std::max<int>(adapter.rank, entry.second.a.shape[0]);
    if ((ranks += adapter.rank) > kMostRanks) throw Error("the adapters' ranks add up to more than {}", kMostRanks);
  }
  std::map<WeightId, Factors> factors;
  for (int i = 0, first = 0; i < std::ssize(all); first += adapters_[i++].rank)
    within("the adapter " + adapters_[i].name, [&] { put_factors(all[i], blueprint, first, ranks, factors); });
  for (const auto& [id, own] : factors) {
    if (is_zero(own.b)) continue;
    const std::string& name = blueprint.graph.weights[id].name;
    updates_[id] = {float_weight(name + ".lora_a", own.a), float_weight(name + ".lora_b", own.b)};
  }
}

}  // namespace hexlm
