#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/progress.hpp"

namespace hexlm::test {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct TempDir : TemporaryFolder {
  fs::path operator/(const fs::path& name) const { return path() / name; }
};

/// Keeps the notes, and cancels at the given check.
class TestReporter final : public Reporter {
 public:
  void note(std::string_view message) override { notes.emplace_back(message); }
  bool cancelled() const override { return checks_left-- <= 0; }

  std::vector<std::string> notes;
  mutable int checks_left = INT32_MAX;
};

/// Sets an environment variable, or with nullopt unsets it, until the end of the scope.
class ScopedEnvironment {
 public:
  ScopedEnvironment(std::string name, const std::optional<std::string>& value);
  ScopedEnvironment(const ScopedEnvironment&) = delete;
  ScopedEnvironment& operator=(const ScopedEnvironment&) = delete;
  ~ScopedEnvironment();

 private:
  std::string name_;
  std::optional<std::string> before_;
};

/// The message and the hint of the Error that `action` throws. Fails the test if it throws none.
std::string error_of(const std::function<void()>& action);

/// A file or folder in tests/data.
fs::path data_path(const fs::path& name);

/// Normally distributed, and the same for the same seed.
std::vector<float> random_floats(size_t count, uint32_t seed, float deviation = 1);

}  // namespace hexlm::test
