#include "verify/gates/passages.hpp"

#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "text/fixtures.hpp"

namespace hexlm::test {

/// How many of the built-in passages begin with the BOS, under this template.
int64_t passages_with_bos(const std::string& chat_template) {
  const TempDir dir;
  Json tokenizer = Json::parse(read_text(text_fixture("byte_level") / "tokenizer.json"));
  tokenizer["post_processor"] = nullptr;
  write_file(dir / "tokenizer.json", tokenizer.dump());
  write_file(dir / "tokenizer_config.json", R"({"bos_token": "<|begin|>"})");
  write_file(dir / "chat_template.jinja", chat_template);
  const TextCodec codec = TextCodec::load(dir.path());
  return std::ranges::count_if(reference_script(codec, 512),
                               [&](const Feed& feed) { return feed.tokens.front() == codec.bos(); });
}

TEST(Passages, AllBeginWithABosThatOnlyTheTemplateWrites) {
  EXPECT_EQ(passages_with_bos("{{ bos_token }}{% for m in messages %}{{ m.content }}{% endfor %}"), 4);
  EXPECT_EQ(passages_with_bos("{% for m in messages %}{{ bos_token }}{{ m.content }}{% endfor %}"), 1);
  EXPECT_EQ(passages_with_bos("{% for m in messages %}{{ m.content }}{% endfor %}"), 0);
}

}  // namespace hexlm::test
