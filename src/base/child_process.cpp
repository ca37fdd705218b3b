#include "base/child_process.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <ctime>
#include <optional>
#include <thread>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm {
namespace {

using Packet = ChildProcess::Packet;

constexpr std::array kCrashSignals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};

/// Repeats `move(offset, count)` until all bytes have gone. False if the other side has.
template <class Move>
bool move_all(size_t size, const Move& move) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = move(done, size - done);
    if (count <= 0 && !(count < 0 && errno == EINTR)) return false;
    done += std::max<ssize_t>(count, 0);
  }
  return true;
}

bool send_bytes(int socket, const void* data, size_t size) {
  return move_all(size, [&](size_t at, size_t count) {
    return ::send(socket, static_cast<const char*>(data) + at, count, MSG_NOSIGNAL);
  });
}

bool receive_bytes(int socket, void* data, size_t size) {
  return move_all(size,
                  [&](size_t at, size_t count) { return ::recv(socket, static_cast<char*>(data) + at, count, 0); });
}

bool send_packet(int socket, const Packet& packet) {
  std::vector<size_t> header = {packet.size()};
  for (const std::string& part : packet) header.push_back(part.size());
  bool sent = send_bytes(socket, header.data(), header.size() * sizeof(size_t));
  for (const std::string& part : packet) sent = sent && send_bytes(socket, part.data(), part.size());
  return sent;
}

std::optional<Packet> receive_packet(int socket) {
  size_t count = 0;
  if (!receive_bytes(socket, &count, sizeof(count))) return std::nullopt;
  std::vector<size_t> sizes(count);
  if (!receive_bytes(socket, sizes.data(), count * sizeof(size_t))) return std::nullopt;
  Packet packet;
  for (const size_t size : sizes) {
    if (!receive_bytes(socket, packet.emplace_back(size, '\0').data(), size)) return std::nullopt;
  }
  return packet;
}

/// A reply ends with an error's message, hint and kind, all empty if there was none.
void answer(int socket, const ChildProcess::Handler& handler, Packet request) {
  Packet reply;
  try {
    reply = handler(std::move(request));
    reply.resize(reply.size() + 3);
  } catch (const Error& error) {
    reply = {error.what(), error.hint(), std::to_string(static_cast<int>(error.kind()))};
  } catch (const std::exception& error) {
    reply = {error.what(), "", "0"};
  }
  send_packet(socket, reply);
}

/// The parent's locks, and its sockets to other children, must end with it.
void close_all_but(int socket) {
  std::vector<int> open;
  std::error_code ignored;
  for (const fs::path& entry : fs::directory_iterator("/proc/self/fd", ignored))
    open.push_back(std::stoi(entry.filename()));
  for (const int descriptor : open) {
    if (descriptor > STDERR_FILENO && descriptor != socket) ::close(descriptor);
  }
}

[[noreturn]] void serve(int socket, int output, const ChildProcess::Handler& handler) noexcept {
  ::dup2(output, STDOUT_FILENO);
  ::dup2(output, STDERR_FILENO);
  close_all_but(socket);
  std::signal(SIGINT, SIG_IGN);  // Ctrl-C is the parent's to handle
  std::signal(SIGTERM, SIG_DFL);
  for (const int fatal : kCrashSignals) std::signal(fatal, SIG_DFL);
  std::thread([socket] {
    pollfd parent_left{socket, POLLRDHUP, 0};
    while (::poll(&parent_left, 1, -1) <= 0) continue;
    ::_exit(0);
  }).detach();

  while (std::optional<Packet> request = receive_packet(socket)) answer(socket, handler, std::move(*request));
  ::_exit(0);
}

}  // namespace

ChildProcess::ChildProcess(std::string name, const Handler& handler)
    : name_(std::move(name)), output_(::memfd_create("output", MFD_CLOEXEC)) {
  int ends[2] = {-1, -1};
  const bool ready = output_.get() >= 0 && ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
  socket_ = Descriptor(ends[0]);
  const Descriptor childs_end(ends[1]);
  if (ready) pid_ = ::fork();
  if (pid_ < 0) throw Error("cannot start a process for {}: {}", name_, std::strerror(errno));
  if (pid_ > 0) return;
  socket_ = Descriptor();
  serve(childs_end.get(), output_.get(), handler);
}

ChildProcess::~ChildProcess() { reap(); }

int ChildProcess::reap() {
  int status = 0;
  if (pid_ < 0) return status;
  ::kill(pid_, SIGKILL);
  while (::waitpid(pid_, &status, 0) < 0 && errno == EINTR) continue;
  pid_ = -1;
  return status;
}

void ChildProcess::fail(std::string_view what) const {
  constexpr off_t kTailBytes = 600;
  std::string tail(kTailBytes, '\0');
  const off_t start = std::max<off_t>(0, ::lseek(output_.get(), 0, SEEK_END) - kTailBytes);
  tail.resize(std::max<ssize_t>(0, ::pread(output_.get(), tail.data(), tail.size(), start)));
  if (start > 0) tail.erase(0, tail.find('\n') + 1);
  tail.erase(tail.find_last_not_of(" \n") + 1);
  throw Error("{} {}{}{}", name_, what, tail.empty() ? "" : ". It last printed:\n", tail);
}

double ChildProcess::cpu_seconds() const {
  clockid_t clock = 0;
  timespec used = {};
  if (::clock_getcpuclockid(pid_, &clock) == 0) ::clock_gettime(clock, &used);
  return static_cast<double>(used.tv_sec) + 1e-9 * static_cast<double>(used.tv_nsec);
}

Packet ChildProcess::await_reply(Progress& progress) {
  constexpr int kTickMilliseconds = 100;
  constexpr double kIdleSeconds = 0.002;  // in a tick; a child that polls for something uses less
  double spent = 0;
  double used = cpu_seconds();
  for (pollfd ready{socket_.get(), POLLIN, 0}; ::poll(&ready, 1, kTickMilliseconds) <= 0;) {
    progress.advance(0);
    const double before = std::exchange(used, cpu_seconds());
    spent += used - before > kIdleSeconds ? used - before : kTickMilliseconds / 1000.0;
    if (spent < patience_seconds_) continue;
    reap();
    fail(fmt::format("hung for {}, and was stopped", format_duration(patience_seconds_)));
  }
  reply_is_due_ = false;
  if (std::optional<Packet> reply = receive_packet(socket_.get())) return std::move(*reply);
  const int status = reap();
  if (!WIFSIGNALED(status)) fail(fmt::format("exited with status {}", WEXITSTATUS(status)));
  const int signal = WTERMSIG(status);
  if (signal == SIGKILL) fail(kKilled);
  const bool is_own_fault = std::ranges::count(kCrashSignals, signal) > 0;
  fail(fmt::format("{}: {}", is_own_fault ? "crashed" : kStopped, ::strsignal(signal)));
}

Packet ChildProcess::call(const Packet& request, double patience_seconds, Progress& progress) {
  if (pid_ < 0) throw Error("{} has ended after an earlier error", name_);
  if (reply_is_due_) await_reply(progress);
  send_packet(socket_.get(), request);  // if the child is gone, waiting for it says why
  reply_is_due_ = true;
  patience_seconds_ = patience_seconds;
  Packet reply = await_reply(progress);
  const size_t parts = reply.size() - 3;
  if (!reply[parts].empty()) {
    throw Error("{}", reply[parts]).with_hint("{}", reply[parts + 1]).with_kind(ErrorKind{std::stoi(reply[parts + 2])});
  }
  reply.resize(parts);
  return reply;
}

}  // namespace hexlm
