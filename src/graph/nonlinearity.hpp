#pragma once

#include <string_view>

namespace hexlm {

enum class Nonlinearity { Silu, Gelu, GeluTanh, QuickGelu, Identity, Sigmoid };
inline constexpr float kQuickGeluSlope = 1.702F;  // of the sigmoid that it multiplies x by

std::string_view name_of(Nonlinearity nonlinearity);
float apply(Nonlinearity nonlinearity, float x);

}  // namespace hexlm
