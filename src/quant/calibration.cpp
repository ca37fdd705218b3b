#include "quant/calibration.hpp"

#include "base/error.hpp"
#include "engine/generate.hpp"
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

/// Short conversations share a window, as they did in training.
std::vector<Window> windows_of_dialogues(const std::vector<Dialogue>& dialogues, const TextCodec& codec,
                                         CalibrationSize size) {
  std::vector<Window> windows;
  Tokens tokens;
  for (size_t next = 0; next < dialogues.size() && std::ssize(windows) < size.windows;) {
    const Dialogue& dialogue = dialogues[next++];
    const Tokens more =
        codec.encode_chat(dialogue.messages, {.add_generation_prompt = false, .tools_json = dialogue.tools_json});
    tokens.insert(tokens.end(), more.begin(), more.end());
    if (std::ssize(tokens) >= size.rows || next == dialogues.size())
      windows.push_back(cut_to(std::exchange(tokens, {}), size.rows));
  }
  return windows;
}

}  // namespace

std::vector<Dialogue> parse_dialogues(std::string_view text, const std::string& source) {
  std::vector<Dialogue> dialogues;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    const std::string place = fmt::format("{}, line {}", source, number);
    dialogues.push_back({parse_messages(line, place), parse_tools(line, place)});
  }
  return dialogues;
}

std::vector<Window> read_calibration(const fs::path& path, const TextCodec& codec, CalibrationSize size) {
  const std::string text = read_text(path);
  std::vector<Window> windows;
  if (path.extension() == ".jsonl") {
    windows = windows_of_dialogues(parse_dialogues(text, path.string()), codec, size);
  } else {
    try {
      windows = windows_of_text(text, codec, size);
    } catch (const Error& error) {
      throw error.within(path.string());
    }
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

std::vector<Window> sample_calibration(const Model& model, const TextCodec& codec, CalibrationSize size,
                                       Reporter& reporter) {
  Progress progress(reporter, "writing calibration text", size.windows);
  const std::unique_ptr<Sequence> sequence = model.start(size.rows);
  std::vector<Window> windows;
  size_t turn = 0;
  while (std::ssize(windows) < size.windows) {
    Tokens tokens;
    while (std::ssize(tokens) < size.rows) {
      const Seed& seed = calibration_seeds()[turn % calibration_seeds().size()];
      const Tokens opening = seed.is_question && codec.has_template()
                                 ? codec.encode_chat(std::vector<Message>{{"user", std::string(seed.text)}})
                                 : codec.tokenizer().encode(seed.text);
      tokens.insert(tokens.end(), opening.begin(), opening.end());
      const int room = size.rows - static_cast<int>(tokens.size());
      const SamplingOptions sampling{.temperature = 1, .top_k = 200, .top_p = 1, .seed = turn++};
      if (room <= 0) break;
      const Tokens written = generate(*sequence, codec, tokens, {.max_tokens = room, .sampling = sampling}).tokens;
      tokens.insert(tokens.end(), written.begin(), written.end());
      progress.advance(0);
    }
    windows.push_back(cut_to(tokens, size.rows));
    progress.advance();
  }
  return windows;
}

}  // namespace hexlm
