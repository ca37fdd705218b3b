#include "quant/calibration.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "cpu/cpu.hpp"
#include "engine/sampler.hpp"
#include "quant/records.hpp"
#include "quant/seeds.hpp"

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

Window cut_to(const Tokens& tokens, int rows) {
  return Window::of_text(std::span(tokens).first(std::min<size_t>(rows, tokens.size())));
}

std::vector<Window> windows_of_text(std::string_view text, const TextCodec& codec, CalibrationSize size) {
  constexpr size_t kLeastStride = 3;  // in bytes for each token; shorter strides would repeat the text
  const size_t stride = std::max(text.size() / size.windows, kLeastStride * size.rows);
  std::vector<Window> windows;
  for (size_t offset = 0; offset < text.size() && std::ssize(windows) < size.windows; offset += stride) {
    const size_t word = text.find(' ', offset);
    const size_t first = offset == 0 ? 0 : character_start(text, word < offset + 32 ? word : offset);
    const size_t end = character_start(text, first + kBytesPerToken * size.rows);
    windows.push_back(cut_to(codec.tokenizer().encode(text.substr(first, end - first)), size.rows));
  }
  return windows;
}

Tokens encode_record(const std::string& record, const std::string& place, const TextCodec& codec) {
  const Json json = parse_json(record, place);
  if (json.contains("text") && json["text"].is_string() && !json.contains("messages")) {
    return codec.tokenizer().encode(json["text"].get<std::string>());
  }
  return codec.encode_chat(parse_messages(record, place),
                           {.add_generation_prompt = false, .tools_json = parse_tools(record, place)});
}

/// Short records share a window, as they did in training.
std::vector<Window> windows_of_records(const std::vector<std::string>& records, const TextCodec& codec,
                                       CalibrationSize size) {
  std::vector<Window> windows;
  Tokens tokens;
  for (size_t number = 1; number <= records.size() && std::ssize(windows) < size.windows; ++number) {
    const Tokens more = encode_record(records[number - 1], fmt::format("record {}", number), codec);
    tokens.insert(tokens.end(), more.begin(), more.end());
    if (std::ssize(tokens) >= size.rows || number == records.size())
      windows.push_back(cut_to(std::exchange(tokens, {}), size.rows));
  }
  return windows;
}

/// Writes one window: a seed, the model's own tokens up to a stop token, the next seed, and so on.
class Author {
 public:
  Author(const TextCodec& codec, int index)
      : codec_(codec), next_seed_(index), sampler_({.temperature = 1, .top_k = 200, .top_p = 1, .seed = index}) {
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
    constexpr int kStride = 7;  // so that neighbouring windows go on with different seeds
    const Seed& seed = calibration_seeds()[next_seed_ % calibration_seeds().size()];
    next_seed_ += kStride;
    const Tokens opening = seed.is_question && codec_.has_template()
                               ? codec_.encode_chat(std::vector<Message>{{"user", std::string(seed.text)}})
                               : codec_.tokenizer().encode(seed.text);
    if (opening.empty()) throw Error("the tokenizer gives no tokens for \"{}\"", seed.text);
    tokens_.insert(tokens_.end(), opening.begin(), opening.end());
  }

  const TextCodec& codec_;
  size_t next_seed_;
  Sampler sampler_;
  Tokens tokens_;
};

}  // namespace

std::vector<Window> read_calibration(const fs::path& path, const TextCodec& codec, CalibrationSize size) {
  const std::string text = read_text(path);
  std::vector<Window> windows;
  const std::vector<std::string> records = split_records(text, path);
  try {
    windows = records.empty() ? windows_of_text(text, codec, size) : windows_of_records(records, codec, size);
  } catch (const Error& error) {
    throw error.within(path.string());
  }
  std::erase_if(windows, [](const Window& window) { return window.tokens.empty(); });
  size_t tokens = 0;
  for (const Window& window : windows) tokens += window.tokens.size();
  if (tokens < kLeastTokens) {
    throw Error("{} gives {} tokens, but calibration needs at least {}", path.string(), tokens, kLeastTokens)
        .with_hint("leave out --calibration, and the model writes its own text.");
  }
  return windows;
}

std::vector<Window> sample_calibration(const Graph& graph, const TextCodec& codec, CalibrationSize size,
                                       ThreadPool& pool, Reporter& reporter) {
  constexpr int kSideBySide = 16;  // enough to be bound by arithmetic; more would only grow the KV cache
  Progress progress(reporter, "writing calibration text", int64_t{size.windows} * (size.rows - 1));
  std::vector<Window> windows;
  while (std::ssize(windows) < size.windows) {
    std::vector<Author> authors;
    Tokens first_tokens;
    for (int index = static_cast<int>(windows.size()); index < size.windows && authors.size() < kSideBySide; ++index) {
      first_tokens.push_back(authors.emplace_back(codec, index).tokens().front());
    }
    int row = 0;
    run_in_lockstep(graph, pool, first_tokens, size.rows - 1, [&](const Matrix& logits, Tokens& tokens) {
      ++row;
      pool.for_each(logits.rows, [&](int i, int /*thread*/) { tokens[i] = authors[i].next(row, logits.row(i)); });
      progress.advance(logits.rows);
    });
    for (const Author& author : authors) windows.push_back(cut_to(author.tokens(), size.rows));
  }
  return windows;
}

}  // namespace hexlm
