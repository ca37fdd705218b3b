#include "text/codec.hpp"

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>
#include "text/answer/tools.hpp"
#include "text/settings.hpp"
#include "text/utf8.hpp"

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
  add_end_of_turn();
  read_user_tokens();
}

/// Some configs name only the end of a document, as Gemma's do, and the model would go on past its turn.
void TextCodec::add_end_of_turn() {
  constexpr size_t kLongestToken = 64;
  if (!has_template()) return;
  std::string rest;
  utf8::append_repaired(rest, settings_->templates.at("default").text_after_answer().substr(0, kLongestToken));
  const Tokens tokens = tokenizer_.encode(rest, {.add_special = false});
  if (!tokens.empty() && tokenizer_.is_special(tokens.front())) add_stop_tokens(std::span(tokens).first(1));
}

bool TextCodec::frames_the_chat(Token token) const {
  const std::string_view text = tokenizer_.bytes_of(token);
  const auto names_it = [&](const auto& named) { return tokenizer_.find(named.second) == token; };
  if (std::ranges::count(stop_tokens_, token) > 0 || std::ranges::any_of(settings_->named_tokens, names_it) ||
      template_has(text))
    return true;
  // A template may put a token together, as in '<|' + role + '|>'.
  return std::ranges::any_of(std::array{"system", "user", "assistant", "tool"}, [&](const char* role) {
    try {
      return render_chat(std::vector<Message>{{role, "a"}, {"user", "b"}}).find(text) != std::string::npos;
    } catch (const Error&) {
      return false;
    }
  });
}

void TextCodec::read_user_tokens() {
  user_tokens_.clear();
  for (const std::string& name : settings_->user_tokens) {
    const std::optional<Token> token = tokenizer_.find(name);
    if (!token) throw Error("the user token {} is no token of this model", name);
    if (tokenizer_.is_special(*token) && frames_the_chat(*token)) {
      throw Error("{} frames the chat, so it cannot be a user token", name)
          .with_hint("for messages that you trust, --parse-special lets all special tokens count.");
    }
    user_tokens_.push_back(*token);
  }
  Tokens shown = user_tokens_;
  std::vector<std::string_view> markers = {kCallStart, kCallEnd};
  for (const ReasoningMarkers& known : kReasoningMarkers) markers.insert(markers.end(), {known.first_token, known.end});
  for (const KnownSyntax& known : known_syntaxes())
    markers.insert(markers.end(), known.tokens.begin(), known.tokens.end());
  for (const std::string_view marker : markers) {
    if (const std::optional<Token> token = tokenizer_.find(marker)) shown.push_back(*token);
  }
  tokenizer_ = tokenizer_.showing(std::move(shown));
}

std::optional<ReasoningMarkers> TextCodec::reasoning_markers() const {
  for (const ReasoningMarkers& known : kReasoningMarkers) {
    if (template_has(known.end)) return known;
  }
  for (const ReasoningMarkers& known : kReasoningMarkers) {
    if (tokenizer_.find(known.end)) return known;
  }
  return std::nullopt;
}

void TextCodec::add_user_tokens(const std::vector<std::string>& names) {
  if (names.empty()) return;
  auto settings = std::make_shared<TextSettings>(*settings_);
  for (const std::string& name : names) {
    if (std::ranges::count(settings->user_tokens, name) == 0) settings->user_tokens.push_back(name);
  }
  settings_ = std::move(settings);
  read_user_tokens();
}

void TextCodec::take_settings_of(const fs::path& folder) {
  auto settings = std::make_shared<TextSettings>(*settings_);
  settings->take_settings_of(folder);
  settings_ = std::move(settings);
  add_stop_tokens(settings_->eos_ids);
  add_end_of_turn();
  read_user_tokens();
}

const Json& TextCodec::generation_config() const { return *settings_->generation_config; }

bool TextCodec::template_has(std::string_view text) const {
  return std::ranges::any_of(settings_->templates,
                             [&](const auto& named) { return named.second.source().find(text) != std::string::npos; });
}

bool TextCodec::asks_to_add_eos() const { return settings_->tokenizer_config->value("add_eos_token", Json()) == true; }

bool TextCodec::has_template() const { return settings_->templates.contains("default"); }

std::string TextCodec::render_chat(std::span<const Message> messages, const ChatOptions& options) const {
  return std::string(render(messages, options).view());
}

Tokens TextCodec::encode_chat(std::span<const Message> messages, const ChatOptions& options, Reporter& reporter) const {
  std::set<Token> left_as_text;
  Tokens tokens = tokenizer_.encode(render(messages, options),
                                    {.add_special = false, .user_tokens = user_tokens_, .left_as_text = &left_as_text});
  for (const Token token : left_as_text) {
    first_notes(reporter).note(fmt::format(
        "a message holds {}, which is read as plain text and not as that token{}", tokenizer_.bytes_of(token),
        frames_the_chat(token) ? "" : "; --user-token, or the option user_tokens, lets it count"));
  }
  return tokens;
}

/// A token that opens every turn is no BOS.
bool TextCodec::template_writes_bos() const try {
  const Tokens chat = encode_chat(std::vector<Message>{{"user", "a"}, {"assistant", "b"}});
  return !chat.empty() && chat.front() == bos_ && std::ranges::count(chat, chat.front()) == 1;
} catch (const Error&) {
  return false;  // plain text needs no template
}

Tokens TextCodec::encode_plain(std::string_view text) const {
  Tokens tokens = tokenizer_.encode(text);
  if (bos_ && (tokens.empty() || tokens.front() != bos_) && template_writes_bos()) tokens.insert(tokens.begin(), *bos_);
  return tokens;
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

TracedText TextCodec::render_unfinished(std::span<const Message> messages, ChatOptions options) const {
  // The space shows whether the template trims the message.
  constexpr std::string_view kEnd = "hexlm_end_of_message ";
  std::vector<Message> marked(messages.begin(), messages.end());
  marked.back().content += kEnd;
  options.continues_last = options.add_generation_prompt = false;
  const TracedText whole = render(marked, options);
  const std::string_view text = whole.view();
  const size_t end = text.rfind(kEnd.substr(0, kEnd.size() - 1));
  if (end == std::string_view::npos)
    throw Error("the last message cannot be continued, since the chat template does not write it as a text");
  return whole.slice(0, text.substr(end).starts_with(kEnd) ? end : text.substr(0, end).find_last_not_of(" \t\r\n") + 1);
}

TracedText TextCodec::render(std::span<const Message> messages, const ChatOptions& options) const {
  if (options.continues_last && !messages.empty()) return render_unfinished(messages, options);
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
