#include "engine/conversation_file.hpp"

#include <nlohmann/json.hpp>

namespace hexlm {
namespace {

constexpr int kConversationVersion = 1;
constexpr const char* kDescription = "hexlm_conversation";
constexpr const char* kHash = "hash";

std::string picture_key(uint64_t id) { return fmt::format("picture/{}", id); }
std::string state_key(size_t state) { return fmt::format("state/{}", state); }
std::string marked_key(size_t state) { return fmt::format("marked/{}", state); }

Tensor of_bytes(const Bytes& bytes) { return {DType::U8, {static_cast<int64_t>(bytes.size())}, bytes}; }
Tensor of_text(std::string_view text) { return of_bytes(Bytes::copy_of(std::as_bytes(std::span(text)))); }

std::string hash_of_others(const TensorMap& tensors) {
  std::string all;
  for (const auto& [name, tensor] : tensors) {
    if (name != kHash)
      all += fmt::format("{} {} {} {}", name, name_of(tensor.dtype), format_shape(tensor.shape),
                         hash_bytes(tensor.data.span()));
  }
  return hash_text(all);
}

Json turn_json(const Turn& turn, TensorMap& tensors, Reporter& reporter) {
  const auto& [role, content, extra, own_words] = turn.message;
  Json json = {{"role", role}, {"content", content}, {"extra", extra}, {"pictures", Json::array()}};
  for (const std::shared_ptr<Picture>& picture : turn.pictures) {
    const auto& [steps, grid, tile] = picture->layout();
    json["pictures"].push_back({{"id", picture->id()}, {"layout", {grid.width, grid.height, tile.width, tile.height}}});
    tensors[picture_key(picture->id())] = tensor_of(picture->embeddings(reporter));
  }
  return json;
}

Turn read_turn(const Json& json, const TensorMap& tensors, Engine& engine, Reporter& reporter) {
  constexpr int kMostSide = 1 << 12;
  Turn turn = {{json.at("role"), json.at("content"), json.at("extra")}};
  for (const Json& picture : json.at("pictures")) {
    const auto sides = picture.at("layout").get<std::array<int, 4>>();
    const ImageLayout layout = {.grid = {sides[0], sides[1]}, .tile_tokens = {sides[2], sides[3]}};
    Matrix embeddings = matrix_of(tensors.at(picture_key(picture.at("id"))));
    if (std::ranges::min(sides) < 0 || std::ranges::max(sides) > kMostSide || embeddings.rows == 0 ||
        embeddings.rows != (layout.grid.area() + 1) * layout.tile_tokens.area())
      throw Error("a picture does not fit its layout");
    turn.pictures.push_back(std::make_shared<Picture>(engine.vision(reporter), layout, picture.at("id").get<uint64_t>(),
                                                      std::move(embeddings)));
  }
  return turn;
}

Json sequence_json(const SavedSequence& saved, TensorMap& tensors) {
  for (size_t state = 0; state < saved.states.size(); ++state)
    tensors[state_key(state)] = of_bytes(saved.states[state]);
  for (const auto& [state, rows] : saved.turn.saved) tensors[marked_key(state)] = tensor_of(rows);
  return {{"format", saved.format},       {"tokens", saved.tokens},
          {"sources", saved.sources},     {"final_length", saved.final_length},
          {"only_text", saved.only_text}, {"adapter", saved.adapter},
          {"oldest", saved.oldest},       {"mark", saved.turn.row ? Json(*saved.turn.row) : Json()}};
}

SavedSequence read_sequence(const Json& json, const TensorMap& tensors) {
  SavedSequence saved = {json.at("format"),
                         json.at("tokens").get<Tokens>(),
                         json.at("sources").get<std::vector<uint64_t>>(),
                         json.at("final_length"),
                         json.at("only_text"),
                         json.at("adapter"),
                         json.at("oldest").get<std::vector<int>>()};
  if (!json.at("mark").is_null()) saved.turn.row = json.at("mark").get<int>();
  for (StateId state = 0; state < std::ssize(saved.oldest); ++state) {
    saved.states.push_back(tensors.at(state_key(state)).data);
    if (tensors.contains(marked_key(state))) saved.turn.saved[state] = matrix_of(tensors.at(marked_key(state)));
  }
  return saved;
}

/// Only its start counts, so that a damaged conversation can be replaced.
bool holds_something_else(const fs::path& path) {
  constexpr size_t kStartBytes = 256;
  if (!fs::exists(path)) return false;
  const Bytes bytes = map_file(path);
  return !bytes.empty() && bytes.text().substr(0, kStartBytes).find(kDescription) == std::string_view::npos;
}

}  // namespace

void ConversationFile::write(const fs::path& path, Engine& engine, Reporter& reporter) const {
  if (holds_something_else(path)) throw Error("{} is no saved conversation, so it is not replaced", path.string());
  TensorMap tensors;
  Json json = {{"version", kConversationVersion},
               {"model", engine.identity(reporter)},
               {"adapter", adapter},
               {"turns", Json::array()},
               {"sequence", sequence_json(sequence, tensors)}};
  for (const Turn& turn : turns) json["turns"].push_back(turn_json(turn, tensors, reporter));
  tensors[kDescription] = of_text(format_json(json, -1));
  tensors[kHash] = of_text(hash_of_others(tensors));
  write_safetensors(fs::weakly_canonical(path), tensors, AtomicFile::Readers::OnlyOwner);
}

ConversationFile ConversationFile::read(const fs::path& path, Engine& engine, Reporter& reporter) {
  const std::string name = path.string();
  const TensorMap tensors = parse_safetensors(map_file(path), name + " is no saved conversation, or is damaged");
  if (!tensors.contains(kDescription) || !tensors.contains(kHash))
    throw Error("{} is no saved conversation, or is damaged", name);
  if (tensors.at(kHash).data.text() != hash_of_others(tensors))
    throw Error("{} is damaged: its hash has changed", name);
  try {
    const Json json = parse_json(tensors.at(kDescription).data.text(), name);
    if (json.at("version") != kConversationVersion)
      throw Error("{} was saved by a later hexlm", name).with_hint("update hexlm.");
    if (json.at("model") != engine.identity(reporter)) {
      throw Error("{} was saved with another model", name)
          .with_hint("a model that was quantized again, or has other adapters, counts as another.");
    }
    ConversationFile file = {{}, json.at("adapter"), read_sequence(json.at("sequence"), tensors)};
    for (const Json& turn : json.at("turns")) file.turns.push_back(read_turn(turn, tensors, engine, reporter));
    return file;
  } catch (const Json::exception& error) {
    throw Error("{} is damaged: {}", name, error.what());
  } catch (const std::out_of_range& /*of_the_map*/) {
    throw Error("{} is damaged: it lacks a tensor", name);
  }
}

}  // namespace hexlm
