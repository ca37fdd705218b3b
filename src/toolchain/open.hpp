#pragma once

#include "engine/load.hpp"
#include "engine/vision.hpp"
#include "toolchain/source.hpp"

namespace hexlm {

/// What becomes of a checkpoint's weights when it is run directly.
enum class WeightsChoice { Float, W8, W4 };

struct OpenOptions {
  std::optional<WeightsChoice> weights;  // by default W8; a package has its own
  LoadOptions load;
};

/// The context of the build that `--backend npu` would load, which is known long before that is ready.
std::optional<int> compiled_context(const Source& source, const LoadOptions& options);

/// Any kind of MODEL, on any backend that it can run on. The pool must outlive the model.
std::unique_ptr<Model> open_model(Source& source, const OpenOptions& options, ThreadPool& pool, Reporter& reporter,
                                  Part part = Part::Text);

/// Throws unless the model has a tower. That is opened for the first image, and the source must last until then.
std::unique_ptr<Vision> open_vision(Source& source, const OpenOptions& options, const Model& text, ThreadPool& pool);

}  // namespace hexlm
