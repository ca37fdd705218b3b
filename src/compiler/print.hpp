#pragma once

#include "compiler/lower.hpp"

namespace hexlm {

/// `format_graph`, with the encoding on the NPU of each calibrated value and of each KV head.
std::string format_with_encodings(const Graph& graph);

/// One line for each node of each static graph, and one for each step of the program.
std::string format_lowered(const Lowered& lowered, const std::vector<Weight>& weights);

}  // namespace hexlm
