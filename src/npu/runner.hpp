#pragma once

#include "backend/backend.hpp"
#include "base/thread_pool.hpp"
#include "npu/device.hpp"
#include "npu/program.hpp"

namespace hexlm {

/// By kind of graph, such as "decode1024": its "launches", and what the device measured in them.
using NpuProfile = std::map<std::string, Measurements, std::less<>>;

/// A model that interprets the program, and leaves its launches to the device, one at a time.
/// Of the graph's weights it needs only those of the host's nodes. It computes those on the pool, if there is one.
/// The profile and the pool must outlive it.
std::unique_ptr<Model> make_program_model(std::string_view backend, Graph graph, Program program,
                                          std::shared_ptr<Device> device, NpuProfile* profile = nullptr,
                                          ThreadPool* pool = nullptr);

/// Passes each of the program's launches on to the device of its binary.
std::shared_ptr<Device> join_devices(const Program& program, const std::vector<std::shared_ptr<Device>>& binaries);

}  // namespace hexlm
