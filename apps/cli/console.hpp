#pragma once

#include <hexlm/hexlm.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/progress.hpp"

namespace hexlm::cli {

/// Results go to standard output; notes, progress and errors to standard error. Ctrl-C cancels the work in hand.
class Console final : public Reporter {
 public:
  Console();

  void note(std::string_view message) override;
  void show(const ProgressState& state) noexcept override;
  bool cancelled() const override;
  /// The same three, for calls of the public API.
  api::Listener listener();
  /// To standard error, as it comes.
  void show_reasoning(std::string_view piece);

  /// After a Ctrl-C that ended only one answer. A request to terminate stays.
  void resume();

  /// What is typed or pasted next on the terminal; nothing at Ctrl-D. Ctrl-C gives an empty text.
  std::optional<std::string> ask();

  bool has_printed() const { return has_printed_; }

  /// Throws if standard output is full or closed.
  void print(std::string_view text);
  void report(const Error& error);

 private:
  void draw(const api::Progress& state);
  void clear_bar();

  bool is_terminal_;
  bool has_printed_ = false;
  bool bar_is_shown_ = false;
  bool in_mid_line_ = false;  // of an answer on the same terminal, which a bar would overwrite
  Stopwatch since_shown_;
};

}  // namespace hexlm::cli
