#include "hub/cache.hpp"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <memory>

#include "base/cache.hpp"
#include "base/error.hpp"

namespace hexlm {
namespace {

std::string digest(const EVP_MD* kind, std::string_view header, std::span<const std::byte> contents) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::vector<unsigned char> hash(EVP_MD_size(kind));
  if (context == nullptr || EVP_DigestInit(context.get(), kind) != 1 ||
      EVP_DigestUpdate(context.get(), header.data(), header.size()) != 1 ||
      EVP_DigestUpdate(context.get(), contents.data(), contents.size()) != 1 ||
      EVP_DigestFinal(context.get(), hash.data(), nullptr) != 1)
    throw Error("OpenSSL cannot hash a download");
  return fmt::format("{:02x}", fmt::join(hash, ""));
}

std::string large_file_hash(std::span<const std::byte> contents) { return digest(EVP_sha256(), "", contents); }

std::string git_blob_hash(std::span<const std::byte> contents) {
  return digest(EVP_sha1(), fmt::format("blob {}{}", contents.size(), '\0'), contents);
}

}  // namespace

bool fits_etag(const fs::path& file, const std::string& etag) {
  const bool is_hash =
      (etag.size() == 40 || etag.size() == 64) && etag.find_first_not_of("0123456789abcdef") == std::string::npos;
  return !is_hash || Cache().has_hash(file, etag, etag.size() == 64 ? large_file_hash : git_blob_hash);
}

}  // namespace hexlm
