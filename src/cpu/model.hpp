#pragma once

#include "cpu/cpu.hpp"
#include "cpu/machine.hpp"

namespace hexlm::cpu {

/// `make_cpu_model`, on kernels of the caller's choice.
std::unique_ptr<Model> make_model(Graph graph, const Machine& machine, const CpuOptions& options);

}  // namespace hexlm::cpu
