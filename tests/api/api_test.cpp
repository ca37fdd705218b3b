#include <hexlm/hexlm.h>

#include <future>
#include <hexlm/hexlm.hpp>
#include <thread>

#include "support/support.hpp"

namespace hexlm::test {
namespace {

std::string package() { return data_path("package-v1"); }

constexpr const char* kLong = R"({"max_tokens": 150, "ignore_eos": true, "temperature": 0, "speculate": false})";

std::string message_of(hexlm_error* error) {
  std::string message = hexlm_error_message(error);
  hexlm_error_free(error);
  return message;
}

class CApi : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(message_of(hexlm_model_load(package().c_str(), R"({"backend": "cpu", "threads": 2})", nullptr, &model)),
              "");
    ASSERT_EQ(message_of(hexlm_chat_start(model, nullptr, &chat)), "");
  }

  void TearDown() override {
    hexlm_chat_free(chat);
    hexlm_model_free(model);
  }

  /// Returns the reply's JSON.
  static std::string send(hexlm_chat* to, std::function<void(int event)> action) {
    const hexlm_listener listener = {[](void* user, int event, const char* /*data*/, size_t /*size*/) {
                                       (*static_cast<std::function<void(int)>*>(user))(event);
                                       return 0;
                                     },
                                     &action};
    hexlm_reply* reply = nullptr;
    EXPECT_EQ(message_of(hexlm_chat_send(to, "hi", 2, kLong, &listener, &reply)), "");
    std::string json = hexlm_reply_json(reply);
    hexlm_reply_free(reply);
    return json;
  }

  hexlm_model* model = nullptr;
  hexlm_chat* chat = nullptr;
};

TEST_F(CApi, RefusesEachNull) {
  hexlm_model* other = model;
  hexlm_chat* started = chat;
  hexlm_reply* reply = nullptr;
  char* json = nullptr;
  int count = 0;
  for (hexlm_error* error : {hexlm_model_load(nullptr, nullptr, nullptr, &other),
                             hexlm_model_load("x", nullptr, nullptr, nullptr),
                             hexlm_model_info(nullptr, &json),
                             hexlm_model_info(model, nullptr),
                             hexlm_model_tokenize(nullptr, "a", 1, &json),
                             hexlm_model_tokenize(model, nullptr, 1, &json),
                             hexlm_parts_needed(nullptr, nullptr, &json),
                             hexlm_chat_start(nullptr, nullptr, &started),
                             hexlm_chat_attach_image(nullptr, "a", 1),
                             hexlm_chat_attach_image(chat, nullptr, 1),
                             hexlm_chat_add(nullptr, "user", "a"),
                             hexlm_chat_add(chat, nullptr, "a"),
                             hexlm_chat_add(chat, "user", nullptr),
                             hexlm_chat_add_json(nullptr, "[]", nullptr),
                             hexlm_chat_add_json(chat, nullptr, nullptr),
                             hexlm_chat_send(nullptr, "a", 1, nullptr, nullptr, &reply),
                             hexlm_chat_send(chat, "a", 1, nullptr, nullptr, nullptr),
                             hexlm_chat_complete(nullptr, "a", 1, nullptr, nullptr, &reply),
                             hexlm_chat_complete(chat, nullptr, 1, nullptr, nullptr, &reply),
                             hexlm_chat_count_tokens(nullptr, nullptr, &count),
                             hexlm_chat_reset(nullptr)}) {
    EXPECT_EQ(hexlm_error_kind(error), HEXLM_USAGE);
    EXPECT_THAT(message_of(error), HasSubstr("is null"));
  }
  EXPECT_EQ(other, nullptr);
  EXPECT_EQ(started, nullptr);
  EXPECT_STREQ(hexlm_reply_text(nullptr), "");
  hexlm_chat_cancel(nullptr);
  hexlm_chat_free(nullptr);
  hexlm_model_free(nullptr);
  hexlm_reply_free(nullptr);
  hexlm_json_free(nullptr);
}

TEST_F(CApi, NamesABadOption) {
  hexlm_reply* reply = nullptr;
  for (const auto& [options, words] : {std::pair(R"({"temprature": 1})", "the nearest are temperature"),
                                       {R"({"max_tokens": "3"})", "cannot be"},
                                       {R"({"max_tokens": 4294967297})", "cannot be"},
                                       {R"({"top_p": 2})", "top-p is 2"},
                                       {"{", "the options"}}) {
    EXPECT_THAT(message_of(hexlm_chat_send(chat, "a", 1, options, nullptr, &reply)), HasSubstr(words));
  }
  EXPECT_THAT(message_of(hexlm_chat_send(chat, "\xFF", 1, nullptr, nullptr, &reply)), HasSubstr("UTF-8"));
  EXPECT_THAT(message_of(hexlm_chat_send(chat, nullptr, 0, nullptr, nullptr, &reply)), HasSubstr("no message"));
}

TEST_F(CApi, AnotherThreadCancels) {
  const std::string json = send(chat, [&](int event) {
    if (event != HEXLM_TEXT) return;
    std::thread([&] {
      EXPECT_THAT(message_of(hexlm_chat_reset(chat)), HasSubstr("busy"));
      hexlm_chat_cancel(chat);
    }).join();
  });
  EXPECT_THAT(json, HasSubstr("cancelled"));
  EXPECT_THAT(send(chat, [](int) {}), HasSubstr("length"));
}

TEST_F(CApi, TheListenerFreesTheChatAndTheModel) {
  const std::string json = send(chat, [&](int event) {
    if (event != HEXLM_TEXT) return;
    hexlm_chat_free(std::exchange(chat, nullptr));
    hexlm_model_free(std::exchange(model, nullptr));
  });
  EXPECT_THAT(json, HasSubstr("cancelled"));
}

TEST_F(CApi, AnotherThreadFreesThemAndNoEventFollows) {
  std::atomic<bool> is_streaming = false;
  auto events = std::make_unique<int>();
  std::future<std::string> json = std::async(std::launch::async, send, chat, [&, count = events.get()](int /*event*/) {
    ++*count;
    is_streaming = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  });
  while (!is_streaming) std::this_thread::yield();
  hexlm_model_free(std::exchange(model, nullptr));
  hexlm_chat_free(std::exchange(chat, nullptr));
  events.reset();
  EXPECT_THAT(json.get(), HasSubstr("cancelled"));
}

const api::ReplyOptions kGreedy = {.max_tokens = 8, .temperature = 0, .ignore_eos = true};

TEST(CppApi, ThreadsShareALazyModelAndGetWhatEachGetsAlone) {
  const std::string picture = read_file(data_path("vision/wide.png"));
  const auto answer = [&](const api::Model& model, int number) {
    const api::Message message = {"user", std::to_string(number), std::vector(number % 2, picture)};
    const api::ReplyOptions options =
        number < 2 ? kGreedy : api::ReplyOptions{.max_tokens = 8, .seed = 1, .schema = R"({"type": "array"})"};
    return api::Chat::start(model)->send(message, options)->logprobs;
  };
  const auto model = api::Model::load(package(), {.threads = 2, .lazy = true});
  ASSERT_TRUE(model);
  std::array<std::future<std::vector<float>>, 4> together;
  for (int number = 0; number < 4; ++number) together[number] = std::async(std::launch::async, answer, *model, number);
  for (int number = 0; number < 4; ++number)
    EXPECT_EQ(together[number].get(), answer(*api::Model::load(package()), number));
}

TEST(CppApi, AListenersExceptionBecomesAnErrorAndLeavesTheChatAsItWas) {
  auto chat = api::Chat::start(*api::Model::load(package()));
  ASSERT_TRUE(chat->add({"system", "Be brief."}));
  const int before = *chat->count_tokens();
  const auto failed =
      chat->send({"user", "a"}, kGreedy, {.on_text = [](std::string_view) { throw std::runtime_error("mine"); }});
  ASSERT_FALSE(failed);
  EXPECT_EQ(failed.error().message, "mine");
  EXPECT_EQ(*chat->count_tokens(), before);

  const auto first = chat->send({"user", "a"}, kGreedy);
  ASSERT_TRUE(chat->reset() && chat->add({"system", "Be brief."}));
  const auto again = chat->send({"user", "a"}, kGreedy);
  EXPECT_EQ(again->logprobs, first->logprobs);
  EXPECT_EQ(again->reused_tokens, std::ssize(first->prompt_ids) - 1);
}

TEST(CppApi, PrintsNothing) {
  ::testing::internal::CaptureStdout();
  ::testing::internal::CaptureStderr();
  std::string note;
  const auto model = api::Model::load(package(), {}, {.on_note = [&](std::string_view message) { note = message; }});
  const bool answers = static_cast<bool>(api::Chat::start(*model)->send({"user", "a"}, kGreedy));
  const bool loads_nothing = !api::Model::load("nowhere");
  EXPECT_EQ(::testing::internal::GetCapturedStdout() + ::testing::internal::GetCapturedStderr(), "");
  EXPECT_TRUE(answers && loads_nothing);
  EXPECT_THAT(note, HasSubstr("using the CPU, since"));
}

}  // namespace
}  // namespace hexlm::test
