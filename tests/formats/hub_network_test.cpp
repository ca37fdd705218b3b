#include <set>

#include "formats/hub_fixture.hpp"

namespace hexlm::test {
namespace {

bool is_for_weights(const Request& request) { return request.path.starts_with("/storage/"); }

}  // namespace

TEST_F(Hub, TheTokenGoesOnlyToTheHub) {
  write_file(home / "token", "from_file\n");
  fetch(HubFiles::Config);
  for (Request& request : hub.front.take_requests()) EXPECT_EQ(request.headers["authorization"], "Bearer from_file");

  set("HF_TOKEN", "from_variable");
  fetch();
  for (Request& request : hub.front.take_requests())
    EXPECT_EQ(request.headers["authorization"], "Bearer from_variable");
  const std::vector<Request> elsewhere = hub.storage.take_requests();
  ASSERT_EQ(elsewhere.size(), 1U);
  EXPECT_FALSE(elsewhere[0].headers.contains("authorization"));
}

TEST_F(Hub, WorksWithAMirrorThatDoesNotRedirect) {
  hub.meddle = [&](const Request& request, Response& response) {
    if (response.status / 100 != 3) return;
    const std::string& body = hub.files.at(fs::path(request.path).filename().string());
    response = {200, {{"etag", MockHub::etag_of(body)}}, body};
  };
  expect_right_weights();
  EXPECT_TRUE(fs::exists(weights_blob()));
}

TEST_F(Hub, RedirectsMustEndAndStayOnHttp) {
  hub.meddle = [](const Request&, Response& response) { response = {302, {{"Location", "/again"}}}; };
  EXPECT_REFUSED(fetch(), "more than 10 times");
  write_file(home / "local", "{}");
  hub.meddle = [&](const Request&, Response& response) {
    response = {302, {{"Location", "file://" + (home / "local").string()}}};
  };
  EXPECT_REFUSED(fetch(), "not HTTP");
}

TEST_F(Hub, RetriesWhenTheHubIsBusy) {
  int requests = 0;
  hub.meddle = [&](const Request&, Response& response) {
    if (++requests <= 2) response = {requests == 1 ? 503 : 429};
  };
  expect_right_weights();
  expect_parts(reporter.notes, {"HTTP 503", "trying again"});
}

TEST_F(Hub, WaitsAsLongAsTheRateLimitSays) {
  hub.meddle = [](const Request&, Response& response) { response = {429, {{"RateLimit", "\"api\";r=0;t=200"}}}; };
  reporter.cancel_when = [&] { return !reporter.notes.empty(); };
  EXPECT_REFUSED(fetch(), "interrupted");
  expect_parts(reporter.notes, {"HTTP 429", "trying again in 3 min 20 s"});
}

TEST_F(Hub, TheRightLengthOfWrongBytesIsDownloadedAgain) {
  EXPECT_EQ(MockHub::etag_of("{}"), "9e26dfeeb6e641a33dae4961196235bdb965b21b");  // by git hash-object
  std::set<std::string> spoiled;
  hub.meddle = [&](const Request& request, Response& response) {
    const bool is_file = request.method == "GET" && response.headers.contains("ETag");
    if (is_file && spoiled.insert(request.path).second) response.body[1] ^= 1;
  };
  expect_right_weights();
  EXPECT_EQ(read_file(fetch().folder / "tokenizer.json"), "tokens");
  expect_parts(reporter.notes, {"config.json is damaged", "model.safetensors is damaged"});
}

TEST_F(Hub, WrongBytesNeverGetTheBlobsName) {
  hub.meddle = [](const Request& request, Response& response) {
    if (request.path.starts_with("/storage/")) response.body[1] ^= 1;
  };
  EXPECT_REFUSED(fetch(), "model.safetensors is damaged", "proxy");
  EXPECT_FALSE(fs::exists(weights_blob()));
}

TEST_F(Hub, AWrongBeginningIsNotBuiltOn) {
  fs::create_directories(weights_blob().parent_path());
  write_file(weights_blob().string() + ".incomplete", "not how it begins");
  expect_right_weights();
}

TEST_F(Hub, CachedWeightsThatAreDamagedAreNotUsed) {
  fetch();
  write_file(weights_blob(), std::string(hub.files.at(kWeights).size(), 'x'));
  set("HF_HUB_OFFLINE", "1");
  EXPECT_REFUSED(fetch(), "model.safetensors is damaged");
  set("HF_HUB_OFFLINE", std::nullopt);
  expect_right_weights();
}

TEST_F(Hub, APoorConnectionStillFinishes) {
  hub.meddle = [](const Request&, Response& response) { response.cut_after = 15000; };
  expect_right_weights();
  const std::vector<Request> requests = hub.storage.take_requests();
  ASSERT_EQ(requests.size(), 7U);
  EXPECT_EQ(requests.back().headers.at("range"), "bytes=90000-");
}

TEST_F(Hub, ACancelledDownloadResumesInTheNextRun) {
  hub.meddle = [](const Request&, Response& response) { response.cut_after = 60000; };
  reporter.cancel_when = [&] { return reporter.last.done == 60000; };
  EXPECT_REFUSED(fetch(), "interrupted");
  EXPECT_FALSE(fs::exists(weights_blob()));
  EXPECT_FALSE(fs::exists(repository() / "refs/main"));

  reporter.cancel_when = nullptr;
  expect_right_weights();
  EXPECT_EQ(reporter.last.resumed, 60000);
}

TEST_F(Hub, StartsOverIfTheServerCannotResume) {
  const std::string& weights = hub.files.at(kWeights);
  for (const Response& reply : {Response{200, {}, weights}, Response{416},
                                Response{206, {{"Content-Range", "bytes 0-99999/100000"}}, weights}}) {
    fs::remove_all(repository());
    fs::create_directories(weights_blob().parent_path());
    write_file(weights_blob().string() + ".incomplete", weights.substr(0, 777));
    hub.meddle = [&](const Request& request, Response& response) {
      if (is_for_weights(request) && request.headers.contains("range")) response = reply;
    };
    expect_right_weights();
  }
}

TEST_F(Hub, AFileOfTheWrongSizeNeverEntersTheCache) {
  hub.meddle = [](const Request& request, Response& response) {
    if (is_for_weights(request)) response = {200, {}, "<html>sign in to this network</html>"};
  };
  EXPECT_REFUSED(fetch(), "ended after 36 of 100000 bytes");
  EXPECT_FALSE(fs::exists(weights_blob()));

  hub.meddle = [](const Request&, Response&) {};
  expect_right_weights();
}

TEST_F(Hub, AnUnreachableHubLeavesTheCachedCopy) {
  const Snapshot online = fetch(HubFiles::Text);
  hub.meddle = [](const Request&, Response& response) { response.status = 0; };
  EXPECT_EQ(fetch(HubFiles::Text).folder, online.folder);
  expect_parts(reporter.notes, {"using the cached copy"});
  EXPECT_REFUSED(fetch(), "the connection to " + hub.front.address() + " failed", "HF_ENDPOINT");
}

TEST_F(Hub, ASilentHubCanBeTimedOutOrCancelled) {
  fetch();
  hub.meddle = [](const Request&, Response& response) { response.stall = true; };
  set("HF_HUB_ETAG_TIMEOUT", "1");
  expect_right_weights();

  set("HF_HUB_ETAG_TIMEOUT", "1500000000");
  reporter.cancel_when = [watch = Stopwatch()] { return watch.seconds() > 0.1; };
  EXPECT_REFUSED(fetch(), "interrupted");
  set("HF_HUB_ETAG_TIMEOUT", "soon");
  EXPECT_REFUSED(fetch(), "HF_HUB_ETAG_TIMEOUT", "seconds");
}

TEST_F(Hub, ObeysTheProxyVariables) {
  LoopbackServer proxy([](const Request&) { return Response{403}; });
  set("HTTP_PROXY", proxy.url());
  EXPECT_REFUSED(fetch(), "HTTP 403", "proxy");
  EXPECT_TRUE(proxy.take_requests().at(0).path.starts_with(hub.front.url()));
  set("NO_PROXY", "127.0.0.1,127.0.0.2");
  expect_right_weights();
}

TEST_F(Hub, ObeysTheCertificateVariables) {
  set("HF_ENDPOINT", "https://" + hub.front.address());
  for (const char* name : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}) set(name, std::nullopt);
  for (const char* name : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    set(name, (home / name).string());
    EXPECT_REFUSED(fetch(), (home / name).string(), "certificates");
  }
}

}  // namespace hexlm::test
