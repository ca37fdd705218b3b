#pragma once

#include "base/choices.hpp"
#include "engine/engine.hpp"
#include "engine/load/load.hpp"
#include "toolchain/source.hpp"

namespace hexlm {

/// What becomes of a checkpoint's weights when it is run directly.
enum class WeightsChoice { Float, W8, W4 };
inline const Choices<WeightsChoice> kWeightsChoices = {
    "weights", {{"float", WeightsChoice::Float}, {"w8", WeightsChoice::W8}, {"w4", WeightsChoice::W4}}};

struct OpenOptions {
  std::optional<WeightsChoice> weights;  // by default W8; a package has its own
  LoadOptions load;
};

/// Any kind of MODEL, on any backend that it can run on. The pool must outlive the model.
std::unique_ptr<Model> open_model(Source& source, const OpenOptions& options, ThreadPool& pool, Reporter& reporter,
                                  Component component = Component::Text);

/// The same for an Engine.
std::unique_ptr<Supplier> supply_source(SourceOptions source, std::optional<WeightsChoice> weights, Reporter& reporter);

}  // namespace hexlm
