#pragma once

#include <functional>

#include <optional>
#include "formats/config.hpp"
#include "graph/ops.hpp"
#include "graph/rope.hpp"

namespace hexlm {

inline constexpr int kMaxLayers = 1024;
inline constexpr int kMaxHeads = 1024;
inline constexpr int kMaxExperts = 256;

/// What all decoders have in common. A family states its own defaults, and `read` lays config.json over them.
struct Settings {
  int vocabulary = 0;
  int hidden = 0;
  int intermediate = 0;
  int layers = 0;
  int heads = 0;
  int kv_heads = 0;  // 0: as many as heads
  int head_dim = 0;  // 0: hidden / heads
  int max_context = 0;
  float epsilon = 0;
  bool tied = false;
  Nonlinearity nonlinearity = Nonlinearity::Silu;
  bool embeds = false;     // it gives embeddings in the place of logits
  int score_channels = 0;  // scores are divided by its root; 0: head_dim

  Settings read(const Config& config) const;
};

/// The integer at `key`, which must be from 1 to `most`.
int read_size(const Config& config, std::string_view key, int fallback, int most = 1 << 22);

double read_positive(const Config& config, std::string_view key, std::optional<double> fallback = {});
Nonlinearity read_nonlinearity(const Config& config, Nonlinearity usual, std::string_view key = "hidden_act");

/// Empty if the config has none.
std::vector<std::string> read_layer_types(const Config& config, int layers);

/// For each layer its sliding window, or 0: by `layer_types`, or else from `max_window_layers` on.
std::vector<int> read_layer_windows(const Config& config, int layers);

/// The same, for a family whose own rules say whether any layer slides, and which if there are no `layer_types`.
std::vector<int> read_layer_windows(const Config& config, int layers, bool slides,
                                    const std::function<bool(int layer)>& may_slide, int usual_window = 4096);

/// Where families differ in reading the same keys.
struct RopeDialect {
  double theta = 10000;
  bool partial = false;                  // obeys partial_rotary_factor
  bool yarn_is_longrope = false;         // "su" and "yarn" were LongRoPE's earlier names
  std::vector<int> sections;             // the pairs of each axis, unless mrope_section says; empty for a single axis
  std::string theta_key = "rope_theta";  // outside the parameters
  double share = 1;                      // of a head that turns, unless partial_rotary_factor says
  bool interleaves = false;              // the axes take turns, pair by pair
};

/// Reads `rope_parameters`, or `rope_theta` with `rope_scaling`. Refuses an unknown type.
RopeSpec read_rope(const Config& config, const Settings& settings, const RopeDialect& dialect = {});

/// The same for those `parameters`, of a family that has several.
RopeSpec read_rope(const Config& config, const Config& parameters, const Settings& settings,
                   const RopeDialect& dialect);

}  // namespace hexlm
