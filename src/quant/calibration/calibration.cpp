#include "quant/calibration/calibration.hpp"

#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "base/error.hpp"
#include "base/functional.hpp"
#include "base/json.hpp"
#include "base/steps.hpp"
#include "cpu/cpu.hpp"
#include "engine/sampler.hpp"
#include "formats/records.hpp"
#include "quant/recipe.hpp"
#include "quant/rounding/rounding.hpp"

namespace hexlm {
namespace {

// Ranges from less text than this would clip on nearly anything else.
constexpr size_t kLeastTokens = 64;

// Characters for each token that is wanted, with room to spare: the rest of a large file is not tokenized.
constexpr size_t kBytesPerToken = 8;

size_t character_start(std::string_view text, size_t offset) {
  while (offset < text.size() && (text[offset] & 0xC0) == 0x80) ++offset;
  return std::min(offset, text.size());
}

Window cut_to(std::span<const Token> tokens, int rows) {
  return Window::of_text(tokens.first(std::min<size_t>(rows, tokens.size())));
}

std::vector<Window> windows_of_text(std::string_view text, const TextCodec& codec, CalibrationSize size) {
  constexpr size_t kLeastStride = 3;  // in bytes for each token; shorter strides would repeat the text
  const size_t stride = std::max(text.size() / size.windows, kLeastStride * size.rows);
  std::vector<Window> windows;
  for (size_t offset = 0; offset < text.size() && std::ssize(windows) < size.windows; offset += stride) {
    const size_t word = text.find(' ', offset);
    const size_t first = offset == 0 ? 0 : character_start(text, word < offset + 32 ? word : offset);
    const size_t end = character_start(text, first + kBytesPerToken * size.rows);
    windows.push_back(cut_to(codec.encode_plain(text.substr(first, end - first)), size.rows));
  }
  return windows;
}

Tokens encode_record(const std::string& record, const std::string& place, const TextCodec& codec, Reporter& reporter) {
  const Json json = parse_json(record, place);
  if (json.contains("text") && json["text"].is_string() && !json.contains("messages")) {
    return codec.encode_plain(json["text"].get<std::string>());
  }
  return codec.encode_chat(
      parse_messages(record, place),
      {.add_generation_prompt = false, .tools_json = parse_tools(record, place), .now = kFixedDate}, reporter);
}

/// Short records share a window, as they did in training, and long ones fill several. They are read in long strides, so
/// that all parts of a large file count.
std::vector<Window> windows_of_records(const std::vector<std::string>& records, const TextCodec& codec,
                                       CalibrationSize size, Reporter& reporter) {
  constexpr int kChoice = 4;  // times the windows that are wanted, so that one long record does not take them all
  size_t stride = records.size() * 5 / 8;
  while (std::gcd(stride, records.size()) != 1) ++stride;
  std::vector<Window> windows;
  Tokens tokens;
  for (size_t i = 0; i < records.size() && std::ssize(windows) < kChoice * size.windows; ++i) {
    const size_t index = i * stride % records.size();
    const Tokens more = encode_record(records[index], fmt::format("record {}", index + 1), codec, reporter);
    tokens.insert(tokens.end(), more.begin(), more.end());
    if (std::ssize(tokens) < size.rows && i + 1 < records.size()) continue;
    for (size_t first = 0; first == 0 || first + size.rows / 2 <= tokens.size(); first += size.rows)
      windows.push_back(cut_to(std::span(tokens).subspan(first), size.rows));
    tokens.clear();
  }
  return spread(windows, size.windows);
}

/// With thinking or without, whichever is shorter: long instructions on how to think would fill every window alike.
Tokens encode_question(std::string_view text, const TextCodec& codec) {
  const std::vector<Message> messages = {{"user", std::string(text)}};
  const Tokens usual = codec.encode_chat(messages, {.now = kFixedDate});
  const Tokens direct = codec.encode_chat(messages, {.thinking = false, .now = kFixedDate});
  return direct.size() < usual.size() ? direct : usual;
}

Tokens encode_opening(const Opening& opening, const TextCodec& codec, bool as_chat = true) {
  Tokens tokens = as_chat && opening.is_question && codec.has_template() ? encode_question(opening.text, codec)
                                                                         : codec.encode_plain(opening.text);
  if (tokens.empty()) throw Error("the tokenizer gives no tokens for \"{}\"", opening.text);
  return tokens;
}

/// Writes one window: an opening, the model's own tokens up to a stop token, the next opening, and so on.
class Author {
 public:
  Author(const TextCodec& codec, int index)
      : codec_(codec), next_opening_(index), sampler_({.temperature = 1, .top_k = 200, .top_p = 1, .seed = index}) {
    begin_text();
  }

  const Tokens& tokens() const { return tokens_; }

  /// The token for `row`, given the logits of the row before it.
  Token next(int row, std::span<const float> logits) {
    if (row == std::ssize(tokens_)) {
      tokens_.push_back(sampler_.pick(logits, tokens_));
      if (std::ranges::count(codec_.stop_tokens(), tokens_.back()) > 0) begin_text();
    }
    return tokens_[row];
  }

 private:
  void begin_text() {
    constexpr int kStride = 7;  // so that neighbouring windows go on with different openings
    const Tokens start = encode_opening(calibration_openings()[next_opening_ % calibration_openings().size()], codec_);
    next_opening_ += kStride;
    tokens_.insert(tokens_.end(), start.begin(), start.end());
  }

  const TextCodec& codec_;
  size_t next_opening_;
  Sampler sampler_;
  Tokens tokens_;
};

/// Writing needs all layers at once. A large model bears plain 4-bit rounding well enough, which halves time and
/// memory.
Graph roughly_quantized(Graph graph, ThreadPool& pool, Reporter& reporter) {
  round_to_nearest(graph, Recipe::named(is_large(graph) ? "w4a16" : "w8a16").formats(graph), pool, reporter);
  return graph;
}

/// The tokens of `count` windows, end to end.
Tokens write_side_by_side(const Graph& graph, const TextCodec& codec, int first, int count, int rows, ThreadPool& pool,
                          Progress& progress) {
  std::vector<Author> authors;
  Tokens first_tokens(count);
  for (int i = 0; i < count; ++i) first_tokens[i] = authors.emplace_back(codec, first + i).tokens().front();
  int row = 0;
  run_in_lockstep(graph, pool, first_tokens, rows - 1, [&](const Matrix& logits, Tokens& tokens) {
    ++row;
    pool.for_each(logits.rows, [&](int i, int /*thread*/) { tokens[i] = authors[i].next(row, logits.row(i)); });
    progress.advance(logits.rows);
  });
  Tokens all;
  for (const Author& author : authors) all.insert(all.end(), author.tokens().begin(), author.tokens().begin() + rows);
  return all;
}

}  // namespace

bool is_large(const Graph& graph) {
  int64_t parameters = 0;
  for (const Weight& weight : graph.weights) parameters += int64_t{weight.rows} * weight.columns;
  return parameters > 1'000'000'000;
}

int effective_rows(std::span<const Window> windows) {
  constexpr int kMostRepeats = 8;   // on average; prose of calibration's length has about 5
  constexpr int kAlikePatches = 4;  // neighbours say much the same
  std::set<Token> distinct;
  int rows = 0;
  int embedded = 0;
  for (const Window& window : windows) {
    distinct.insert(window.tokens.begin(), window.tokens.end());
    rows += window.rows();
    embedded += window.inputs.empty() ? 0 : window.rows();
  }
  return std::min(rows, kMostRepeats * static_cast<int>(distinct.size()) + embedded / kAlikePatches);
}

std::vector<Window> spread(const std::vector<Window>& windows, size_t count) {
  if (windows.size() <= count) return windows;
  std::vector<Window> some;
  for (size_t i = 0; i < count; ++i) some.push_back(windows[i * windows.size() / count]);
  return some;
}

std::vector<Window> parse_calibration(const std::string& text, const fs::path& path, const TextCodec& codec,
                                      CalibrationSize size, Reporter& reporter) {
  if (text.find('\0') != std::string::npos)
    throw Error("{} has zero bytes, so it is no text", path.string()).with_hint("save it as UTF-8.");
  const std::vector<std::string> records = split_records(text, path);
  std::vector<Window> windows = within(path.string(), [&] {
    return records.empty() ? windows_of_text(text, codec, size) : windows_of_records(records, codec, size, reporter);
  });
  std::erase_if(windows, [](const Window& window) { return window.tokens.empty(); });
  size_t tokens = 0;
  for (const Window& window : windows) tokens += window.tokens.size();
  if (tokens < kLeastTokens) {
    throw Error("{} gives {} tokens, but calibration needs at least {}", path.string(), tokens, kLeastTokens)
        .with_hint("leave out --calibration, and the model writes its own text.");
  }
  const int worth = effective_rows(windows);
  if (worth < size.windows * size.rows / 8) {
    reporter.note(fmt::format("{} is short or repeats itself: it is worth {} tokens, where {} could be used",
                              path.filename().string(), worth, size.windows * size.rows));
  }
  return spread(windows, (worth * windows.size() + tokens - 1) / tokens);  // repeats would outweigh all other text
}

std::vector<Window> sample_calibration(const Graph& graph, const TextCodec& codec, CalibrationSize size,
                                       const Journal& journal, ThreadPool& pool, Reporter& reporter) {
  constexpr int kSideBySide = 24;  // enough to be bound by arithmetic; more would only grow the KV cache
  const std::string entry = "text";
  Tokens text = journal.has(entry) ? values_of<Token>(journal.read(entry).at(entry)) : Tokens();
  if (int done = static_cast<int>(text.size()) / size.rows; done < size.windows) {
    Steps steps(reporter, {1, static_cast<double>(size.windows)});
    const Graph author = roughly_quantized(graph, pool, steps);
    steps.next();
    Progress progress(steps, "writing calibration text", int64_t{size.windows} * (size.rows - 1), ProgressUnit::Steps,
                      int64_t{done} * (size.rows - 1));
    for (; done < size.windows; done += kSideBySide) {
      const Tokens more = write_side_by_side(author, codec, done, std::min(kSideBySide, size.windows - done), size.rows,
                                             pool, progress);
      text.insert(text.end(), more.begin(), more.end());
      journal.write(entry, {{entry, Tensor::copy_of(DType::I32, {std::ssize(text)}, text)}});
    }
  }
  std::vector<Window> windows;
  for (size_t first = 0; first < text.size(); first += size.rows)
    windows.push_back(Window::of_text(std::span(text).subspan(first, size.rows)));
  return windows;
}

std::vector<Window> joined_openings(const TextCodec& codec, CalibrationSize size) {
  const std::span openings = calibration_openings();
  std::vector<Window> windows;
  for (int index = 0; index < size.windows; ++index) {
    // Their number is a prime, so each stride gives another order. The texts grow from window to window.
    const size_t stride = 1 + index % (openings.size() - 1);
    std::string text;
    for (size_t i = 0; i < ceil_div<size_t>(openings.size() * (index + 1), size.windows); ++i)
      text += fmt::format("{}\n", openings[(index + i * stride) % openings.size()].text);
    windows.push_back(cut_to(codec.encode_plain(text), size.rows));
  }
  return windows;
}

void end_in_pooled_token(std::vector<Window>& windows, const TextCodec& codec) {
  const Tokens added = codec.tokenizer().encode("");
  if (added.empty() || codec.tokenizer().encode("a").back() != added.back()) return;
  for (Window& window : windows) window.tokens.back() = added.back();
}

std::vector<Window> opening_windows(const TextCodec& codec, int rows, bool as_chats) {
  return map_to_vector(calibration_openings(),
                       [&](const Opening& opening) { return cut_to(encode_opening(opening, codec, as_chats), rows); });
}

}  // namespace hexlm
