#include "text/answer/answer.hpp"

#include <algorithm>

#include "text/answer/stream.hpp"

namespace hexlm {
namespace {

/// One past the object that begins at `start`, or npos if it is not whole yet.
size_t end_of_object(std::string_view json, size_t start) {
  int depth = 0;
  bool in_string = false;
  for (size_t at = start; at < json.size(); ++at) {
    if (json[at] == '"') in_string = !in_string;
    if (json[at] == '\\')
      ++at;
    else if (!in_string && json[at] == '{')
      ++depth;
    else if (!in_string && json[at] == '}' && --depth == 0)
      return at + 1;
  }
  return std::string_view::npos;
}

constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kLineEnds = "\r\n";

/// The bytes at the start of the text that spell the opening: 0 if they do not, and npos if more text has to tell.
size_t length_of_opening(std::string_view text, std::string_view opening) {
  size_t at = 0;
  for (const char wanted : opening) {
    if (wanted == kGap) at = text.find_first_not_of(kSpace, at);
    if (at >= text.size()) return std::string_view::npos;
    if (wanted != kGap && text[at++] != wanted) return 0;
  }
  return at;
}

}  // namespace

AnswerForm::Reasoning AnswerForm::reasoning_after(std::span<const Token> prompt, const Tokenizer& tokenizer) const {
  constexpr size_t kTokensRead = 32;  // enough for a marker in single bytes, and the blank lines behind it
  std::string end = tokenizer.decode(prompt.last(std::min(prompt.size(), kTokensRead)), /*keep_special=*/true);
  end.erase(end.find_last_not_of(kSpace) + 1);
  return end.ends_with(markers.start) ? Reasoning::Begun
         : end.ends_with(markers.end) ? Reasoning::None
                                      : Reasoning::Possible;
}

AnswerForm::Reasoning AnswerForm::reasoning_within(std::string_view text) const {
  const size_t start = text.find_first_not_of(kSpace);
  if (start == std::string_view::npos) return Reasoning::Possible;
  const bool is_open =
      text.substr(start).starts_with(markers.start) && text.find(markers.end) == std::string_view::npos;
  return is_open ? Reasoning::Begun : Reasoning::None;
}

AnswerSplitter::AnswerSplitter(AnswerForm form, AnswerSinks sinks)
    : form_(std::move(form)),
      sinks_(std::move(sinks)),
      phase_(form_.reasoning == AnswerForm::Reasoning::None    ? Phase::Text
             : form_.reasoning == AnswerForm::Reasoning::Begun ? Phase::Reasoning
                                                               : Phase::Start),
      follows_marker_(phase_ == Phase::Reasoning) {}

void AnswerSplitter::push(std::string_view piece) {
  held_ += piece;
  for (bool goes_on = true; goes_on;) {
    switch (phase_) {
      case Phase::Start: goes_on = read_start(); break;
      case Phase::Reasoning: goes_on = pass_up_to(form_.markers.end, sinks_.reasoning, Phase::Text); break;
      case Phase::Text: goes_on = read_text(); break;
      case Phase::Call: goes_on = read_call(); break;
    }
  }
}

std::optional<ToolCall> AnswerSplitter::finish() {
  has_ended_ = true;
  push("");
  if (phase_ != Phase::Call) return std::nullopt;
  const ToolSyntax& syntax = *form_.tools;
  const std::string rest = held_.substr(std::min(syntax.before_name.size(), held_.size()));
  const size_t name_end = std::min(rest.find(syntax.before_arguments), unfinished_match(rest, syntax.before_arguments));
  if (name_end == rest.size()) return std::nullopt;
  const std::string name = rest.substr(0, name_end);
  const size_t start = std::min(name_end + syntax.before_arguments.size(), rest.size());
  return ToolCall{"", name, arguments_in(rest.substr(start), name).json};
}

Notation::Reading AnswerSplitter::arguments_in(std::string_view text, const std::string& tool) const {
  if (const std::optional<Notation>& notation = form_.tools->notation) {
    return notation->read(text, [&](std::string_view json) {
      return !form_.arguments_may_begin || form_.arguments_may_begin(tool, json);
    });
  }
  const size_t start = std::min(text.find('{'), text.size());
  const size_t end = end_of_object(text, start);
  return {std::string(text.substr(start, end - start)), end};
}

bool AnswerSplitter::read_start() {
  const size_t length = length_of_opening(held_, kGap + std::string(form_.markers.start));
  if (length == std::string::npos && !has_ended_) return false;
  follows_marker_ = length != 0 && length != std::string::npos;
  if (follows_marker_) held_.erase(0, length);
  phase_ = follows_marker_ ? Phase::Reasoning : Phase::Text;
  return true;
}

/// Spells a call that begins here as the template does. If none can, the answer is text.
bool AnswerSplitter::read_opening() {
  held_.erase(0, held_.find_first_not_of(kSpace));
  bool may_begin = false;
  for (const auto& [name, text] : form_.openings) {
    const size_t length = length_of_opening(held_, text);
    may_begin = may_begin || length == std::string::npos;
    if (length == 0 || length == std::string::npos) continue;
    held_.replace(0, length, form_.tools->opening(name));
    return true;
  }
  if (has_ended_ && form_.must_call) return held_.starts_with(form_.tools->marker);
  if (form_.must_call || (may_begin && !has_ended_)) return false;
  form_.tools.reset();
  return true;
}

bool AnswerSplitter::read_text() {
  const bool calls_come_first = form_.tools && (form_.text_is_json || form_.must_call || form_.tools->is_bare());
  if (calls_come_first && !has_called_ && !read_opening()) return false;
  // Between calls stands only their separator.
  return pass_up_to(form_.tools ? form_.tools->marker : "", has_called_ ? [](std::string_view) {} : sinks_.text,
                    Phase::Call);
}

bool AnswerSplitter::pass_up_to(std::string_view marker, const std::function<void(std::string_view)>& sink,
                                Phase next) {
  if (follows_marker_) held_.erase(0, held_.find_first_not_of(kLineEnds));
  if (held_.empty()) return false;
  const size_t found = marker.empty() ? std::string::npos : held_.find(marker);
  follows_marker_ = found != std::string::npos;
  size_t certain = held_.size();
  if (follows_marker_ || (!marker.empty() && !has_ended_)) {
    certain = follows_marker_ ? found : unfinished_match(held_, marker);
    while (certain > 0 && kLineEnds.find(held_[certain - 1]) != std::string::npos) --certain;
  }
  if (certain > 0) sink(std::string_view(held_).substr(0, certain));
  held_.erase(0, follows_marker_ ? found + marker.size() : certain);
  if (follows_marker_) phase_ = next;
  return follows_marker_;
}

bool AnswerSplitter::read_call() {
  const ToolSyntax& syntax = *form_.tools;
  const size_t name = syntax.before_name.size();
  const size_t name_end = held_.find(syntax.before_arguments, name);
  if (name_end == std::string::npos) return false;
  const std::string tool = held_.substr(name, name_end - name);
  const std::string_view text = std::string_view(held_).substr(name_end + syntax.before_arguments.size());
  const auto [arguments, length] = arguments_in(text, tool);
  if (length == std::string::npos) return false;
  const std::string_view rest = text.substr(length);
  const bool is_joined = syntax.joint && rest.starts_with(*syntax.joint);
  if (!is_joined && !rest.starts_with(syntax.after_arguments)) return false;
  sinks_.call({"", tool, arguments});
  held_ = is_joined ? syntax.before_name + std::string(rest.substr(syntax.joint->size()))
                    : std::string(rest.substr(syntax.after_arguments.size()));
  has_called_ = true;
  phase_ = is_joined ? Phase::Call : Phase::Text;
  return true;
}

}  // namespace hexlm
