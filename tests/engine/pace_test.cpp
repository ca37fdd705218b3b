#include "engine/speculation/pace.hpp"

#include <random>

#include "engine/speculation/lookup.hpp"
#include "support/support.hpp"

namespace hexlm::test {
namespace {

/// A device and a text, in the time of a pass without guesses.
struct Setting {
  double row = 0;
  double step = 0;
  double success = 0;

  /// Of always making so many guesses.
  double speed(int guesses) const {
    return (1 - std::pow(success, guesses + 1)) / (1 - success) / (1 + guesses * (row + step));
  }

  double best_speed() const {
    double best = 0;
    for (int guesses = 0; guesses <= kMostGuesses; ++guesses) best = std::max(best, speed(guesses));
    return best;
  }
};

/// The draft model is always sure of itself, and every fiftieth pass is held up.
double paced_speed(Pace& pace, const Setting& setting) {
  constexpr double kConfidence = 0.9;
  std::mt19937 random(1);
  double tokens = 0;
  double time = 0;
  for (int pass = 1; pass <= 3000; ++pass) {
    int made = 0;
    int checked = 0;
    for (double chance = 1; made < kMostGuesses && pace.is_worth_guessing(chance); ++checked) {
      ++made;
      pace.record_step(setting.step);
      if (!pace.is_worth_checking(chance *= pace.chance(kConfidence))) break;
    }
    const double seconds = 1 + checked * setting.row;
    pace.record_pass(checked, seconds * (pass % 50 == 0 ? 20 : 1), made * setting.step);
    time += seconds + made * setting.step;
    for (int guess = 0; ++tokens > 0 && guess < made; ++guess) {
      const bool is_right = random() < setting.success * std::mt19937::max();
      pace.record_guess(kConfidence, is_right);
      if (!is_right || guess == checked) break;
    }
  }
  return tokens / time;
}

TEST(Pace, ComesNearTheBestFixedNumberOfGuessesAsTheSettingChanges) {
  Pace pace;
  for (const Setting setting : {Setting{0, 0.1, 0.7}, Setting{0.4, 0.1, 0.7}, Setting{0.1, 0.1, 0.05},
                                Setting{0, 0.02, 0.9}, Setting{0.1, 1.5, 0.8}, Setting{0.1, 0.1, 0.7}}) {
    EXPECT_GT(paced_speed(pace, setting), 0.93 * setting.best_speed())
        << setting.row << " " << setting.step << " " << setting.success;
  }
}

}  // namespace
}  // namespace hexlm::test
