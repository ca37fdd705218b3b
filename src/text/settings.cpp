#include "text/settings.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace hexlm {
namespace {

constexpr const char* kTokenizerConfig = "tokenizer_config.json";
constexpr const char* kGenerationConfig = "generation_config.json";
constexpr const char* kUserTokens = "hexlm_user_tokens";

/// A JSON object in a file, which counts as empty if there is no such file.
struct SettingsFile {
  std::shared_ptr<const Json> json;
  JsonView root;

  explicit SettingsFile(const fs::path& path)
      : json(std::make_shared<const Json>(fs::exists(path) ? read_json(path) : Json::object())),
        root(*json, path.string()) {
    if (!root.is_object()) throw root.error("should be an object");
  }
};

/// Keys such as bos_token hold a string, or an object with "content". add_bos_token is something else.
void collect_named_tokens(const JsonView& object, NamedTokens& tokens) {
  for (const std::string& key : object.keys()) {
    const JsonView value = object[key];
    if (!key.ends_with("_token")) continue;
    if (value.is_text() || value.is_object()) tokens[key] = (value.is_text() ? value : value["content"]).text();
  }
}

std::vector<AddedToken> read_added_tokens(const JsonView& by_id) {
  std::vector<AddedToken> tokens;
  for (const std::string& key : by_id.keys()) {
    const Json id = Json::parse(key, nullptr, /*allow_exceptions=*/false);
    if (!id.is_number_unsigned()) throw Error("{} has the key \"{}\", which is no token id", by_id.place(), key);
    tokens.push_back(AddedToken::read(JsonView(id, by_id.place()).token(), by_id[key]));
  }
  std::sort(tokens.begin(), tokens.end(), [](const AddedToken& a, const AddedToken& b) { return a.id < b.id; });
  return tokens;
}

/// From one id or a list. Some configs write -1 for none.
Tokens read_ids(const JsonView& setting) {
  Tokens ids;
  for (const JsonView& id : setting.is_list() ? setting.items() : std::vector{setting}) {
    if (id.number_or(-1) != -1) ids.push_back(id.token());
  }
  return ids;
}

/// The newest place that has a template wins: .jinja files, then chat_template.json, then tokenizer_config.json.
std::map<std::string, ChatTemplate> read_templates(const fs::path& folder, const JsonView& tokenizer_config,
                                                   const NamedTokens& tokens) {
  std::map<std::string, ChatTemplate> templates;
  // A template's errors may go to a server's clients, so they name its file without the folder.
  const auto add = [&](const std::string& name, const std::string& source, const std::string& place) {
    templates.try_emplace(name, source, place.substr((folder / "").native().size()), tokens);
  };
  const auto add_file = [&](const char* name, const fs::path& path) {
    if (fs::exists(path)) add(name, read_text(path), path.string());
  };
  add_file("default", folder / "chat_template.jinja");
  add_file("tool_use", folder / "additional_chat_templates" / "tool_use.jinja");
  if (!templates.empty()) return templates;

  const SettingsFile separate(folder / "chat_template.json");
  const JsonView entry = (separate.root["chat_template"] ? separate.root : tokenizer_config)["chat_template"];
  if (entry.is_text()) {
    add("default", entry.text(), entry.place());
    return templates;
  }
  for (const JsonView& named : entry.items()) {
    const std::string name = named["name"].text();
    if (name != "default" && name != "tool_use") continue;
    add(name, named["template"].text(), named["template"].place());
  }
  return templates;
}

AddedToken* find_added(TokenizerFile& file, std::string_view content) {
  const auto found = std::find_if(file.added_tokens.begin(), file.added_tokens.end(),
                                  [&](const AddedToken& token) { return token.content == content; });
  return found == file.added_tokens.end() ? nullptr : &*found;
}

}  // namespace

TextSettings TextSettings::read(const fs::path& folder) {
  const SettingsFile model(folder / "config.json");
  const SettingsFile generation(folder / kGenerationConfig);
  const SettingsFile tokenizer(folder / kTokenizerConfig);
  const SettingsFile special_tokens(folder / "special_tokens_map.json");
  TextSettings settings{.folder = folder, .tokenizer_config = tokenizer.json, .generation_config = generation.json};

  settings.added_tokens = read_added_tokens(tokenizer.root["added_tokens_decoder"]);
  collect_named_tokens(special_tokens.root, settings.named_tokens);
  collect_named_tokens(tokenizer.root, settings.named_tokens);
  if (const JsonView extra = tokenizer.root["extra_special_tokens"]; extra.is_object()) {
    collect_named_tokens(extra, settings.named_tokens);
  }
  settings.templates = read_templates(folder, tokenizer.root, settings.named_tokens);
  for (const JsonView& name : tokenizer.root[kUserTokens].items()) settings.user_tokens.push_back(name.text());

  for (const JsonView& config : {model.root, model.root["text_config"], generation.root}) {
    for (const Token id : read_ids(config["eos_token_id"])) settings.eos_ids.push_back(id);
    for (const Token id : read_ids(config["bos_token_id"])) settings.bos_id = id;
  }
  return settings;
}

void TextSettings::take_settings_of(const fs::path& other) {
  auto found = read_templates(other, SettingsFile(other / kTokenizerConfig).root, named_tokens);
  if (!found.empty()) templates = std::move(found);
  const SettingsFile generation(other / kGenerationConfig);
  if (!generation.json->empty()) generation_config = generation.json;
  for (const Token id : read_ids(generation.root["eos_token_id"])) eos_ids.push_back(id);
}

void TextSettings::amend(TokenizerFile& file) const {
  for (const AddedToken& token : added_tokens) {
    AddedToken* listed = find_added(file, token.content);
    const Token id = listed ? listed->id : file.vocabulary.find(token.content).value_or(file.size());
    if (id != token.id) {
      throw Error("{}: added_tokens_decoder gives \"{}\" the id {}, but by {} it has the id {}",
                  (folder / kTokenizerConfig).string(), token.content, token.id, file.source, id)
          .with_hint("take both files from the same model.");
    }
    (listed ? *listed : file.added_tokens.emplace_back()) = token;
  }
  for (const auto& [name, content] : named_tokens) {
    const auto id = file.vocabulary.find(content);
    if (id && !find_added(file, content)) file.added_tokens.push_back({.id = *id, .content = content, .special = true});
  }
}

std::vector<std::string> TextSettings::write(const fs::path& destination, const Tokens& eos,
                                             std::optional<Token> bos) const {
  Json tokenizer = *tokenizer_config;
  tokenizer.erase("added_tokens_decoder");  // tokenizer.json has them
  tokenizer.erase("chat_template");
  // Older versions of transformers saved the paths that they had loaded from.
  for (const auto& item : tokenizer_config->items()) {
    if (item.key().ends_with("name_or_path") || item.key().ends_with("_file")) tokenizer.erase(item.key());
  }
  if (!user_tokens.empty()) tokenizer[kUserTokens] = user_tokens;
  if (!tokenizer.contains("tokenizer_class")) tokenizer["tokenizer_class"] = "PreTrainedTokenizerFast";
  for (const auto& [name, content] : named_tokens) tokenizer[name] = content;
  for (const auto& [name, chat_template] : templates) {
    if (name == "default" && templates.size() == 1) {
      tokenizer["chat_template"] = chat_template.source();
    } else {
      tokenizer["chat_template"].push_back({{"name", name}, {"template", chat_template.source()}});
    }
  }
  write_json(destination / kTokenizerConfig, tokenizer, -1);

  Json generation = *generation_config;
  if (!eos.empty()) generation["eos_token_id"] = eos;
  if (bos) generation["bos_token_id"] = *bos;
  write_json(destination / kGenerationConfig, generation, -1);
  return {kTokenizerConfig, kGenerationConfig};
}

}  // namespace hexlm
