#include "deploy/adb.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <map>
#include <sstream>
#include <thread>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm::deploy {
namespace {

/// Its output goes to a file: the server that adb leaves behind would hold a pipe open.
ShellResult call_adb(std::vector<std::string> words, Reporter& reporter) {
  words.insert(words.begin(), environment("ADB").value_or("adb"));
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  const Descriptor output(::memfd_create("adb", MFD_CLOEXEC));
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    ::posix_spawn_file_actions_adddup2(&actions, output.get(), stream);
  pid_t pid = 0;
  const int failure = ::posix_spawnp(&pid, pointers[0], &actions, nullptr, pointers.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    throw Error("cannot run {}: {}", words[0], std::strerror(failure))
        .with_hint("install Android's platform tools (on Debian, `apt install adb`), or name the program in ADB.");
  }

  int status = 0;
  while (::waitpid(pid, &status, WNOHANG) == 0) {
    if (reporter.cancelled()) ::kill(pid, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  reporter.check_cancelled();
  std::string text = read_file(fmt::format("/proc/self/fd/{}", output.get()));
  std::erase(text, '\r');
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 1, text};
}

std::string last_line(std::string_view text) {
  const std::vector<std::string> lines = lines_of(text);
  return lines.empty() ? "it says nothing" : lines.back();
}

}  // namespace

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  std::istringstream stream{std::string(text)};
  for (std::string line; std::getline(stream, line);) {
    if (!line.empty()) lines.push_back(line);
  }
  return lines;
}

Adb::Adb(std::string serial, Reporter& reporter) : serial_(std::move(serial)), reporter_(reporter) {
  if (serial_.empty()) serial_ = environment("ANDROID_SERIAL").value_or("");
  const ShellResult listing = call_adb({"devices"}, reporter);
  if (listing.status != 0) throw Error("`adb devices` has failed: {}", last_line(listing.text));
  std::map<std::string, std::string> states;
  std::vector<std::string> serials;
  for (const std::string& line : lines_of(listing.text)) {
    if (const size_t tab = line.find('\t'); tab != std::string::npos)
      states[serials.emplace_back(line.substr(0, tab))] = line.substr(tab + 1);
  }
  if (states.empty())
    throw Error("adb sees no device")
        .with_hint("connect one, and turn on USB debugging in its developer options. `deploy --to DIR` needs none.");
  if (serial_.empty() && serials.size() > 1)
    throw Error("adb sees {} devices: {}", serials.size(), format_list(serials)).with_hint("choose one with --serial.");
  if (serial_.empty()) serial_ = serials.front();
  if (!states.contains(serial_)) throw Error("adb sees no device {}, only {}", serial_, format_list(serials));

  const std::string& state = states[serial_];
  if (state == "device") return;
  throw Error("the device {} is not ready: adb says \"{}\"", serial_, state)
      .with_hint("{}", state == "unauthorized"               ? "unlock it, and allow USB debugging for this computer."
                       : state.starts_with("no permissions") ? "add the udev rules for it, and plug it in again."
                                                             : "let it finish starting, or plug it in again.");
}

// The adbd of old phones and of Linux boards does not pass the status on.
ShellResult Adb::shell(const std::string& script) const {
  constexpr std::string_view kMark = "hexlm-status:";
  const ShellResult all =
      call_adb({"-s", serial_, "shell", fmt::format("({}) 2>&1; echo {}$?", script, kMark)}, reporter_);
  const size_t mark = all.text.rfind(kMark);
  if (mark == std::string::npos)
    throw Error("the connection to {} broke: {}", serial_, last_line(all.text))
        .with_hint("run the command again; it goes on from here.");
  return {std::atoi(all.text.c_str() + mark + kMark.size()), all.text.substr(0, mark)};
}

std::string Adb::run(const std::string& script) const {
  const ShellResult output = shell(script);
  if (output.status != 0) throw Error("on {}, `{}` has failed: {}", serial_, script, last_line(output.text));
  return output.text;
}

void Adb::push(const fs::path& file, const std::string& place) const {
  const ShellResult output = call_adb({"-s", serial_, "push", fs::canonical(file).string(), place}, reporter_);
  if (output.status == 0) return;
  throw Error("pushing {} has failed: {}", place, last_line(output.text))
      .with_hint("run the command again; it goes on from this file.");
}

}  // namespace hexlm::deploy
