#pragma once

#include <cstddef>
#include <cstdint>

#include "base/error.hpp"

// A template comes with a downloaded model, so none may hang the program or overflow its stack.
namespace hexlm::jinja {

/// The longest templates in use have under 20 KB.
inline constexpr size_t kMaxTemplateBytes = 1'000'000;

/// Of blocks and brackets in a template, and of lists and mappings in a value.
inline constexpr int kMaxNesting = 80;

/// Of operators within operators and, while rendering, of macros within macros too.
inline constexpr int kMaxDepth = 300;

inline constexpr size_t kMaxItems = 1'000'000;
inline constexpr size_t kMaxNameBytes = 200;

/// A message takes about a hundred.
inline constexpr uint64_t kMaxSteps = 10'000'000;

/// Counts the work of one rendering. A step is a node of the template, an item of a list, or a few bytes.
class Budget {
 public:
  explicit Budget(uint64_t limit = kMaxSteps) : limit_(limit) {}

  void spend(uint64_t steps) {
    spent_ += steps;
    if (spent_ > limit_) throw Error("rendering takes more than the limit of {} steps", limit_);
  }

  void spend_copying(uint64_t bytes) { spend(bytes / 64); }
  void spend_scanning(uint64_t bytes) { spend(bytes / 16); }

 private:
  uint64_t limit_;
  uint64_t spent_ = 0;
};

inline void check_item_count(uint64_t count) {
  if (count > kMaxItems) throw Error("a list grows past the limit of {} items", kMaxItems);
}

/// One level of a recursion, until the end of the scope.
class Descent {
 public:
  Descent(int& depth, int limit) : depth_(depth) {
    if (depth_ == limit) throw Error("the template nests deeper than the limit of {} levels", limit);
    ++depth_;
  }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --depth_; }

 private:
  int& depth_;
};

}  // namespace hexlm::jinja
