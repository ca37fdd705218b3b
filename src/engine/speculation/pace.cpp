#include "engine/speculation/pace.hpp"

#include <algorithm>

namespace hexlm {
namespace {

constexpr double kKept = 0.98;      // at each pass, so that the last fifty count most
constexpr double kPriorWeight = 4;  // what is assumed counts as so many observations

/// Something else had the device for a while, if a time is more than this many times the usual one.
constexpr double kOutlier = 2;

double with_prior(double sum, double count, double assumed) {
  return (sum + kPriorWeight * assumed) / (count + kPriorWeight);
}

size_t band_of(double confidence, size_t bands) {
  return std::min(static_cast<size_t>(confidence * static_cast<double>(bands)), bands - 1);
}

}  // namespace

double Pace::chance(double confidence) const {
  const Tally& band = bands_.at(band_of(confidence, bands_.size()));
  return with_prior(band.right, band.all, confidence);
}

bool Pace::is_worth_guessing(double chance_so_far) const {
  constexpr double kAssumedChance = 0.7;
  if (passes_.count == 0) return chance_so_far == 1;  // one guess shows what things cost
  return chance_so_far * with_prior(guesses_.right, guesses_.all, kAssumedChance) >
         tokens_in(step_trust_ * step_seconds_ + row_seconds());
}

bool Pace::is_worth_checking(double chance_so_far) const { return chance_so_far > tokens_in(row_seconds()); }

void Pace::record_guess(double confidence, bool was_right) {
  for (Tally* tally : {&bands_.at(band_of(confidence, bands_.size())), &guesses_}) {
    tally->right += was_right ? 1 : 0;
    tally->all += 1;
  }
}

void Pace::record_step(double seconds) {
  const double usual = step_seconds_ > 0 ? step_seconds_ : seconds;
  const double share = seconds * kOutlier < usual ? 1 : 0.1;  // then the earlier time was the outlier
  step_seconds_ = usual + share * (std::min(seconds, kOutlier * usual) - usual);
  step_trust_ = 1;
}

void Pace::record_pass(int guesses, double seconds, double guessing_seconds) {
  if (passes_.count > 0) {
    const double usual =
        (passes_.seconds + row_seconds() * (guesses * passes_.count - passes_.guesses)) / passes_.count;
    seconds = std::min(seconds, kOutlier * std::max(usual, passes_.seconds / passes_.count));
  }
  const auto add = [](double& sum, double value) { sum = kKept * sum + value; };
  add(passes_.count, 1);
  add(passes_.guesses, guesses);
  add(passes_.squared_guesses, guesses * guesses);
  add(passes_.seconds, seconds);
  add(passes_.guesses_times_seconds, guesses * seconds);
  add(passes_.guessing_seconds, guessing_seconds);
  const auto fade = [](Tally& tally) { tally = {kKept * tally.right, kKept * tally.all}; };
  std::ranges::for_each(bands_, fade);
  fade(guesses_);
  if (guessing_seconds == 0) step_trust_ *= kKept;
}

// The slope of a line through the passes.
double Pace::row_seconds() const {
  constexpr double kAssumedShare = 0.1;  // of a pass
  if (passes_.count == 0) return 0;
  const double mean_guesses = passes_.guesses / passes_.count;
  const double slope = with_prior(passes_.guesses_times_seconds - mean_guesses * passes_.seconds,
                                  passes_.squared_guesses - mean_guesses * passes_.guesses,
                                  kAssumedShare * passes_.seconds / passes_.count);
  return std::max(slope, 0.0);
}

double Pace::tokens_in(double seconds) const {
  const double spent = passes_.seconds + passes_.guessing_seconds;
  return spent > 0 ? seconds * (passes_.count + guesses_.right) / spent : 0;
}

}  // namespace hexlm
