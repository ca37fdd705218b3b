#pragma once

#include "base/thread_pool.hpp"
#include "engine/vision.hpp"
#include "package/writer.hpp"
#include "quant/passes/passes.hpp"
#include "toolchain/source.hpp"

namespace hexlm {

/// The time that a vision tower and a draft model take, roughly, beside the text model's.
inline constexpr double kTowerOverText = 0.4;
inline constexpr double kDraftOverText = 0.2;

struct QuantizeOptions {
  std::optional<std::string> recipe;      // by default w4a16; for an embedder w8a16
  std::optional<Method> method;           // by default GPTQ, unless some weights came quantized
  fs::path calibration;                   // text or JSONL, which is mixed with what the model writes itself
  std::optional<int> calibration_tokens;  // of both; by default as many as the method gains from
  fs::path pictures;                      // a folder; by default hexlm paints its own
  bool allow_incoherent = false;
  std::string draft_model;            // any kind of MODEL, for the package to carry; or kNoDraftModel
  std::vector<std::string> adapters;  // to switch between: see AdapterSet

  /// An embedder never decodes, which is where 4 bits gain most.
  Recipe recipe_for(const Graph& text) const {
    return Recipe::named(recipe.value_or(text.is_embedder() ? "w8a16" : "w4a16"));
  }
  bool names_draft() const { return !draft_model.empty() && draft_model != kNoDraftModel; }
  /// Takes a file as the text, and a folder as the pictures.
  void calibrate_on(const std::vector<std::string>& paths);
  /// Whether anything is set that a package has settled already.
  bool changes_weights() const {
    return recipe || method || calibration_tokens || !calibration.empty() || !pictures.empty();
  }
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
  Recipe recipe;
  std::optional<QuantizedTower> tower;
  std::string fingerprint;  // of all that it was quantized from; empty if it was read from a package
};

/// May give the result of an earlier quantization with this fingerprint, having put its files into the writer.
using EarlierResult = std::function<std::optional<Quantized>(const std::string& fingerprint)>;

/// Throws FaultFound if the float model is incoherent.
/// Writes a package's files into the writer, and leaves committing it to the caller.
Quantized quantize(Source& source, const QuantizeOptions& options, PackageWriter& writer, ThreadPool& pool,
                   Reporter& reporter, const EarlierResult& earlier = {});

/// The whole command. Returns "package", "bytes", "kl", "cosine", "adapters" and "kept_at_16_bits".
Json write_package(Source& source, const QuantizeOptions& options, const fs::path& folder, ThreadPool& pool,
                   Reporter& reporter);

/// For a KL divergence that was measured on the CPU.
void note_unmeasured_activations(const Graph& graph, Reporter& reporter);

/// The graph as `quantize` has it after that pass. Nothing is checked, and no package is written.
Graph graph_after(Pass pass, Component component, Source& source, const QuantizeOptions& options, ThreadPool& pool,
                  Reporter& reporter);

}  // namespace hexlm
