#pragma once

#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace hexlm {

/// Which format each matrix gets. Gains and biases stay float.
struct Recipe {
  struct Override {
    std::string pattern;  // a tensor's name, with * and ? as in a shell
    WeightFormat format;
  };

  std::string base = "w4a16";  // the built-in recipe that it starts from
  WeightFormat weights = WeightFormat::Lpbq16;
  std::vector<Override> overrides;  // the last that matches counts
  double budget = 0;                // how much the 4-bit weights may grow, as a share, by turning some into int8

  /// The KL divergence that 8-bit activations on the NPU may add. With 0, all have 16 bits.
  double activation_kl = 0;
  std::vector<std::string> keep_16_bits;  // patterns of weights whose linears never get 8

  WeightFormat vision_weights = WeightFormat::Int8;  // in place of `weights`, in a tower

  /// "w4a16", "w8a16", "w8a8", a JSON object, or the path of a file with one.
  static Recipe named(const std::string& name_or_path);

  /// What `named` takes back: the name of its base, or else the JSON of what differs from that.
  std::string text() const;
  /// "--recipe '...'", for a shell.
  std::string option() const;

  /// For each weight of the graph. Unless overridden, the embedding table, the head and the routers are int8: they are
  /// what 4 bits harm most. A weight that is already quantized keeps its format. A tower's first node stays float.
  ///
  /// With a sensitivity for each weight, the budget goes to those that gain most for their bytes.
  std::vector<WeightFormat> formats(const Graph& graph, std::span<const double> sensitivities = {}) const;

  /// Gives those formats to a graph without data, for a plan.
  void set_formats(Graph& outline) const;

  /// Throws if a pattern matches no matrix of the text model or of its tower, which may be null.
  void check_patterns(const Graph& text, const Graph* tower = nullptr) const;

  bool allows_8_bit_activations(const Weight& weight) const;
};

}  // namespace hexlm
