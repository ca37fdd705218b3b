#include "support/support.hpp"

#include <cstdlib>
#include <random>

#include "base/strings.hpp"

namespace hexlm::test {
namespace {

void assign_environment(const std::string& name, const std::optional<std::string>& value) {
  if (value) {
    ::setenv(name.c_str(), value->c_str(), 1);
  } else {
    ::unsetenv(name.c_str());
  }
}

}  // namespace

ScopedEnvironment::ScopedEnvironment(std::string name, const std::optional<std::string>& value)
    : name_(std::move(name)), before_(environment(name_.c_str())) {
  assign_environment(name_, value);
}

ScopedEnvironment::~ScopedEnvironment() { assign_environment(name_, before_); }

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return std::string(error.what()) + "\n" + error.hint();
  }
  ADD_FAILURE() << "expected an error";
  return "";
}

fs::path data_path(const fs::path& name) { return fs::path(HEXLM_SOURCE_DIR) / "tests/data" / name; }

std::vector<float> random_floats(size_t count, uint32_t seed, float deviation) {
  std::mt19937 generator(seed);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(generator);
  return values;
}

}  // namespace hexlm::test
