#include "verify/gates/probe_noise.hpp"

#include <cmath>
#include <random>

#include "base/steps.hpp"
#include "npu/emulator.hpp"
#include "verify/gates/op_errors.hpp"

namespace hexlm {
namespace {

// A trial may happen to round no key and no value the other way, so each limit has a share that is not measured.
// docs/design/verification.md gives how near sound devices come to the limits, and how far faults pass them.
constexpr int kTrials = 3;
constexpr double kMargin = 2;
constexpr double kLeastLimit = 0.02;
constexpr double kLeastRowLimit = 0.03;
constexpr double kLeastTileLimit = 0.1;

class ShakenEmulator final : public Device {
 public:
  ShakenEmulator(const Graph& graph, const Lowered& lowered, uint32_t seed, ThreadPool& pool)
      : graph_(graph), lowered_(lowered), random_(seed + 1), pool_(pool) {}

  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override {
    const StaticGraph& launched = find_graph(lowered_.graphs, graph);
    emulate_launch(launched, graph_.weights, ports, pool_, reporter, [&](const StaticNode& node, Matrix& steps) {
      if (node.op != HtpOp::RmsNorm && node.op != HtpOp::LayerNorm) return;
      const Encoding& encoding = launched.tensors[node.output].encoding;
      for (int row = 0; row < steps.rows; ++row) {
        const std::vector<float> units = units_of(steps.row(row), encoding);
        for (int i = 0; i < steps.columns; ++i) steps.row(row)[i] += (static_cast<float>(random_() % 3) - 1) * units[i];
      }
    });
  }

 private:
  const Graph& graph_;
  const Lowered& lowered_;
  std::minstd_rand random_;
  ThreadPool& pool_;
};

/// One sketch's noise is too much a matter of chance, so it is pooled with that of the layers around it.
class NoiseMap {
 public:
  void add(const Sighting& sighting, const Deviation& deviation) {
    constexpr int kLayersAround = 4;
    for (int layer = sighting.layer - kLayersAround; layer <= sighting.layer + kLayersAround; ++layer) {
      Deviation& most = most_[{sighting.chunk, layer}];
      most = {std::max(most.direction, deviation.direction), std::max(most.size, deviation.size)};
    }
  }

  Deviation at(const Sighting& sighting) const { return most_.at({sighting.chunk, sighting.layer}); }

 private:
  std::map<std::pair<int, int>, Deviation> most_;
};

/// Behind a router, rounding may send a row to another expert. No trial tells how far that can move it.
bool is_behind_router(const Graph& graph, int layer) {
  for (int earlier = 0; earlier < std::min(layer, graph.layers()); ++earlier) {
    if (experts_in(graph, earlier)) return true;
  }
  return false;
}

std::vector<float> limits_of_readings(const Graph& graph, std::span<const Observation> trials, Probes::Kind kind) {
  NoiseMap noise;
  for (const Observation& trial : trials) {
    for (size_t i = 0; i < trial.deviations[kind].size(); ++i)
      noise.add(trial.sightings[kind][i], trial.deviations[kind][i]);
  }
  const ProbeLimits fixed = ProbeLimits::of(graph);
  const double behind_router = std::array<double, Probes::kKinds>{fixed.drift, fixed.cache_drift, INFINITY}[kind];
  std::vector<float> limits;
  for (const Sighting& sighting : trials.front().sightings[kind]) {
    const Deviation most = noise.at(sighting);
    Deviation limit = {kLeastLimit + kMargin * most.direction, kLeastLimit + kMargin * most.size};
    if (is_behind_router(graph, sighting.layer + (kind == Probes::Streams ? 1 : 0)))
      limit = {std::max(limit.direction, behind_router), INFINITY};
    limits.insert(limits.end(), {static_cast<float>(limit.direction), static_cast<float>(limit.size)});
  }
  return limits;
}

std::vector<float> limits_of_known_rows(const Graph& graph, std::span<const Observation> trials) {
  const KnownRows& first = *trials.front().known_rows;
  std::vector<float> limits;
  for (const KnownRows::Output& output : first.outputs()) {
    const std::vector<float> sizes = first.sizes(output);
    std::vector<float> most(sizes.size());
    for (const Observation& trial : trials) {
      std::ranges::transform(most, trial.known_rows->errors(output), most.begin(),
                             [](float a, float b) { return std::max(a, b); });
    }
    const int tiles = output.tiles();
    const double typical = length_of(std::span(most).first(tiles)) / std::sqrt(tiles);
    // What the rounding of the output itself takes of a row's length; nearly all of a quiet one's.
    const double coarseness = 1 - sizes.back();
    for (int tile = 0; tile <= tiles; ++tile) {
      const double limit = tile < tiles ? kMargin * (most[tile] + typical) + kLeastTileLimit * sizes[tile] +
                                              coarseness / std::sqrt(tiles)
                                        : kMargin * most[tile] + kLeastRowLimit * sizes[tile] + coarseness;
      limits.push_back(is_behind_router(graph, output.layer) ? INFINITY : static_cast<float>(limit));
    }
  }
  return limits;
}

}  // namespace

std::shared_ptr<Device> make_shaken_emulator(const Graph& graph, const Lowered& lowered, uint32_t seed,
                                             ThreadPool& pool) {
  return std::make_shared<ShakenEmulator>(graph, lowered, seed, pool);
}

Agreement set_limits_by_noise(Probes& probes, const Graph& graph, const Lowered& lowered, ThreadPool& pool,
                              Reporter& reporter) {
  std::vector<Observation> trials;
  Progress progress(reporter, "measuring the probes' noise", kTrials);
  WithoutProgress quiet(reporter);
  for (int trial = 0; trial < kTrials; ++trial, progress.advance())
    trials.push_back(observe(probes, graph, lowered.program, make_shaken_emulator(graph, lowered, trial, pool), quiet));

  for (const Probes::Kind kind : {Probes::Streams, Probes::Cached, Probes::Added})
    probes.readings[kind].limits = limits_of_readings(graph, trials, kind);
  probes.known_limits = limits_of_known_rows(graph, trials);
  return trials.front().logits;
}

void check_end_to_end(const Agreement& with_emulator, const Graph& graph, const Report& report) {
  const bool embeds = graph.is_embedder();
  const double most_kl = std::max(report.max_kl, ProbeLimits::of(graph).kl);
  if (embeds ? with_emulator.cosine >= report.min_cosine : with_emulator.kl <= most_kl) return;
  const std::string distance = embeds
                                   ? fmt::format("a cosine of {:.4f} with the emulator's, below the limit of {}",
                                                 with_emulator.cosine, report.min_cosine)
                                   : fmt::format("a KL divergence of {:.4f} from the emulator's, above the limit of {}",
                                                 with_emulator.kl, most_kl);
  throw FaultFound({.kind = FaultKind::CoarseRange,
                    .evidence = fmt::format("the simulator's answers to the probes have {}. Each op is within its own "
                                            "limit, so the model amplifies how the NPU rounds",
                                            distance),
                    .remedy = "try --recipe w8a16, or run the model on the CPU: `hexlm quantize` writes its package."});
}

}  // namespace hexlm
