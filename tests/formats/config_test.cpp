#include "formats/fixtures.hpp"

namespace hexlm::test {
namespace {

Config config_of(std::string_view text) { return Config::parse(text, "config.json"); }

}  // namespace

TEST(Config, ReadsEachType) {
  const Config config = config_of(R"({"n": 3, "whole": 4096.0, "big": 9007199254740993, "eps": 1e-5, "on": true,
                                      "name": "x", "ids": [1, 2], "factors": [1, 2.5], "kinds": ["a"]})");
  EXPECT_EQ(config.get<int>("whole"), 4096);
  EXPECT_EQ(config.get<int64_t>("big"), 9007199254740993);
  EXPECT_EQ(config.get<float>("n"), 3.0F);
  EXPECT_EQ(config.get<double>("eps"), 1e-5);
  EXPECT_TRUE(config.get<bool>("on"));
  EXPECT_EQ(config.get<std::string>("name"), "x");
  EXPECT_EQ(config.get<std::vector<int>>("ids"), (std::vector{1, 2}));
  EXPECT_EQ(config.get<std::vector<int>>("n"), std::vector{3});
  EXPECT_EQ(config.get<std::vector<float>>("factors"), (std::vector{1.0F, 2.5F}));
  EXPECT_EQ(config.get<std::vector<std::string>>("kinds"), std::vector<std::string>{"a"});
}

TEST(Config, NullCountsAsAbsent) {
  const Config config = config_of(R"({"window": null})");
  EXPECT_FALSE(config.has("window"));
  EXPECT_TRUE(config.is_null("window"));
  EXPECT_FALSE(config.is_null("other"));
  EXPECT_EQ(config.get("window", 7), 7);
  EXPECT_REFUSED(config.get<int>("window"), "config.json: window is null");
}

TEST(Config, ErrorsNameTheFileAndTheKey) {
  const Config config = config_of(R"({"s": "64", "half": 1.5, "huge": 1e300, "rope": {"factors": [1, "x"]}})");
  EXPECT_REFUSED(config.get<int>("absent"), "config.json: absent is missing");
  EXPECT_REFUSED(config.get("s", 1), "config.json: s is \"64\", but must be a whole number");
  EXPECT_REFUSED(config.get<int>("half"), "half is 1.5");
  EXPECT_REFUSED(config.get<bool>("half"), "true or false");
  EXPECT_REFUSED(config.get<int64_t>("huge"), "out of range");
  EXPECT_REFUSED(config.get<float>("huge"), "out of range");
  EXPECT_REFUSED(config.child("s"), "must be an object");
  EXPECT_REFUSED(config.child("rope").get<std::vector<float>>("factors"), "config.json: rope.factors[1]");
  EXPECT_REFUSED(config_of("[]"), "config.json", "JSON object");
}

TEST(Config, TextSettingsLieOverTheTopLevel) {
  const Config text = config_of(R"({"a": 1, "b": 2, "c": 3, "text_config": {"b": 20, "c": null}})").text();
  EXPECT_EQ(text.get<int>("a"), 1);
  EXPECT_EQ(text.get<int>("b"), 20);
  EXPECT_TRUE(text.is_null("c"));
  EXPECT_EQ(text.where("a"), "config.json: a");
  EXPECT_EQ(text.where("b"), "config.json: text_config.b");
  EXPECT_EQ(text.where("absent"), "config.json: text_config.absent");
  EXPECT_EQ(config_of(R"({"a": 1, "text_config": null})").text().get<int>("a"), 1);
}

TEST(Config, ReadsTheSameWithAByteOrderMarkAndCrlf) {
  const TempDir dir;
  write_file(dir / "config.json", "\xEF\xBB\xBF{\r\n\"b\": 2,\r\n\"a\": 1\r\n}\r\n");
  const Config config = Config::load(dir / "config.json");
  EXPECT_EQ(config.keys(), (std::vector<std::string>{"a", "b"}));
  EXPECT_EQ(config.get<int>("b"), 2);
}

TEST(Config, DifferencesAreThoseOfTheModel) {
  const Config ours = Config::parse(
      R"({"size": 64, "theta": 1e4, "window": null, "rope": {"factor": 2}, "dtype": "float32", "extra": 1})", "a");
  const Config theirs = Config::parse(
      R"({"text_config": {"size": 32, "theta": 10000, "window": 8, "rope": {"factor": 4}}, "dtype": "float16"})", "b");
  EXPECT_EQ(config_differences(ours, theirs),
            (std::vector<std::string>{"rope.factor is 2 in a but 4 in b", "size is 64 in a but 32 in b",
                                      "window is null in a but 8 in b"}));
}

}  // namespace hexlm::test
