#pragma once

#include "image/settings.hpp"
#include "text/codec.hpp"
#include "verify/gates/samples.hpp"
#include "verify/report/report.hpp"

namespace hexlm {

/// All that is checked before Qualcomm's compiler is needed, but for the weights.
struct Emulation {
  const Graph& graph;
  const TextCodec& codec;
  const std::optional<Reference>& reference;
  const Recipe& recipe;  // for remedies
  const Lowered& lowered;
  int length = 0;  // the longest context that is filled
  ThreadPool& pool;
  Reporter& reporter;
  Script pictures;  // of a vision-language model: they come before the text

  /// Fills in the report's answers, ops and divergences, and throws FaultFound if any is beyond its limit.
  /// Returns real inputs for the graphs that were launched.
  Samples run(Report& report) const;
};

/// The same for a vision tower, with cosines in place of divergences.
struct TowerEmulation {
  const Graph& graph;
  const ImageSettings& images;
  const std::optional<Reference>& reference;
  const Recipe& recipe;
  const Lowered& lowered;
  const Script& script;
  ThreadPool& pool;
  Reporter& reporter;

  Samples run(Report& report) const;
};

/// Greedy, to the sample prompts, as far as the model's context holds them.
std::vector<Reference::Answer> answer_samples(const Model& model, const TextCodec& codec, Reporter& reporter);

}  // namespace hexlm
