#include "verify/gates/passages.hpp"

#include <map>
#include <set>

#include "engine/prompt.hpp"
#include "image/image.hpp"

namespace hexlm {
namespace {

constexpr int kPassageRows = 128;

constexpr std::string_view kProse =
    "A river begins as rain that falls on high ground. Some of the water sinks into the soil, and some of it runs "
    "downhill in small streams that join one another on the way to the sea. Over thousands of years the moving water "
    "wears away the rock and carries sand and mud to the lowlands, where it leaves them behind in wide, flat plains. "
    "People have always settled on these plains, because the soil is good for farming and the river gives them water "
    "to drink, fish to eat and an easy way to travel. Many of the oldest cities in the world stand beside a river, and "
    "most of them have had to learn how to live with floods.";

constexpr std::string_view kQuestion = "How do I keep bread fresh for longer?";
constexpr std::string_view kAnswer =
    "Keep it at room temperature in a paper bag or a bread box, with the cut side down. The refrigerator makes bread "
    "go "
    "stale faster, so avoid it. If you will not finish the loaf within three days, slice it and put it in the freezer. "
    "You can then toast the slices one at a time, straight from frozen.";

constexpr std::string_view kCode = R"(def count_words(lines: list[str]) -> dict[str, int]:
    """Return how often each word occurs."""
    counts = {}
    for line in lines:
        for word in line.lower().split():
            counts[word] = counts.get(word, 0) + 1
    return counts


if __name__ == "__main__":
    with open("notes.txt") as file:
        print(count_words(file.readlines()))
)";

constexpr std::string_view kChinese =
    "春天来了，天气一天比一天暖和。早上，很多人到公园里跑步、打太极拳，孩子们在草地上放风筝。"
    "河边的柳树长出了新的叶子，农民也开始在田里忙碌起来。";

Tokens at_most(Tokens tokens, int rows) {
  tokens.resize(std::min<size_t>(tokens.size(), rows));
  return tokens;
}

Tokens conversation(const TextCodec& codec) {
  if (!codec.has_template()) return codec.tokenizer().encode(std::string(kQuestion) + "\n" + std::string(kAnswer));
  const std::vector<Message> messages = {{"user", std::string(kQuestion)}, {"assistant", std::string(kAnswer)}};
  return codec.encode_chat(messages, {.add_generation_prompt = false, .thinking = false, .now = kFixedDate});
}

}  // namespace

std::vector<std::string_view> plain_passages() { return {kQuestion, kAnswer, kProse, kCode, kChinese}; }

Script reference_script(const TextCodec& codec, int max_context) {
  Script script;
  for (const Tokens& passage :
       {codec.encode_plain(kProse), conversation(codec), codec.encode_plain(kCode), codec.encode_plain(kChinese)}) {
    const Tokens tokens = at_most(passage, std::min(kPassageRows, max_context));
    script.push_back({tokens, static_cast<int>(tokens.size()), /*past=*/0});
  }
  return script;
}

Script context_script(const TextCodec& codec, const Program& program, int length) {
  constexpr int kRounds = 3;
  constexpr int kWantedRows = 16;
  constexpr int kDecodeRows = 4;
  Tokens text;
  for (const Feed& feed : reference_script(codec, kPassageRows))
    text.insert(text.end(), feed.tokens.begin(), feed.tokens.end());
  Script script;
  int fed = 0;
  const auto feed = [&](int first, int end) {
    if (end <= first) return;
    Feed& next = script.emplace_back(Feed{.output_rows = std::min(end - first, kWantedRows), .past = first});
    for (fed = first; fed < end; ++fed) next.tokens.push_back(text[fed % text.size()]);
  };
  std::multimap<int, int> rows_by_past;
  for (const Schedule& schedule : program.schedules) {
    if (schedule.length() <= length) rows_by_past.emplace(schedule.past, schedule.rows);
  }
  for (const auto& [past, rows] : rows_by_past) {
    for (int round = 1, start = fed; round <= kRounds; ++round) {
      const int end = start + (past - start) * round * round / (kRounds * kRounds);
      feed(fed, end - kDecodeRows);
      while (fed < end) feed(fed, fed + 1);
    }
    feed(past, past + rows);
  }
  return script;
}

Script probe_script(const TextCodec& codec, const Program& program) {
  constexpr int kSingleRows = 4;
  constexpr int kFewRows = 5;
  const Tokens text = codec.encode_plain(kProse);
  const Schedule& prefill = program.schedule_for(0, program.context, program.length_for(1));
  const int singles = std::clamp(prefill.past - 1, 1, kSingleRows);
  // Without a draft graph they would take a launch of the prefill graph, the slowest to simulate.
  const int few = std::min({kFewRows, program.heads.back().rows, prefill.past - 1 - singles});
  Script script;
  std::set<const Schedule*> reached;
  size_t next = 0;
  const auto feed = [&](int past, int rows, int output_rows) {
    Feed& added = script.emplace_back(Feed{{}, output_rows, past});
    while (std::ssize(added.tokens) < rows) added.tokens.push_back(text[next++ % text.size()]);
    if (rows > 0) reached.insert(&program.schedule_for(past, rows, program.context));
  };
  for (int row = 0; row < singles; ++row) feed(row, 1, 1);
  if (few > 1) feed(singles, few, few);
  const int before = singles + (few > 1 ? few : 0);
  feed(before, prefill.rows, 1);
  feed(before + prefill.rows, 1, 1);
  std::multimap<int, const Schedule*> by_past;
  for (const Schedule& schedule : program.schedules) by_past.emplace(schedule.past, &schedule);
  int length = prefill.length();
  for (const auto& [past, schedule] : by_past) {
    if (reached.contains(schedule)) continue;
    // A longer decode graph runs on its emptiest cache too, since on a full one its mask hides nothing.
    if (schedule->length() > length) {
      const Schedule* decode = &program.schedule_for(length, 1, program.context);
      feed(length, 1, 0);
      reached.erase(decode);
      length = schedule->length();
    }
    feed(past, schedule->rows, 0);
  }
  return script;
}

Window passage_of(const Reference& reference, const ImageSettings* images) {
  constexpr size_t kRows = 64;
  constexpr Extent2D kTileTokens = {6, 5};
  if (reference.picture.has_value() != (images != nullptr))
    throw Error("the record of the float model is of its other part");
  if (images != nullptr) return stretched_window(*reference.picture, *images, kTileTokens);
  const std::span tokens(reference.logits.script.front().tokens);
  return Window::of_text(tokens.first(std::min(kRows, tokens.size())));
}

Image test_picture() {
  constexpr int kUnseenPhoto = 1000;
  return paint_picture(kUnseenPhoto, {256, 192});
}

Feed picture_feed(const Graph& text, const TextCodec& codec, const Vision& vision, Reporter& reporter) {
  constexpr int kWantedRows = 8;
  const int side = vision.settings().tile / vision.settings().token_side();
  const Prompt prompt = question_about(vision.prepare(test_picture(), side > 0 ? side * side : 30, reporter),
                                       "What is in this picture?", codec);
  return feed_of(prompt.window(text, reporter), std::min<int>(kWantedRows, prompt.tokens.size()));
}

std::vector<SamplePrompt> sample_prompts(const TextCodec& codec) {
  std::vector<SamplePrompt> prompts;
  if (!codec.has_template()) {
    for (const char* text : {"The capital of Japan is", "The sky is blue because"})
      prompts.push_back({text, codec.tokenizer().encode(text)});
    return prompts;
  }
  for (const char* text : {"What is the capital of Japan?", "Why is the sky blue?"})
    prompts.push_back(
        {text, codec.encode_chat(std::vector<Message>{{"user", text}}, {.thinking = false, .now = kFixedDate})});
  return prompts;
}

}  // namespace hexlm
