#include "graph/nonlinearity.hpp"

#include <array>
#include <cmath>
#include <numbers>

namespace hexlm {

std::string_view name_of(Nonlinearity nonlinearity) {
  return std::array{"silu", "gelu", "gelu_tanh", "quick_gelu", "identity", "sigmoid"}.at(
      static_cast<size_t>(nonlinearity));
}

float apply(Nonlinearity nonlinearity, float x) {
  switch (nonlinearity) {
    case Nonlinearity::Silu: return x / (1 + std::exp(-double{x}));
    case Nonlinearity::QuickGelu: return x / (1 + std::exp(-double{kQuickGeluSlope} * x));
    case Nonlinearity::Gelu: return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    case Nonlinearity::Identity: return x;
    case Nonlinearity::Sigmoid: return 1 / (1 + std::exp(-double{x}));
    case Nonlinearity::GeluTanh: break;
  }
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

}  // namespace hexlm
