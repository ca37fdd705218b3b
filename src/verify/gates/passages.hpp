#pragma once

#include "engine/vision.hpp"
#include "graph/graph.hpp"
#include "npu/program.hpp"
#include "package/proof/recording.hpp"
#include "package/proof/records.hpp"
#include "text/codec.hpp"

// Built-in text on which builds are judged. Calibration never sees it.
namespace hexlm {

/// The built-in texts: prose, code and Chinese.
std::vector<std::string_view> plain_passages();

/// Prose, a conversation, code and Chinese, with logits wanted for every row.
Script reference_script(const TextCodec& codec, int max_context);

/// The same text in one sequence of `length` rows, by turns in chunks of changing length and row by row.
/// The last launch of each schedule that fits is on as full a cache as it can take.
Script context_script(const TextCodec& codec, const Program& program, int length);

/// A few rows, then a whole chunk behind them, then a single row: graphs run on what others left in the cache.
/// Then a chunk for each other schedule, on a cache that is filled by repeating those rows.
Script probe_script(const TextCodec& codec, const Program& program);

/// What a model read when the outputs of its ops were recorded. A tower needs its settings.
Window passage_of(const Reference& reference, const ImageSettings* images = nullptr);

/// For towers what the built-in text is for text models.
Image test_picture();

/// A question about that picture.
Feed picture_feed(const Graph& text, const TextCodec& codec, const Vision& vision, Reporter& reporter);

struct SamplePrompt {
  std::string text;
  Tokens tokens;
};

/// Questions if the model has a chat template, and else beginnings.
std::vector<SamplePrompt> sample_prompts(const TextCodec& codec);

}  // namespace hexlm
