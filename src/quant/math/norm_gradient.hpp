#pragma once

#include <cmath>
#include <numeric>
#include <span>

namespace hexlm {

struct NormShape {
  size_t width;
  std::span<const float> gain;  // may be empty
  float epsilon;
  bool centres;
};

/// Turns the gradient of one group's output into that of its input `x`.
inline void through_norm(const NormShape& norm, const float* x, float* gradient) {
  const size_t n = norm.width;
  for (size_t i = 0; i < norm.gain.size(); ++i) gradient[i] *= norm.gain[i];
  const float mean = norm.centres ? std::accumulate(x, x + n, 0.0F) / n : 0;
  const float mean_gradient = norm.centres ? std::accumulate(gradient, gradient + n, 0.0F) / n : 0;
  float variance = norm.epsilon;
  float along = 0;
  for (size_t i = 0; i < n; ++i) {
    variance += (x[i] - mean) * (x[i] - mean) / n;
    along += gradient[i] * (x[i] - mean) / n;
  }
  const float share = along / variance;
  const float scale = 1 / std::sqrt(variance);
  for (size_t i = 0; i < n; ++i) gradient[i] = (gradient[i] - mean_gradient - (x[i] - mean) * share) * scale;
}

}  // namespace hexlm
