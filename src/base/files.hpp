#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/bytes.hpp"

namespace hexlm {

namespace fs = std::filesystem;

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }

 private:
  int fd_;
};

/// Maps a whole file, read-only.
Bytes map_file(const fs::path& path);

/// Reads a file or a pipe to its end, byte for byte. Throws as soon as it is known to have more than `most_bytes`.
std::string read_file(const fs::path& path, size_t most_bytes = SIZE_MAX);

/// Reads text as an editor shows it: UTF-8 or UTF-16, without the byte order mark, and with CRLF as LF.
std::string read_text(const fs::path& path, size_t most_bytes = SIZE_MAX);

/// A file that appears under its name only when `commit` is called, and otherwise not at all.
class AtomicFile {
 public:
  enum class Readers { Any, OnlyOwner };

  explicit AtomicFile(fs::path path, Readers readers = Readers::Any);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  fs::path path_;
  fs::path partial_;
  Descriptor file_;
};

/// A new folder among the system's temporary files, which goes with all that is in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

void write_file(const fs::path& path, std::string_view contents);

/// For what only saves work later. It also creates the folders.
void write_if_possible(const fs::path& path, std::string_view contents);

/// XXH3-128, in hexadecimal. It finds damage; it is no signature.
std::string hash_bytes(std::span<const std::byte> bytes);
inline std::string hash_text(std::string_view text) { return hash_bytes(std::as_bytes(std::span(text))); }

}  // namespace hexlm
