#pragma once

#include <cmath>

#include "graph/ops/elementwise.hpp"

namespace hexlm {

/// Looks up each row's token, unless the caller gives embeddings.
struct Embed {
  static constexpr std::string_view kName = "embed";
  static constexpr Traits kTraits = {.row_by_row = true, .is_light = true};
  WeightId table = kNoWeight;
  HEXLM_FIELDS(table)

  std::vector<WeightId> weights() const { return {table}; }

  int width(ShapeRule& rule) const {
    rule.operands<0>();
    rule.takes = {{kTokens}, {kEmbeddings, rule.weight(table).columns, /*is_optional=*/true}};
    return rule.weight(table).columns;
  }

  Matrix define(const Plain& in) const {
    if (in.window.inputs.contains(kEmbeddings)) return in.window.inputs.at(kEmbeddings);
    Matrix out(in.window.rows(), in.graph.weights[table].columns);
    for (int row = 0; row < out.rows; ++row) in.graph.weights[table].read_row(in.window.tokens[row], out.row(row));
    return out;
  }
};

/// A layer's own embedding. The table has `parts` rows for each token, one after another.
struct LookUp {
  static constexpr std::string_view kName = "look_up";
  static constexpr Traits kTraits = {.row_by_row = true, .is_light = true};
  WeightId table = kNoWeight;
  int part = 0;
  int parts = 1;
  HEXLM_FIELDS(table, part, parts)

  std::vector<WeightId> weights() const { return {table}; }
  int row_of(Token token) const { return token * parts + part; }

  int width(ShapeRule& rule) const {
    rule.operands<0>();
    rule.takes = {{kTokens}};
    if (part < 0 || part >= parts) throw Error("there is no part {} among {}", part, parts);
    return rule.weight(table, /*most_rows=*/std::numeric_limits<int>::max() / 2).columns;
  }

  Matrix define(const Plain& in) const {
    const Weight& weight = in.graph.weights[table];
    Matrix out(in.window.rows(), weight.columns);
    for (int row = 0; row < out.rows; ++row) weight.read_row(row_of(in.window.tokens[row]), out.row(row));
    return out;
  }
};

/// Projects each patch's pixels, and adds what was learned for its place, if anything was.
struct EmbedPatches {
  static constexpr std::string_view kName = "embed_patches";
  static constexpr Traits kTraits = {.row_by_row = true};
  WeightId weight = kNoWeight;
  WeightId bias = kNoWeight;    // optional
  WeightId places = kNoWeight;  // optional: a row for each patch of a square tile
  int side = 0;                 // of that tile, in patches
  bool stretches = false;       // that tile over an image of any size, corner to corner
  HEXLM_FIELDS(weight, bias, places, side, stretches)

  std::vector<WeightId> weights() const { return {weight, bias, places}; }

  int width(ShapeRule& rule) const {
    rule.operands<0>();
    rule.takes = {{kPatches, rule.weight(weight).columns}};
    const int channels = rule.weight(weight).rows;
    if (bias != kNoWeight) rule.expect_vector(bias, channels);
    if (places == kNoWeight) return channels;
    expect_equal(rule.weight(places).columns, channels, "channels for each place");
    expect_equal(rule.weight(places).rows, side * std::abs(int64_t{side}), "places");
    if (!stretches) expect_equal(rule.graph.max_context, rule.weight(places).rows, "patches in a tile");
    return channels;
  }

  Matrix define(const Plain& in) const {
    Matrix out = in.project(in.window.inputs.at(kPatches), weight, bias);
    if (places == kNoWeight) return out;
    const Matrix added = places_for(in.graph, in.window.positions);
    return Add::define({in.graph, {&out, &added}, in.window});
  }

  /// What is added to each patch of a whole image. Between the table's places it is interpolated.
  Matrix places_for(const Declarations& graph, std::span<const Position> positions) const {
    Position last = {0, side - 1, side - 1};
    if (stretches) {
      for (const int axis : {1, 2})
        last[axis] = std::ranges::max(positions, {}, [&](const Position& at) { return at[axis]; })[axis];
    }
    Matrix out(static_cast<int>(positions.size()), graph.weights[places].columns);
    std::vector<float> place(out.columns);
    for (int row = 0; row < out.rows; ++row) {
      const auto [window, y, x] = positions[row];
      if (std::min(x, y) < 0 || y > last[1] || x > last[2])
        throw Error("the patch at row {} and column {} lies outside a tile of {} by {}", y, x, side, side);
      for (const auto& [line, line_share] : neighbours(y, last[1])) {
        for (const auto& [column, share] : neighbours(x, last[2])) {
          if (line_share * share == 0) continue;
          graph.weights[places].read_row(line * side + column, place);
          for (int i = 0; i < out.columns; ++i) out.row(row)[i] += line_share * share * place[i];
        }
      }
    }
    return out;
  }

  /// Along one axis: the two nearest places, and their shares.
  std::array<std::pair<int, float>, 2> neighbours(int index, int last) const {
    const double at = static_cast<double>(index) * (side - 1) / std::max(1, last);
    const auto beyond = static_cast<float>(at - std::floor(at));
    return {{{static_cast<int>(at), 1 - beyond}, {static_cast<int>(at) + 1, beyond}}};
  }
};

/// Rows that the caller gives to a layer. Where it gives none, they are zeros.
struct InputRows {
  static constexpr std::string_view kName = "input_rows";
  static constexpr Traits kTraits = {.row_by_row = true, .is_light = true};
  std::string input;
  int channels = 0;
  HEXLM_FIELDS(input, channels)

  static std::vector<WeightId> weights() { return {}; }

  int width(ShapeRule& rule) const {
    rule.operands<0>();
    if (channels < 1 || channels > kMaxWidth) throw Error("an input cannot have {} channels", channels);
    rule.takes = {{input, channels, /*is_optional=*/true}};
    return channels;
  }

  Matrix define(const Plain& in) const {
    return in.window.inputs.contains(input) ? in.window.inputs.at(input) : Matrix(in.window.rows(), channels);
  }
};

}  // namespace hexlm
