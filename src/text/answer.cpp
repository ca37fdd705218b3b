#include "text/answer.hpp"

#include <algorithm>

#include "text/stream.hpp"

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

}  // namespace

AnswerForm::Reasoning AnswerForm::reasoning_after(std::span<const Token> prompt, const Tokenizer& tokenizer) {
  const std::optional<Token> start = tokenizer.find(kReasoningStart);
  const std::optional<Token> end = tokenizer.find(kReasoningEnd);
  if (!start || !end || tokenizer.is_special(*start) || tokenizer.is_special(*end)) return Reasoning::None;
  const auto last = std::find_if(prompt.rbegin(), prompt.rend(), [&](Token token) {
    return tokenizer.bytes_of(token).find_first_not_of('\n') != std::string_view::npos;
  });
  return last == prompt.rend() ? Reasoning::Possible
         : *last == start      ? Reasoning::Begun
         : *last == end        ? Reasoning::None
                               : Reasoning::Possible;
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
      case Phase::Reasoning: goes_on = pass_up_to(kReasoningEnd, sinks_.reasoning, Phase::Text); break;
      case Phase::Text: goes_on = read_text(); break;
      case Phase::Call: goes_on = read_call(); break;
    }
  }
}

void AnswerSplitter::finish() {
  has_ended_ = true;
  push("");
}

bool AnswerSplitter::read_start() {
  follows_marker_ = held_.starts_with(kReasoningStart);
  if (!follows_marker_ && kReasoningStart.starts_with(held_) && !has_ended_) return false;
  if (follows_marker_) held_.erase(0, kReasoningStart.size());
  phase_ = follows_marker_ ? Phase::Reasoning : Phase::Text;
  return true;
}

bool AnswerSplitter::read_text() {
  if (form_.tools && !has_called_ && (form_.text_is_json || form_.must_call || form_.tools->is_bare())) {
    held_.erase(0, held_.find_first_not_of(" \t\n"));
    const auto has_begun = [&](const std::string& opening) { return held_.starts_with(opening); };
    const auto may_begin = [&](const std::string& opening) { return opening.starts_with(held_); };
    if (std::ranges::none_of(form_.openings, has_begun)) {
      if (form_.must_call || (!has_ended_ && std::ranges::any_of(form_.openings, may_begin))) return false;
      form_.tools.reset();
    }
  }
  // Between calls stands only their separator.
  return pass_up_to(form_.tools ? form_.tools->marker : "", has_called_ ? [](std::string_view) {} : sinks_.text,
                    Phase::Call);
}

bool AnswerSplitter::pass_up_to(std::string_view marker, const std::function<void(std::string_view)>& sink,
                                Phase next) {
  if (follows_marker_) held_.erase(0, held_.find_first_not_of('\n'));
  if (held_.empty()) return false;
  const size_t found = marker.empty() ? std::string::npos : held_.find(marker);
  follows_marker_ = found != std::string::npos;
  size_t certain = held_.size();
  if (follows_marker_ || (!marker.empty() && !has_ended_)) {
    certain = follows_marker_ ? found : unfinished_match(held_, marker);
    while (certain > 0 && held_[certain - 1] == '\n') --certain;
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
  const size_t start = name_end + syntax.before_arguments.size();
  const size_t end = end_of_object(held_, start);
  if (end == std::string::npos || held_.size() < end + syntax.after_arguments.size()) return false;
  sinks_.call({"", held_.substr(name, name_end - name), held_.substr(start, end - start)});
  held_.erase(0, end + syntax.after_arguments.size());
  has_called_ = true;
  phase_ = Phase::Text;
  return true;
}

}  // namespace hexlm
