#pragma once

#include "base/thread_pool.hpp"
#include "engine/vision.hpp"
#include "package/draft.hpp"
#include "quant/pipeline.hpp"
#include "toolchain/source.hpp"

namespace hexlm {

struct QuantizeOptions {
  std::string recipe = "w4a16";
  std::optional<Method> method;  // by default GPTQ, unless some weights came quantized
  fs::path calibration;          // text or JSONL; by default the model writes its own
  fs::path pictures;             // a folder; by default hexlm paints its own
  bool allow_incoherent = false;
};

struct QuantizedTower {
  Graph graph;
  ImageSettings images;
  std::optional<Reference> reference;
};

/// The tower and the pool must outlive it.
Vision vision_on_cpu(const QuantizedTower& tower, ThreadPool& pool);

/// All that `compile` needs of a package, whether that is on disk yet or not.
struct Quantized {
  Graph graph;
  TextCodec codec;
  std::optional<Reference> reference;
  Provenance provenance;
  std::optional<QuantizedTower> tower;
};

/// Throws FaultFound if the float model is incoherent.
/// Writes a package's files into the draft, and leaves committing it to the caller.
Quantized quantize(Source& source, const QuantizeOptions& options, Draft& draft, ThreadPool& pool, Reporter& reporter);

/// The graph as `quantize` has it after that pass. Nothing is checked, and no package is written.
Graph graph_after(Pass pass, Part part, Source& source, const QuantizeOptions& options, ThreadPool& pool,
                  Reporter& reporter);

}  // namespace hexlm
