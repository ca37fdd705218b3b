#include "graph/nonlinearity.hpp"

#include <array>
#include <cmath>
#include <numbers>

namespace hexlm {

std::string_view name_of(Nonlinearity nonlinearity) {
  return std::array{"silu", "gelu", "gelu_tanh", "quick_gelu"}.at(static_cast<size_t>(nonlinearity));
}

float apply(Nonlinearity nonlinearity, float x) {
  using std::numbers::pi;
  using std::numbers::sqrt2;
  if (nonlinearity == Nonlinearity::Silu) return x / (1 + std::exp(-double{x}));
  if (nonlinearity == Nonlinearity::QuickGelu) return x / (1 + std::exp(-double{kQuickGeluSlope} * x));
  if (nonlinearity == Nonlinearity::Gelu) return x * (1 + std::erf(x / sqrt2)) / 2;
  return x * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x))) / 2;
}

}  // namespace hexlm
