#pragma once

#include <list>

#include "formats/fixtures.hpp"
#include "formats/hub_server.hpp"
#include "formats/weight_files.hpp"
#include "hub/hub.hpp"

namespace hexlm::test {

struct RecordingReporter : Reporter {
  void note(std::string_view message) override { notes += fmt::format("{}\n", message); }
  void show(const ProgressState& state) noexcept override { last = state; }
  bool cancelled() const override { return cancel_when && cancel_when(); }

  std::string notes;
  ProgressState last;
  std::function<bool()> cancel_when;
};

/// An empty cache, and a mock in place of the hub, whatever the environment had.
class Hub : public ::testing::Test {
 protected:
  static constexpr const char* kWeights = "model.safetensors";

  Hub() {
    for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN",
                             "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE",
                             "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT", "http_proxy", "HTTP_PROXY",
                             "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"}) {
      set(name, std::nullopt);
    }
    set("HF_HOME", home.path().string());
    set("HF_ENDPOINT", hub.front.url() + "/");
    std::string weights;
    for (int i = 0; i < 20000; ++i) weights += fmt::format("{:05}", i);
    hub.files = {{"config.json", "{}"},   {"tokenizer.json", "tokens"},    {"chat_template.jinja", "template"},
                 {kWeights, weights},     {"pytorch_model.bin", "pickle"}, {"onnx/model.onnx", "graph"},
                 {"README.md", "read me"}};
  }

  ~Hub() override {
    while (!variables_.empty()) variables_.pop_back();
  }

  void set(const char* name, const std::optional<std::string>& value) { variables_.emplace_back(name, value); }

  Snapshot fetch(HubFiles files = HubFiles::All, std::string_view id = "acme/tiny") {
    return fetch_model(id, files, reporter);
  }

  void expect_right_weights() { EXPECT_TRUE(read_file(fetch().folder / kWeights) == hub.files.at(kWeights)); }

  fs::path repository() const { return home / "hub/models--acme--tiny"; }
  fs::path weights_blob() const { return repository() / "blobs" / MockHub::etag_of(hub.files.at(kWeights)); }

  TempDir home;
  MockHub hub;
  RecordingReporter reporter;

 private:
  std::list<ScopedEnvironment> variables_;
};

}  // namespace hexlm::test
