#include "text/codec.hpp"

#include <algorithm>

#include "text/settings.hpp"

namespace hexlm {
namespace {

constexpr const char* kTokenizerFile = "tokenizer.json";

std::optional<Token> named_token(const TextSettings& settings, const std::string& name, const Tokenizer& tokenizer) {
  const auto found = settings.named_tokens.find(name);
  return found == settings.named_tokens.end() ? std::nullopt : tokenizer.find(found->second);
}

}  // namespace

TextCodec TextCodec::load(const fs::path& folder) {
  if (!fs::exists(folder / kTokenizerFile)) {
    throw Error("{} has no {}", folder.string(), kTokenizerFile)
        .with_hint("copy it from the base model, or have transformers write it with the tokenizer's save_pretrained.");
  }
  return load(folder / kTokenizerFile, folder);
}

TextCodec TextCodec::load(const fs::path& tokenizer_json, const fs::path& settings_folder) {
  TokenizerFile file = TokenizerFile::read(tokenizer_json);
  TextSettings settings = TextSettings::read(settings_folder);
  // Settings that are borrowed from another model list the added tokens of its tokenizer, not of this one.
  std::error_code missing;
  if (!fs::equivalent(tokenizer_json, settings_folder / kTokenizerFile, missing)) settings.added_tokens.clear();
  settings.amend(file);
  return {Tokenizer(std::move(file)), std::move(settings)};
}

TextCodec::TextCodec(Tokenizer tokenizer, TextSettings settings)
    : tokenizer_(std::move(tokenizer)), settings_(std::make_shared<const TextSettings>(std::move(settings))) {
  add_stop_tokens(settings_->eos_ids);
  if (const auto eos = named_token(*settings_, "eos_token", tokenizer_)) add_stop_tokens({&*eos, 1});
  bos_ = named_token(*settings_, "bos_token", tokenizer_);
  if (!bos_) bos_ = settings_->bos_id;
}

bool TextCodec::has_template() const { return settings_->templates.contains("default"); }

std::string TextCodec::render_chat(std::span<const Message> messages, const ChatOptions& options) const {
  return std::string(render(messages, options).view());
}

Tokens TextCodec::encode_chat(std::span<const Message> messages, const ChatOptions& options) const {
  return tokenizer_.encode(render(messages, options), {.add_special = false});
}

void TextCodec::add_stop_tokens(std::span<const Token> tokens) {
  for (const Token token : tokens) {
    if (std::find(stop_tokens_.begin(), stop_tokens_.end(), token) == stop_tokens_.end()) stop_tokens_.push_back(token);
  }
}

std::vector<std::string> TextCodec::save(const fs::path& folder) const {
  fs::create_directories(folder);
  write_file(folder / kTokenizerFile, tokenizer_.to_json());
  std::vector<std::string> names = settings_->write(folder, stop_tokens_, bos_);
  names.insert(names.begin(), kTokenizerFile);
  return names;
}

TracedText TextCodec::render(std::span<const Message> messages, const ChatOptions& options) const {
  const auto& templates = settings_->templates;
  const auto found =
      templates.find(!options.tools_json.empty() && templates.contains("tool_use") ? "tool_use" : "default");
  if (found == templates.end()) {
    throw Error(
        "the model has no default chat template, in chat_template.jinja, chat_template.json or tokenizer_config.json")
        .with_hint("use --raw to continue a text without one.");
  }
  return found->second.render(messages, options);
}

}  // namespace hexlm
