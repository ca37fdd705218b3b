#pragma once

#include "backend/backend.hpp"

namespace hexlm {

/// Runs prompts on `reader`, and generation on `writer`. Each keeps states of its own, and is handed the rows that
/// it lacks when its turn comes.
std::unique_ptr<Model> make_hybrid_model(std::unique_ptr<Model> reader, std::unique_ptr<Model> writer);

}  // namespace hexlm
