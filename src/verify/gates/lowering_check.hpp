#pragma once

#include "base/thread_pool.hpp"
#include "compiler/lower.hpp"
#include "npu/device.hpp"
#include "verify/gates/op_errors.hpp"

// The second link of the chain: the quantized graph against the emulator.
namespace hexlm {

/// An emulator that computes each op again by the model's own definition, from the inputs that the emulator had for it.
/// It works out positions, masks, the KV cache and routing for itself, so the host's steps are checked too, and so is
/// whatever one launch hands to the next. It throws FaultFound at the first op that differs.
///
/// It checks the chunks at a sequence's start, and those that fill their graph's cache. It serves one sequence at a
/// time, and the arguments must outlive it.
std::shared_ptr<Device> make_checked_emulator(const Graph& graph, const Lowered& lowered, OpLedger& ledger,
                                              ThreadPool& pool);

}  // namespace hexlm
