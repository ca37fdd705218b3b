#pragma once

#include "graph/ops/op.hpp"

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

/// Projects each patch's pixels, and adds what was learned for its place, if anything was.
struct EmbedPatches {
  static constexpr std::string_view kName = "embed_patches";
  static constexpr Traits kTraits = {.row_by_row = true};
  WeightId weight = kNoWeight;
  WeightId bias = kNoWeight;    // optional
  WeightId places = kNoWeight;  // optional: a row for each patch of a square tile
  int side = 0;                 // of that tile, in patches
  HEXLM_FIELDS(weight, bias, places, side)

  std::vector<WeightId> weights() const { return {weight, bias, places}; }

  int width(ShapeRule& rule) const {
    rule.operands<0>();
    rule.takes = {{kPatches, rule.weight(weight).columns}};
    const int channels = rule.weight(weight).rows;
    if (bias != kNoWeight) rule.expect_vector(bias, channels);
    if (places == kNoWeight) return channels;
    expect_equal(rule.weight(places).columns, channels, "channels for each place");
    expect_equal(rule.weight(places).rows, side * std::abs(int64_t{side}), "places");
    expect_equal(rule.graph.max_context, rule.weight(places).rows, "patches in a tile");
    return channels;
  }

  Matrix define(const Plain& in) const {
    Matrix out = in.project(in.window.inputs.at(kPatches), weight, bias);
    std::vector<float> place(out.columns);
    for (int row = 0; places != kNoWeight && row < out.rows; ++row) {
      in.graph.weights[places].read_row(place_of(in.window.positions[row]), place);
      for (int i = 0; i < out.columns; ++i) out.row(row)[i] += place[i];
    }
    return out;
  }

  /// The row of `places` for a patch.
  int place_of(const Position& position) const {
    const auto [window, y, x] = position;
    if (std::min(x, y) >= 0 && std::max(x, y) < side) return y * side + x;
    throw Error("the patch at row {} and column {} lies outside a tile of {} by {}", y, x, side, side);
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
