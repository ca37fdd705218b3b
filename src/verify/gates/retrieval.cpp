#include "verify/gates/retrieval.hpp"

#include "backend/logits.hpp"
#include "cpu/cpu.hpp"
#include "engine/embed.hpp"
#include "quant/math/algebra.hpp"
#include "verify/gates/passages.hpp"

namespace hexlm {
namespace {

/// The two of a pair share no telling word, since even random weights match words.
constexpr std::array<std::array<std::string_view, 2>, 8> kParaphrases = {{
    {"The doctor gave him pills for his fever.", "A physician prescribed medicine to a sick man."},
    {"Heavy rain fell all night.", "A storm brought wet weather until morning."},
    {"She baked a chocolate cake.", "A woman made dessert in her oven."},
    {"Share prices dropped sharply.", "Investors lost money as the stock market crashed."},
    {"The striker scored two goals.", "A football player won his match."},
    {"My laptop will not boot.", "This computer fails to start."},
    {"The puppy chased a stick.", "One young dog ran to fetch."},
    {"Our flight leaves at noon.", "The plane departs around midday."},
}};

/// Both ends stay, since the last token is the one that is pooled.
Tokens encode_within(std::string_view text, const TextCodec& codec, int context) {
  Tokens tokens = encode_for_embedding(text, codec);
  if (std::ssize(tokens) > context) tokens.erase(tokens.begin() + context - 1, tokens.end() - 1);
  return tokens;
}

}  // namespace

Script embedding_script(const TextCodec& codec, int max_context) {
  Script script;
  const auto add = [&](std::string_view text) {
    script.push_back({encode_within(text, codec, max_context), 1, /*past=*/0});
  };
  for (const auto& pair : kParaphrases) add(pair[0]);
  for (const std::string_view passage : plain_passages()) add(passage);
  return script;
}

std::optional<Fault> find_poor_retrieval(const Graph& graph, const TextCodec& codec, ThreadPool& pool,
                                         Reporter& reporter) {
  constexpr int kLeastFound = 5;  // chance finds one
  const std::unique_ptr<Model> model = make_cpu_model(graph, pool, {.float_activations = true});
  const auto embed_side = [&](int side) {
    std::vector<Tokens> texts;
    texts.reserve(kParaphrases.size());
    for (const auto& pair : kParaphrases) texts.push_back(encode_within(pair.at(side), codec, graph.max_context));
    return embed(*model, texts, /*dimensions=*/0, /*context=*/0, reporter);
  };
  const Matrix cosines = product(embed_side(0), embed_side(1), &pool);
  int found = 0;
  for (int row = 0; row < cosines.rows; ++row) found += best_token(cosines.row(row)) == row ? 1 : 0;
  if (found >= kLeastFound) return std::nullopt;
  return Fault{
      .kind = FaultKind::FloatModel,
      .evidence = fmt::format("before any quantization, the embedder matches {} of {} simple sentences with their "
                              "paraphrases, where a working one matches at least {}",
                              found, cosines.rows, kLeastFound),
      .remedy =
          "check that tokenizer.json came with these weights: it must append the token that is pooled. For a "
          "test model, or one that knows no English, add --allow-incoherent."};
}

}  // namespace hexlm
