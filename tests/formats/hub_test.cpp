#include <fcntl.h>
#include <sys/file.h>

#include <cstdlib>

#include "base/strings.hpp"
#include "formats/hub_fixture.hpp"

namespace hexlm::test {

TEST(HubId, HasAnOwnerANameAndPerhapsARevision) {
  for (const char* id : {"Qwen/Qwen2.5-0.5B", "a/b_c@v1.0", "a/b@refs/pr/1"}) EXPECT_TRUE(looks_like_hub_id(id)) << id;
  for (const char* id : {"", "gpt2", "a/b/c", "/a", "a/", "./a", "../a", "~/a", "a/b@", "a/b@../c", "a/b--c", "a/b c",
                         "models/qwen.mllm"}) {
    EXPECT_FALSE(looks_like_hub_id(id)) << id;
  }
}

TEST_F(Hub, DownloadsOnlyWhatIsNeeded) {
  EXPECT_EQ(format_list(files_in(fetch(HubFiles::Config).folder)), "config.json");
  EXPECT_EQ(format_list(files_in(fetch(HubFiles::Text).folder)), "chat_template.jinja, config.json, tokenizer.json");
  EXPECT_EQ(format_list(files_in(fetch().folder)),
            "chat_template.jinja, config.json, model.safetensors, tokenizer.json");
  EXPECT_EQ(reporter.last.label, kWeights);
  EXPECT_EQ(reporter.last.done, 100000);
  EXPECT_EQ(reporter.last.total, 100000);

  hub.front.take_requests();
  fetch();
  EXPECT_EQ(hub.front.take_requests().size(), 1U);
}

TEST_F(Hub, UsesTheLayoutOfHuggingFacesCache) {
  const Snapshot snapshot = fetch();
  EXPECT_EQ(snapshot.revision, hub.commit);
  EXPECT_EQ(snapshot.folder, repository() / "snapshots" / hub.commit);
  EXPECT_EQ(read_file(repository() / "refs/main"), hub.commit);
  EXPECT_EQ(fs::read_symlink(snapshot.folder / kWeights), "../../blobs" / weights_blob().filename());
  EXPECT_EQ(fs::read_symlink(snapshot.folder / "config.json"), "../../blobs/" + MockHub::etag_of("{}"));
  EXPECT_TRUE(fs::exists(repository() / ".no_exist" / hub.commit / "generation_config.json"));

  set("HF_HUB_CACHE", "~/elsewhere");
  set("HOME", home.path().string());
  EXPECT_EQ(fetch().folder, home / "elsewhere/models--acme--tiny/snapshots" / hub.commit);
}

TEST_F(Hub, SharesItsCacheWithHuggingFaceHub) {
  const auto python = environment("HEXLM_PYTHON");
  if (!python) GTEST_SKIP() << "HEXLM_PYTHON does not name a Python that has huggingface_hub";
  const auto python_gets = [&](std::string_view files) {
    const std::string script = fmt::format(
        "import huggingface_hub as hub\nfor name in '{}'.split(): hub.hf_hub_download('acme/tiny', name)", files);
    return std::system(fmt::format("'{}' -c \"{}\"", *python, script).c_str()) == 0;
  };
  set("HF_HUB_DISABLE_TELEMETRY", "1");
  set("HF_HUB_DISABLE_PROGRESS_BARS", "1");
  ASSERT_TRUE(python_gets("config.json tokenizer.json model.safetensors"));
  const std::vector<std::string> their_blobs = files_in(repository() / "blobs");
  set("HF_HUB_OFFLINE", "1");
  expect_right_weights();

  fs::remove_all(repository());
  set("HF_HUB_OFFLINE", "0");
  hub.files.erase("chat_template.jinja");
  fetch();
  EXPECT_EQ(files_in(repository() / "blobs"), their_blobs);
  set("HF_HUB_OFFLINE", "1");
  EXPECT_TRUE(python_gets("config.json tokenizer.json model.safetensors"));
}

TEST_F(Hub, FollowsRevisionsAndKeepsUnchangedFiles) {
  fetch();
  hub.commit = std::string(40, 'b');
  hub.files["config.json"] = R"({"new": 1})";
  hub.storage.take_requests();
  EXPECT_EQ(read_file(fetch(HubFiles::All, "acme/tiny@refs/pr/1").folder / "config.json"), R"({"new": 1})");
  EXPECT_TRUE(hub.storage.take_requests().empty());
  EXPECT_EQ(read_file(repository() / "refs/refs/pr/1"), hub.commit);
  EXPECT_EQ(read_file(repository() / "refs/main"), std::string(40, 'a'));
  EXPECT_EQ(fetch(HubFiles::All, "acme/tiny@" + hub.commit).revision, hub.commit);
}

TEST_F(Hub, RestoresADeletedBlob) {
  fetch();
  fs::remove(weights_blob());
  expect_right_weights();
}

TEST_F(Hub, FetchesTheShardsThatTheIndexNames) {
  hub.files = {{"config.json", "{}"},
               {kShardIndex, R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})"},
               {"1.safetensors", "one"},
               {"2.safetensors", "two"},
               {"consolidated.safetensors", "both"}};
  const fs::path folder = fetch().folder;
  EXPECT_EQ(format_list(files_in(folder)), "1.safetensors, 2.safetensors, config.json, model.safetensors.index.json");
  set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(fetch().folder, folder);
  fs::remove(folder / "2.safetensors");
  EXPECT_REFUSED(fetch(), "lacks 2.safetensors");
}

TEST_F(Hub, FetchesAnAdapterOrALoneTokenizer) {
  hub.files = {{kAdapterConfig, "{}"}, {kAdapterWeights, "low rank"}, {"optimizer.pt", "moments"}};
  EXPECT_EQ(format_list(files_in(fetch().folder)), "adapter_config.json, adapter_model.safetensors");
  hub.commit = std::string(40, 'b');
  hub.files = {{"tokenizer.json", "tokens"}};
  EXPECT_EQ(format_list(files_in(fetch(HubFiles::Text).folder)), "tokenizer.json");
  EXPECT_REFUSED(fetch(HubFiles::Config), "acme/tiny has no config.json");
}

TEST_F(Hub, RefusesUnusableWeightsBeforeDownloadingThem) {
  hub.files["config.json"] = R"({"quantization_config": {"quant_method": "gptq"}})";
  EXPECT_REFUSED(fetch(), "gptq");
  hub.files.erase(kWeights);
  hub.files.erase("onnx/model.onnx");
  EXPECT_REFUSED(fetch(), "acme/tiny", "pytorch_model.bin");
  EXPECT_TRUE(hub.storage.take_requests().empty());
}

TEST_F(Hub, SaysWhatIsMissingOrGated) {
  EXPECT_REFUSED(fetch(HubFiles::All, "acme/typo"), "no model acme/typo", "HF_TOKEN");
  EXPECT_REFUSED(fetch(HubFiles::All, "acme/tiny@v9"), "has no revision v9");
  hub.meddle = [](const Request& request, Response& response) {
    if (request.method == "HEAD") response = {401, {{"X-Error-Code", "GatedRepo"}}};
  };
  EXPECT_REFUSED(fetch(), "acme/tiny is gated", "HF_TOKEN");
}

TEST_F(Hub, OfflineUsesOnlyAWholeCachedCopy) {
  set("HF_HUB_OFFLINE", "true");
  EXPECT_REFUSED(fetch(), "no copy of acme/tiny", "HF_HUB_OFFLINE");
  EXPECT_TRUE(hub.front.take_requests().empty());

  set("HF_HUB_OFFLINE", "0");
  const Snapshot online = fetch(HubFiles::Config);
  hub.front.take_requests();
  set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(fetch(HubFiles::Config).folder, online.folder);
  EXPECT_REFUSED(fetch(HubFiles::Text), "lacks tokenizer.json");
  EXPECT_REFUSED(fetch(), "has no weights");
  EXPECT_TRUE(hub.front.take_requests().empty());
}

TEST_F(Hub, NamesFromTheServerStayInsideTheCache) {
  hub.commit = "../../../escaped";
  EXPECT_REFUSED(fetch(), "not a commit's hash");

  hub.commit = std::string(40, 'a');
  hub.meddle = [](const Request&, Response& response) { response.headers["X-Linked-ETag"] = "\"../../../escaped\""; };
  EXPECT_REFUSED(fetch(), "no usable etag");

  hub.meddle = [](const Request&, Response&) {};
  hub.files.erase(kWeights);
  hub.files[kShardIndex] = R"({"weight_map": {"a": "../../../../escaped"}})";
  hub.files["../../../../escaped"] = "weights";
  EXPECT_REFUSED(fetch(), "outside the model's folder");
  EXPECT_EQ(format_list(files_in(home.path())), "hub");
}

TEST_F(Hub, WaitsForTheProcessThatHoldsTheLock) {
  fetch();
  fs::remove(weights_blob());
  const fs::path lock = home / "hub/.locks/models--acme--tiny" / (weights_blob().filename().string() + ".lock");
  Descriptor other(::open(lock.c_str(), O_RDWR));
  ASSERT_EQ(::flock(other.get(), LOCK_EX), 0);
  reporter.cancel_when = [&] {
    if (other.get() >= 0 && reporter.notes.starts_with("waiting")) {
      write_file(weights_blob(), hub.files.at(kWeights));
      other = Descriptor();
    }
    return false;
  };
  hub.storage.take_requests();
  expect_right_weights();
  EXPECT_TRUE(hub.storage.take_requests().empty());
}

TEST_F(Hub, ACacheThatCannotBeWrittenIsNamed) {
  write_file(home / "hub", "a file in the way");
  EXPECT_REFUSED(fetch(), "download cache", "HF_HOME");
}

}  // namespace hexlm::test
