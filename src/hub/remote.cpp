#include "hub/remote.hpp"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "base/strings.hpp"
#include "formats/weight_files.hpp"

namespace hexlm {
namespace {

constexpr int kAttempts = 5;
constexpr double kFirstPause = 0.25;   // seconds; doubled after each failure
constexpr double kLongestPause = 300;  // the hub counts requests in windows of five minutes
constexpr int kMostWrongDownloads = 3;

/// Repeats `action` while it fails transiently. An attempt that takes `achieved()` further than before starts the
/// count afresh, so that a poor connection still finishes a large file.
template <class Action>
auto with_retries(int attempts, Reporter& reporter, const Action& action,
                  const std::function<int64_t()>& achieved = {}) {
  int64_t furthest = achieved ? achieved() : 0;
  for (int failures = 0;; ++failures) {
    try {
      return action();
    } catch (const TransientError& error) {
      if (achieved && achieved() > furthest) {
        furthest = achieved();
        failures = 0;
      }
      if (failures + 1 >= attempts) throw;
      const double pause = std::min(std::max(error.wait(), kFirstPause * (1 << failures)), kLongestPause);
      if (error.wait() > 0) {
        reporter.note(fmt::format("{}; trying again in {}, as it asks", error.what(), format_duration(pause)));
      } else if (failures == 0) {
        reporter.note(fmt::format("{}; trying again", error.what()));
      }
      pause_for(pause, reporter);
    }
  }
}

HubListing parse_listing(std::string_view text, const std::string& source) {
  const Config answer = Config::parse(text, source);
  HubListing listing{answer.get<std::string>("sha")};
  if (!is_commit_hash(listing.commit)) throw Error("{} is not a commit's hash", answer.where("sha"));
  for (const Json& sibling : answer.json("siblings")) {
    const auto name = sibling.find("rfilename");
    if (name != sibling.end() && name->is_string() && stays_inside(name->get<std::string>())) {
      listing.files.push_back(name->get<std::string>());
    }
  }
  std::sort(listing.files.begin(), listing.files.end());
  return listing;
}

/// From `W/"abc"` to `abc`.
std::string bare_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

/// In seconds. Every reply has a RateLimit, as in `"api";r=0;t=55`, but only with status 429 does it mean to wait.
double wait_asked_by(const HttpReply& reply) {
  const std::string limit = reply.status == 429 ? reply.header("ratelimit") : "";
  int64_t seconds = reply.number("retry-after").value_or(0);
  if (const size_t reset = limit.rfind("t="); reset != std::string::npos)
    std::from_chars(limit.data() + reset + 2, limit.data() + limit.size(), seconds);
  return static_cast<double>(seconds);
}

}  // namespace

HubRemote::HubRemote(const HubSettings& settings, std::string repository, Reporter& reporter)
    : settings_(settings), repository_(std::move(repository)), reporter_(reporter), http_(settings, reporter) {}

void HubRemote::check(const HttpReply& reply, std::string_view wanted) const {
  if (reply.status < 400 && (reply.succeeded() || !reply.redirect.empty())) return;
  const std::string code = reply.header("x-error-code");
  const std::string_view token_advice =
      settings_.token ? "check that your token is valid and has access to it" : "set HF_TOKEN";
  if (code == "GatedRepo") {
    throw Error("{} is gated: its owner has to grant you access", repository_)
        .with_hint("ask for it at https://huggingface.co/{}, and {}.", repository_, token_advice);
  }
  if (code == "RevisionNotFound" || code == "EntryNotFound") throw Error("{} has no {}", repository_, wanted);
  // The hub does not tell a stranger whether a private model exists.
  if (code == "RepoNotFound" || reply.status == 401 || reply.status == 404) {
    throw Error("the hub has no model {}, or it is private (HTTP {})", repository_, reply.status)
        .with_hint("check the spelling; for a private model, {}.", token_advice);
  }
  const Error error("the hub answered HTTP {} for {} of {}", reply.status, wanted, repository_);
  if (reply.status == 408 || reply.status == 429 || reply.status >= 500) {
    throw TransientError(error.with_hint("try again later."), wait_asked_by(reply));
  }
  if (reply.status == 403)
    throw error.with_hint("the hub or a proxy denies access; if it is the hub, {}.", token_advice);
  throw Error(error);
}

HubListing HubRemote::list(const std::string& revision, bool persist) {
  const std::string source = fmt::format("the hub's description of {}", repository_);
  return with_retries(persist ? kAttempts : 1, reporter_, [&] {
    std::string text;
    const auto collect = [&](const HttpReply& /*reply*/, std::string_view piece) {
      text += piece;
      if (text.size() > kMaxJsonBytes) throw Error("{} is over the limit of {}", source, format_bytes(kMaxJsonBytes));
    };
    const auto url = fmt::format("{}/api/models/{}/revision/{}", settings_.endpoint, repository_, url_encode(revision));
    check(http_.send({.url = url, .timeout = settings_.metadata_timeout, .receive = collect}), "revision " + revision);
    return parse_listing(text, source);
  });
}

HubRemote::FileFacts HubRemote::facts_of(const std::string& url, const std::string& file) {
  // A large file lives on another host. The redirect describes it; that host's own etag is of no use.
  std::string linked_etag;
  const auto describes_the_file = [&](const HttpReply& redirect) {
    if (linked_etag.empty()) linked_etag = redirect.header("x-linked-etag");
    return !linked_etag.empty() && redirect.number("x-linked-size");
  };
  const HttpReply reply =
      http_.send({.url = url, .timeout = settings_.metadata_timeout, .is_enough = describes_the_file});
  check(reply, "file " + file);

  const bool linked = describes_the_file(reply);
  FileFacts facts{bare_etag(linked_etag.empty() ? reply.header("etag") : linked_etag),
                  reply.number(linked ? "x-linked-size" : "content-length")};
  if (!stays_inside(facts.etag) || url_encode(facts.etag) != facts.etag) {
    throw Error("the hub gave no usable etag for {} of {}", file, repository_)
        .with_hint("check that HF_ENDPOINT is a hub or a mirror of one.");
  }
  return facts;
}

void HubRemote::receive(const std::string& url, const std::string& file, std::optional<int64_t> size,
                        PartialBlob& blob) {
  if (size && blob.size() == *size) return;
  if (!size || blob.size() > *size) blob.clear();
  const int64_t offset = blob.size();
  const auto start_over = [&](std::string_view cause) {
    blob.clear();
    return TransientError(Error("the download of {} {}", file, cause));
  };

  std::optional<Progress> progress;
  const auto store = [&](const HttpReply& reply, std::string_view piece) {
    if (!progress) {
      if (reply.status != 206) {
        blob.clear();  // a server may ignore the range, and send everything
      } else if (!reply.header("content-range").starts_with(fmt::format("bytes {}-", offset))) {
        throw start_over("resumed at the wrong place");
      }
      progress.emplace(reporter_, file, size.value_or(0), ProgressUnit::Bytes, blob.size());
    }
    blob.append(piece);
    if (size && blob.size() > *size) throw start_over("is longer than the hub said");
    progress->advance(std::ssize(piece));
  };
  const HttpReply reply =
      http_.send({.url = url, .timeout = settings_.download_timeout, .offset = offset, .receive = store});
  if (reply.status == 416) throw start_over("could not be resumed");
  check(reply, "file " + file);
  if (size && blob.size() < *size) {
    const std::string cause = fmt::format("ended after {} of {} bytes", blob.size(), *size);
    // A whole reply of another length is another document, such as a network's sign-in page.
    if (reply.status != 206 && reply.number("content-length")) throw start_over(cause);
    throw TransientError(Error("the download of {} {}", file, cause));
  }
}

void HubRemote::download(const std::string& commit, const std::string& file, const HubCache& cache) {
  const auto url = fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, repository_, commit, url_encode(file, "/"));
  const FileFacts facts = with_retries(kAttempts, reporter_, [&] { return facts_of(url, file); });
  const Descriptor lock = cache.lock(facts.etag, reporter_);
  if (!fs::exists(cache.blob(facts.etag))) {
    PartialBlob blob(cache.blob(facts.etag));
    const auto attempt = [&] { receive(url, file, facts.size, blob); };
    for (int wrong = 1;; ++wrong) {
      with_retries(kAttempts, reporter_, attempt, [&] { return blob.size(); });
      if (blob.is_right()) break;
      blob.clear();
      const Error error("the download of {} is damaged: its hash is not the hub's", file);
      if (wrong == kMostWrongDownloads)
        throw error.with_hint("a proxy, or a mirror in HF_ENDPOINT, may be changing it.");
      reporter_.note(fmt::format("{}; trying again", error.what()));
    }
    blob.finish();
  }
  cache.link(facts.etag, commit, file);
}

}  // namespace hexlm
