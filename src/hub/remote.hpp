#pragma once

#include <string>
#include <vector>

#include "hub/cache.hpp"
#include "hub/http.hpp"

namespace hexlm {

struct HubListing {
  std::string commit;
  std::vector<std::string> files;
};

/// One model's repository on the hub. Nothing that the server says becomes part of a path without being checked.
class HubRemote {
 public:
  HubRemote(const HubSettings& settings, std::string repository, Reporter& reporter);

  /// Unless `persist`, the first failure is final.
  HubListing list(const std::string& revision, bool persist);

  /// Puts the file into the commit's snapshot. Contents that the cache has from another commit are not fetched again.
  void download(const std::string& commit, const std::string& file, const HubCache& cache);

 private:
  struct FileFacts {
    std::string etag;
    std::optional<int64_t> size;
  };

  FileFacts facts_of(const std::string& url, const std::string& file);
  void receive(const std::string& url, const std::string& file, std::optional<int64_t> size, PartialBlob& blob);

  /// Throws the error that the reply's status stands for, if any.
  void check(const HttpReply& reply, std::string_view wanted) const;

  const HubSettings& settings_;
  std::string repository_;
  Reporter& reporter_;
  HttpClient http_;
};

}  // namespace hexlm
