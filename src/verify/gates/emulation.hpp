#pragma once

#include "image/settings.hpp"
#include "text/codec.hpp"
#include "verify/gates/samples.hpp"
#include "verify/report/report.hpp"

namespace hexlm {

/// All that is checked before Qualcomm's compiler is needed, but for the weights.
struct Emulation {
  const Graph& graph;
  const std::optional<Reference>& reference;
  const Recipe& recipe;  // for remedies
  const Lowered& lowered;
  ThreadPool& pool;
  Reporter& reporter;

  /// Fills in the report's answers, ops and divergences, and throws FaultFound if any is beyond its limit. Returns real
  /// inputs for the graphs that were launched. The `pictures` come before a text that fills `length` rows.
  Samples run_text(const TextCodec& codec, const Script& pictures, int length, Report& report) const;

  /// The same with cosines in place of divergences.
  Samples run_tower(const ImageSettings& images, const Script& tiles, Report& report) const;
  Samples run_embedder(const TextCodec& codec, int length, Report& report) const;
};

/// Greedy, to the sample prompts, as far as the model's context holds them.
std::vector<Reference::Answer> answer_samples(const Model& model, const TextCodec& codec, Reporter& reporter);

}  // namespace hexlm
