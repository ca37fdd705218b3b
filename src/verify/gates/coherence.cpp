#include "verify/gates/coherence.hpp"

#include <cmath>
#include <numbers>

#include "backend/logits.hpp"
#include "cpu/cpu.hpp"
#include "verify/gates/passages.hpp"

namespace hexlm {
namespace {

/// Calls `on_token(token, bits, is_best)` for each of the last `scored` tokens.
template <class OnToken>
void predict(const Graph& graph, Tokens tokens, int scored, ThreadPool& pool, Reporter& reporter,
             const OnToken& on_token) {
  const Tokens wanted(tokens.end() - scored, tokens.end());
  graph.check_token(tokens.back());
  tokens.pop_back();
  play(*make_cpu_model(graph, pool, {.float_activations = true, .pages_out = true}), {{tokens, scored}}, reporter,
       [&](int row, std::span<const float> logits) {
         const Token next = wanted[row];
         on_token(next, (log_normalizer(logits) - logits[next]) / std::numbers::ln2, best_token(logits) == next);
       });
}

/// Any working model learns to go on with tokens that come a second time, whatever they stand for.
double share_copied(const Graph& graph, const TextCodec& codec, ThreadPool& pool, Reporter& reporter) {
  const int count = std::min(24, (graph.max_context - 1) / 2);
  Tokens tokens = codec.encode_plain("");
  std::erase_if(tokens, [&](Token token) { return token != codec.bos() || token >= graph.output_width(); });
  for (int i = 0; i < 2 * count; ++i) {
    constexpr int kStride = 7919;  // a prime, for ids all over the commoner half of the vocabulary
    tokens.push_back(graph.output_width() / 16 + i % count * kStride % std::max(1, graph.output_width() / 4));
  }
  double copied = 0;
  predict(graph, tokens, count / 2, pool, reporter, [&](Token, double, bool is_best) { copied += is_best ? 1 : 0; });
  return copied / std::max(1, count / 2);
}

Graph with_rope_base(Graph graph, double base) {
  for (RopeSpec& rope : graph.ropes) {
    for (int pair = 0; pair < rope.pairs(); ++pair)
      rope.frequencies[pair] = static_cast<float>(std::pow(base, -static_cast<double>(pair) / rope.pairs()));
  }
  return graph;
}

/// In bits for a byte. Working models need about 1 at first, and random ones over 3.
struct Reading {
  double first = 0;
  double again = 0;  // next to nothing, if the model can look that far back

  static constexpr double kMostFirst = 2.0;
  static constexpr double kMostAgain = 0.25;

  double both() const { return first + again; }
  bool is_sound() const { return first <= kMostFirst && again <= kMostAgain; }
};

Reading read_twice(const Graph& graph, const Tokens& once, const TextCodec& codec, ThreadPool& pool,
                   Reporter& reporter) {
  Tokens twice = once;
  twice.insert(twice.end(), once.begin() + 1, once.end());
  Reading bits;
  size_t row = 0;
  size_t bytes = 1;
  predict(graph, twice, static_cast<int>(twice.size()) - 1, pool, reporter, [&](Token token, double cost, bool) {
    const bool is_first = ++row < once.size();
    (is_first ? bits.first : bits.again) += cost;
    bytes += is_first ? codec.tokenizer().bytes_of(token).size() : 0;
  });
  return {bits.first / static_cast<double>(bytes), bits.again / static_cast<double>(bytes)};
}

}  // namespace

std::optional<Fault> find_incoherence(const Graph& graph, const TextCodec& codec, bool explains, ThreadPool& pool,
                                      Reporter& reporter) {
  constexpr double kWorkingShare = 0.5;
  constexpr double kClearlyBetter = 0.7;
  const Script passages = reference_script(codec, std::max(2, graph.max_context / 2));
  const Tokens& prose = passages[0].tokens;
  const Tokens& chat = passages[1].tokens;
  const Reading bits = read_twice(graph, prose, codec, pool, reporter);
  if (bits.is_sound()) return std::nullopt;
  Fault fault{.kind = FaultKind::FloatModel,
              .evidence = fmt::format("before any quantization, the model needs {:.2f} bits for a byte of plain "
                                      "English, and {:.2f} when the text comes again, where a working one needs under "
                                      "{} and {}. ",
                                      bits.first, bits.again, Reading::kMostFirst, Reading::kMostAgain)};
  if (bits.first > Reading::kMostFirst && !explains) return fault;

  Reading best = bits;
  double best_base = 0;
  for (const double base : {1e4, 1e5, 5e5, 1e6}) {
    const Reading other = read_twice(with_rope_base(graph, base), prose, codec, pool, reporter);
    if (other.both() < best.both()) std::tie(best, best_base) = std::pair(other, base);
  }
  if (best.first <= Reading::kMostFirst && best.both() <= kClearlyBetter * bits.both()) {
    fault.evidence +=
        fmt::format("With a RoPE base of {:.0f} it needs {:.2f} and {:.2f}, so the likely cause is a wrong rope_theta",
                    best_base, best.first, best.again);
    fault.remedy = "take rope_theta and rope_scaling from the config.json that these weights were trained with.";
  } else if (bits.first <= Reading::kMostFirst || read_twice(graph, chat, codec, pool, reporter).is_sound()) {
    return std::nullopt;  // it is only poor at looking back, or at text outside a chat
  } else if (const double share = share_copied(graph, codec, pool, reporter); share >= kWorkingShare) {
    fault.evidence += fmt::format(
        "Yet it copies {:.0f}% of a repeated row of ids, so the weights work, and the likely cause is the tokenizer of "
        "another model: it has {} tokens, and the embedding table {}",
        100 * share, codec.tokenizer().size(), graph.output_width());
    fault.remedy =
        "use the tokenizer.json that came with these weights. If the model knows no English, add "
        "--allow-incoherent.";
  } else {
    fault.evidence +=
        "No usual RoPE base helps, and it cannot copy a repeated row of ids, whatever the tokenizer. So the likely "
        "cause is tensors that are scrambled, untrained, or not those that config.json describes";
    fault.remedy = "download or export the weights again. For a test model, add --allow-incoherent.";
  }
  return fault;
}

}  // namespace hexlm
