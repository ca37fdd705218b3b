#pragma once

#include "toolchain/open.hpp"
#include "verify/gates/task.hpp"

// The float model that a quantized one is compared with.
namespace hexlm {

/// What the package was quantized from. Throws if that is a folder on another machine.
SourceOptions origin_of(const Package& package);

/// Unrounded and on the CPU. A package stays as it is.
std::unique_ptr<Model> open_float_model(Source& source, ThreadPool& pool, Reporter& reporter,
                                        Component component = Component::Text);

/// A folder's weights may have been trained on since, so the package's record of their answers decides.
void require_source_of(const Package& package, const Model& model, Reporter& reporter, const std::string& adapter = "");

/// Reads the task, and has the float model answer it: `reference`, or else the one that `tested` is or was made from.
Task prepare_task(const TaskOptions& options, Source& tested, const SourceOptions& reference, int context,
                  ThreadPool& pool, Reporter& reporter);

}  // namespace hexlm
