#pragma once

#include <functional>

#include "backend/backend.hpp"
#include "base/files.hpp"

namespace hexlm {

/// One call of Sequence::forward.
struct Feed {
  bool restarts = false;  // on an empty sequence, or else behind the feed before
  Tokens tokens;
  int logit_rows = 1;
  int rewinds = 0;  // rows to forget first
};

using Script = std::vector<Feed>;

/// Calls `on_row(index, logits)` for each wanted row, which it counts through the whole script.
/// What lies beyond the model's context is left out.
void play(const Model& model, const Script& script, Reporter& reporter,
          const std::function<void(int, std::span<const float>)>& on_row);

struct Agreement {
  int rows = 0;
  double kl = 0;              // the mean
  double worst_phase_kl = 0;  // the higher of the means over rows fed alone, as in decode, and over the others
  double top1 = 0;            // how often both pick the same token
};

/// What a model answered to a script: for each row, its likeliest tokens. Small enough to ship in a package.
struct Recording {
  static constexpr int kKept = 64;

  Script script;
  int kept = 0;  // for each row; kKept unless the vocabulary is smaller
  Tokens tokens;
  std::vector<float> logprobs;

  static Recording make(const Model& model, Script script, Reporter& reporter);
  static Recording read(const fs::path& path);
  void write(const fs::path& path) const;

  /// Plays the script again. The KL divergence counts all tokens that were not kept as one, so it errs on the low side.
  Agreement compare(const Model& model, Reporter& reporter) const;
};

}  // namespace hexlm
