#pragma once

#include <array>
#include <span>

namespace hexlm {

/// Says how many guesses are worth their time, from how often they were right and what they cost. It slowly forgets,
/// so it follows the text and the device, and now and then tries again what did not pay.
class Pace {
 public:
  /// That a guess is right if those before it are. `confidence` is the probability that the draft model gives it.
  double chance(double confidence) const;

  /// Whether to make one more guess, behind some that are all right with this chance.
  bool is_worth_guessing(double chance_so_far) const;

  /// Whether to check a guess that has been made, and that is right with this chance, as are all before it.
  bool is_worth_checking(double chance_so_far) const;

  /// Only for a guess behind right ones.
  void record_guess(double confidence, bool was_right);
  /// The draft model's time for one guess.
  void record_step(double seconds);
  /// The model's time for a token and its guesses, and the draft model's time for making those.
  void record_pass(int guesses, double seconds, double guessing_seconds);

 private:
  /// Sums in which older values fade.
  struct Tally {
    double right = 0;
    double all = 0;
  };
  struct Passes {
    double count = 0;
    double guesses = 0;
    double squared_guesses = 0;
    double seconds = 0;
    double guesses_times_seconds = 0;
    double guessing_seconds = 0;
  };

  /// What a pass takes longer for each guess.
  double row_seconds() const;
  /// The tokens that could be had in that time at the pace so far.
  double tokens_in(double seconds) const;

  static constexpr int kConfidenceBands = 8;
  std::array<Tally, kConfidenceBands> bands_;
  Tally guesses_;
  Passes passes_;
  double step_seconds_ = 0;
  double step_trust_ = 1;  // fades while the draft model rests
};

}  // namespace hexlm
