#include "cli/console.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "api/bridge.hpp"
#include "base/strings.hpp"

namespace hexlm::cli {
namespace {

constexpr double kQuietSeconds = 1;     // shorter work needs no bar
constexpr double kRedrawSeconds = 0.1;  // on a terminal
constexpr double kLogSeconds = 20;      // between the lines of a log

std::atomic<int> interruptions = 0;
std::atomic<bool> terminating = false;

void write_error(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void on_interruption(int signal) {
  if (signal != SIGINT) terminating = true;
  if (++interruptions > 2) ::_exit(1);  // for one who insists
}

void on_lost_mapping(int /*signal*/) {
  constexpr std::string_view kMessage = "error: a file was cut short or became unreadable while it was in use\n";
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, kMessage.data(), kMessage.size());
  ::_exit(1);
}

void handle(int signal, void (*handler)(int)) {
  struct sigaction action = {};  // without SA_RESTART, so that a read of the terminal ends
  action.sa_handler = handler;
  ::sigaction(signal, &action, nullptr);
}

std::string bar_of(double share) {
  constexpr int kWidth = 20;
  const int filled = static_cast<int>(kWidth * std::min(share, 1.0));
  return fmt::format("[{:#<{}}{:{}}]", "", filled, "", kWidth - filled);
}

std::string count_of(const api::Progress& state) {
  return state.in_bytes ? fmt::format("{} of {}", format_bytes(state.done), format_bytes(state.total))
                        : fmt::format("{} of {}", state.done, state.total);
}

std::string describe_job(const api::Progress& state, double done, bool with_bar) {
  constexpr double kMinute = 60;  // the estimate is no finer
  std::string line = fmt::format("{}{}%", with_bar ? bar_of(done) + " " : "", static_cast<int>(100 * done));
  if (state.job_seconds_left)
    line += fmt::format(", about {:.0f} min left", std::ceil(*state.job_seconds_left / kMinute));
  return fmt::format("{}: {}{}", line, state.label, state.total > 0 ? ", " + count_of(state) : "");
}

std::string describe(const api::Progress& state, bool with_bar) {
  if (state.job_done) return describe_job(state, *state.job_done, with_bar);
  const double seconds = state.seconds;
  if (state.total == 0) return fmt::format("{}: {}", state.label, format_duration(seconds));
  const std::string line =
      fmt::format("{}{} {}", state.label, with_bar ? " " + bar_of(static_cast<double>(state.done) / state.total) : ":",
                  count_of(state));
  if (state.done == state.resumed) return fmt::format("{}, {}", line, format_duration(seconds));
  return fmt::format("{}, {} left", line,
                     format_duration(seconds * (state.total - state.done) / (state.done - state.resumed)));
}

size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

/// "error: ..." with its further lines indented under the first.
std::string labelled(std::string_view label, std::string_view text) {
  std::string lines = fmt::format("{:7}", label);
  for (const char letter : text) lines += letter == '\n' ? "\n       " : std::string(1, letter);
  return lines + "\n";
}

}  // namespace

Console::Console() : is_terminal_(::isatty(STDERR_FILENO) == 1) {
  for (const int signal : {SIGINT, SIGTERM}) handle(signal, on_interruption);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) handle(SIGHUP, on_interruption);  // nohup keeps its meaning
  for (const int signal : {SIGPIPE, SIGXFSZ}) handle(signal, SIG_IGN);
  handle(SIGBUS, on_lost_mapping);
}

bool Console::cancelled() const { return interruptions > 0 || terminating; }

void Console::resume() { interruptions = 0; }

std::optional<std::string> Console::ask() {
  constexpr size_t kTerminalLine = 4096;  // Linux drops what is typed beyond it
  constexpr int kPasteMilliseconds = 30;  // lines that follow sooner were not typed
  write_error("> ");
  std::string text;
  bool was_cut = false;
  pollfd input{STDIN_FILENO, POLLIN, 0};
  do {
    std::array<char, kTerminalLine> line{};
    const ssize_t size = ::read(STDIN_FILENO, line.data(), line.size());
    if (size <= 0) {
      write_error("\n");
      if (size < 0 && errno == EINTR) return "";
      if (text.empty()) return std::nullopt;
      break;
    }
    was_cut = was_cut || std::cmp_equal(size, kTerminalLine);
    text.append(line.data(), size);
  } while (::poll(&input, 1, kPasteMilliseconds) > 0);
  if (was_cut)
    throw Error("the terminal cut a line at {} bytes", kTerminalLine).with_hint("give a long text with -f FILE.");
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

void Console::clear_bar() {
  if (std::exchange(bar_is_shown_, false)) write_error("\r\033[K");
}

void Console::note(std::string_view message) {
  clear_bar();
  if (std::exchange(in_mid_line_, false)) write_error("\n");
  write_error(labelled("note:", message));
}

api::Listener Console::listener() {
  return {.on_note = std::bind_front(&Console::note, this),
          .on_progress = std::bind_front(&Console::draw, this),
          .should_stop = std::bind_front(&Console::cancelled, this)};
}

void Console::show_reasoning(std::string_view piece) {
  clear_bar();
  write_error(piece);
  in_mid_line_ = true;
}

void Console::show(const ProgressState& state) noexcept { draw(public_progress(state)); }

void Console::draw(const api::Progress& state) {
  const double seconds = state.seconds;
  if ((seconds < kQuietSeconds && !state.job_seconds_left) || in_mid_line_) return;
  if (state.ended) {
    clear_bar();
    if (seconds < kQuietSeconds) return;
    const bool finished = state.total > 0 && state.done >= state.total;
    if (finished) write_error(fmt::format("{}: {}\n", state.label, format_duration(seconds)));
  } else if (is_terminal_ && since_shown_.seconds() > kRedrawSeconds) {
    write_error("\r" + describe(state, true).substr(0, terminal_width() - 1) + "\033[K");
    bar_is_shown_ = true;
  } else if (since_shown_.seconds() > kLogSeconds) {
    write_error(describe(state, false) + "\n");
  } else {
    return;
  }
  since_shown_ = {};
}

void Console::print(std::string_view text) {
  if (text.empty()) return;
  clear_bar();
  has_printed_ = true;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error("cannot write to standard output: {}", std::strerror(errno));
  }
  in_mid_line_ = text.back() != '\n' && is_terminal_ && ::isatty(STDOUT_FILENO) == 1;
}

void Console::report(const Error& error) {
  clear_bar();
  if (std::exchange(in_mid_line_, false)) write_error("\n");
  write_error(labelled("error:", error.what()));
  if (!error.hint().empty()) write_error(labelled("hint:", error.hint()));
}

}  // namespace hexlm::cli
