#pragma once

#include "backend/backend.hpp"
#include "npu/device.hpp"
#include "npu/program.hpp"

namespace hexlm {

/// A model that interprets the program, and leaves its launches to the devices, one at a time.
/// Of the graph's weights it needs only the embedding table.
std::unique_ptr<Model> make_program_model(std::string_view backend, Graph graph, Program program, Devices devices);

}  // namespace hexlm
