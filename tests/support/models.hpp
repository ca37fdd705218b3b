#pragma once

#include "compiler/lower.hpp"
#include "cpu/cpu.hpp"
#include "models/import.hpp"
#include "npu/qnn/library.hpp"
#include "quant/passes/passes.hpp"
#include "quant/recipe.hpp"
#include "quant/rounding/rounding.hpp"
#include "support/plain.hpp"
#include "support/support.hpp"

namespace hexlm::test {

inline ThreadPool& shared_pool() {
  static ThreadPool pool(2);
  return pool;
}

inline Tokens random_tokens(int count, uint32_t seed) {
  Tokens tokens;
  for (const float value : random_floats(count, seed, 1000)) tokens.push_back(static_cast<int>(std::abs(value)) % 300);
  return tokens;
}

inline Matrix noise(int rows, int columns, uint32_t seed) {
  Matrix matrix(rows, columns);
  matrix.values = random_floats(matrix.values.size(), seed);
  return matrix;
}

/// One of the checkpoints in tests/data/models.
inline Graph tiny_model(const std::string& name) { return import_model(open_checkpoint(data_path("models") / name)); }

inline Graph tiny_quantized(const std::string& name, const Recipe& recipe = Recipe::named("w4a16")) {
  Graph graph = tiny_model(name);
  round_to_nearest(graph, recipe.formats(graph), shared_pool(), Reporter::silent());
  calibrate_ranges(graph, {Window::of_text(random_tokens(96, 1)), Window::of_text(random_tokens(24, 2))}, shared_pool(),
                   Reporter::silent());
  return graph;
}

inline Lowered lowered_with(const Graph& graph, const LayoutOptions& options) {
  return lower(graph, make_plan(graph, options));
}

/// Throws if QNN is missing: a test of the NPU path never skips on a host that could run it.
inline fs::path qnn_folder() {
  return qnn::locate(std::getenv("HEXLM_QNN") == nullptr ? fs::path(HEXLM_SOURCE_DIR) / ".deps/qnn" : fs::path());
}

}  // namespace hexlm::test
