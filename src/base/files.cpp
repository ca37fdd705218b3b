#include "base/files.hpp"

#include <fcntl.h>
#include <iconv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action, const fs::path& path) {
  throw Error("cannot {} {}: {}", action, path.string(), std::strerror(errno));
}

Descriptor open_to_read(const fs::path& path) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) fail_with_errno("open", path);
  return file;
}

// What PowerShell's `>` and Notepad's "Unicode" write.
std::string from_utf16(std::string bytes, const fs::path& path) {
  const std::unique_ptr<std::remove_pointer_t<iconv_t>, decltype(&::iconv_close)> converter(
      ::iconv_open("UTF-8", bytes[0] == '\xFF' ? "UTF-16LE" : "UTF-16BE"), ::iconv_close);
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t left = bytes.size();
  size_t room = text.size();
  if (::iconv(converter.get(), &from, &left, &to, &room) == SIZE_MAX) fail_with_errno("read the UTF-16 of", path);
  text.resize(text.size() - room);
  return text;
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

Bytes map_file(const fs::path& path) {
  const Descriptor file = open_to_read(path);
  struct stat status = {};
  if (::fstat(file.get(), &status) != 0) fail_with_errno("read", path);
  if (!S_ISREG(status.st_mode)) throw Error("{} is not a regular file", path.string());
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) fail_with_errno("map", path);
  return {{static_cast<std::byte*>(address), FileUnmapper{size}}, size};
}

std::string read_file(const fs::path& path, size_t most_bytes) {
  const Descriptor file = open_to_read(path);
  const auto check_size = [&](size_t size) {
    if (size > most_bytes) throw Error("{} is over the limit of {}", path.string(), format_bytes(most_bytes));
  };
  if (fs::is_regular_file(path)) check_size(fs::file_size(path));
  std::string contents;
  std::array<char, 1 << 16> block{};
  while (const ssize_t count = ::read(file.get(), block.data(), block.size())) {
    if (count < 0) fail_with_errno("read", path);
    check_size(contents.size() + count);
    contents.append(block.data(), count);
  }
  return contents;
}

std::string read_text(const fs::path& path, size_t most_bytes) {
  std::string text = read_file(path, most_bytes);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) text = from_utf16(std::move(text), path);
  size_t kept = 0;
  for (size_t at = text.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at];
  }
  text.resize(kept);
  return text;
}

AtomicFile::AtomicFile(fs::path path, Readers readers)
    : path_(std::move(path)),
      partial_(fmt::format("{}.{}.partial", path_.string(), ::getpid())),
      file_(::open(partial_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, readers == Readers::Any ? 0666 : 0600)) {
  if (file_.get() < 0) fail_with_errno("create", path_);
}

AtomicFile::~AtomicFile() {
  if (file_.get() >= 0) ::unlink(partial_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_with_errno("write", path_);
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void AtomicFile::commit() {
  if (::fsync(file_.get()) != 0 || ::rename(partial_.c_str(), path_.c_str()) != 0) fail_with_errno("write", path_);
  file_ = Descriptor();
}

TemporaryFolder::TemporaryFolder() {
  std::string name = (fs::temp_directory_path() / "hexlm-XXXXXX").string();
  if (::mkdtemp(name.data()) == nullptr) throw Error("cannot create {}: {}", name, std::strerror(errno));
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void write_file(const fs::path& path, std::string_view contents) {
  AtomicFile file(path);
  file.write(contents);
  file.commit();
}

void write_if_possible(const fs::path& path, std::string_view contents) try {
  fs::create_directories(path.parent_path());
  write_file(path, contents);
} catch (const std::runtime_error&) {
  return;
}

std::string hash_bytes(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace hexlm
