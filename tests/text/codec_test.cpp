#include "text/fixtures.hpp"

namespace hexlm::test {

/// A folder that starts with only a tokenizer.json, of 609 tokens.
class CodecFolder : public testing::Test {
 protected:
  CodecFolder() { fs::copy(text_fixture("byte_level") / "tokenizer.json", dir.path()); }

  TextCodec load() const { return TextCodec::load(dir.path()); }
  std::string render() const { return load().render_chat(messages); }

  const TempDir dir;
  const std::vector<Message> messages = {{"user", "Hi"}};
};

TEST_F(CodecFolder, OnlyTheTokenizerIsRequired) {
  EXPECT_FALSE(load().has_template());
  EXPECT_THAT(load().stop_tokens(), ElementsAre());
  EXPECT_EQ(load().bos(), std::nullopt);
  EXPECT_THAT(error_of([&] { render(); }), AllOf(HasSubstr("no default chat template"), HasSubstr("--raw")));
  fs::remove(dir / "tokenizer.json");
  EXPECT_THAT(error_of([&] { load(); }), HasSubstr("has no tokenizer.json"));
}

TEST_F(CodecFolder, StopTokensComeFromEveryFileAndSurviveSaving) {
  write_file(dir / "config.json", R"({"eos_token_id": 1, "bos_token_id": 7, "text_config": {"eos_token_id": [2, 1]}})");
  write_file(dir / "generation_config.json", R"({"eos_token_id": [3], "bos_token_id": -1, "top_k": 20})");
  write_file(dir / "tokenizer_config.json", R"({"eos_token": {"content": "<|end|>"}, "bos_token": null})");
  TextCodec codec = load();
  codec.add_stop_tokens(Tokens{3, 4});
  EXPECT_THAT(codec.stop_tokens(), ElementsAre(1, 2, 3, *codec.tokenizer().find("<|end|>"), 4));
  EXPECT_EQ(codec.bos(), 7);

  EXPECT_THAT(codec.save(dir / "saved"),
              ElementsAre("tokenizer.json", "tokenizer_config.json", "generation_config.json"));
  const TextCodec saved = TextCodec::load(dir / "saved");
  EXPECT_EQ(saved.stop_tokens(), codec.stop_tokens());
  EXPECT_EQ(saved.bos(), 7);
  EXPECT_THAT(read_text(dir / "saved/generation_config.json"), HasSubstr(R"("top_k":20)"));
}

TEST_F(CodecFolder, TheNewestPlaceOfATemplateWins) {
  write_file(dir / "special_tokens_map.json", R"({"bos_token": "<|begin|>"})");
  write_file(dir / "tokenizer_config.json", R"({"chat_template": "{{ bos_token }}config"})");
  EXPECT_EQ(render(), "<|begin|>config");
  write_file(dir / "chat_template.json", R"({"chat_template": "json"})");
  EXPECT_EQ(render(), "json");
  write_file(dir / "chat_template.jinja", "jinja\n");
  EXPECT_EQ(render(), "jinja");
  fs::create_directory(dir / "additional_chat_templates");
  write_file(dir / "additional_chat_templates/tool_use.jinja", "tools");
  EXPECT_EQ(load().render_chat(messages, {.tools_json = "[{}]"}), "tools");
}

TEST_F(CodecFolder, ABrokenTemplateStopsOnlyChat) {
  write_file(dir / "tokenizer_config.json", R"({"chat_template": "{% if %}"})");
  const TextCodec codec = load();
  EXPECT_EQ(codec.tokenizer().decode(codec.tokenizer().encode("Hi")), "Hi");
  EXPECT_THAT(error_of([&] { codec.encode_chat(messages); }),
              HasSubstr("tokenizer_config.json: chat_template: line 1"));
}

TEST_F(CodecFolder, TheConfigMayAddTokens) {
  write_file(dir / "tokenizer_config.json",
             R"({"added_tokens_decoder": {"609": {"content": "<new>", "special": true}}})");
  load().save(dir / "saved");
  for (const TextCodec& codec : {load(), TextCodec::load(dir / "saved")}) {
    EXPECT_THAT(codec.tokenizer().encode("<new>", {.add_special = false}), ElementsAre(609));
    EXPECT_TRUE(codec.tokenizer().is_special(609));
  }
}

TEST_F(CodecFolder, AnotherModelLendsItsTemplateButNotItsIds) {
  write_file(dir / "tokenizer_config.json",
             R"({"added_tokens_decoder": {"5": {"content": "<x>"}}, "chat_template": "t"})");
  EXPECT_THAT(error_of([&] { load(); }), HasSubstr(R"(added_tokens_decoder gives "<x>" the id 5)"));
  const TextCodec codec = TextCodec::load(text_fixture("digits") / "tokenizer.json", dir.path());
  EXPECT_EQ(codec.render_chat(messages), "t");
  EXPECT_EQ(codec.tokenizer().find("<x>"), std::nullopt);
}

TEST_F(CodecFolder, BadSettingsNameTheFileAndTheKey) {
  const auto refusal = [&](const char* name, const char* json) {
    write_file(dir / name, json);
    std::string message = error_of([&] { load(); });
    fs::remove(dir / name);
    return message;
  };
  EXPECT_THAT(refusal("config.json", R"({"eos_token_id": [1, "2"]})"), HasSubstr("config.json: eos_token_id[1]"));
  EXPECT_THAT(refusal("generation_config.json", "[]"), HasSubstr("generation_config.json is [], but"));
  EXPECT_THAT(refusal("tokenizer_config.json", R"({"chat_template": [{"name": "default"}]})"),
              HasSubstr("tokenizer_config.json: chat_template[0].template is missing"));
  EXPECT_THAT(refusal("tokenizer_config.json", R"({"added_tokens_decoder": {"x": {}}})"), HasSubstr("no token id"));
}

}  // namespace hexlm::test
