#pragma once

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "package/documents.hpp"

// Format version 1, field by field: one list both reads and writes a record. A field that a later release adds needs
// a default, so that earlier packages still open.
namespace hexlm {

/// A tagged union is its alternative's fields, and the alternative's name under "kind".
template <class... Kinds>
void to_json(Json& json, const std::variant<Kinds...>& value) {
  std::visit(
      [&]<class Kind>(const Kind& known) {
        if constexpr (!std::is_empty_v<Kind>) json = known;
        json["kind"] = std::string(Kind::kName);
      },
      value);
}

template <class... Kinds>
void from_json(const Json& json, std::variant<Kinds...>& value) {
  const auto name = json.at("kind").get<std::string>();
  const auto read_as = [&]<class Kind>(Kind known) {
    if (name != Kind::kName) return false;
    if constexpr (!std::is_empty_v<Kind>) json.get_to(known);
    value = std::move(known);
    return true;
  };
  if (!(read_as(Kinds{}) || ...)) throw Error("\"{}\" is not known to this version of hexlm", name);
}

/// An enum is its name. nlohmann's own macro would read an unknown name as the first value.
#define HEXLM_ENUM_BY_NAME(Enum, last)                                                                       \
  inline void to_json(Json& json, Enum value) { json = std::string(name_of(value)); }                        \
  inline void from_json(const Json& json, Enum& value) { /* NOLINT(bugprone-macro-parentheses) */            \
    for (value = {}; name_of(value) != json.get<std::string>(); value = Enum(static_cast<int>(value) + 1)) { \
      if (value == Enum::last) throw Error("{} is not known to this version of hexlm", json.dump());         \
    }                                                                                                        \
  }

HEXLM_ENUM_BY_NAME(WeightFormat, Lpbq32)
HEXLM_ENUM_BY_NAME(Nonlinearity, QuickGelu)
HEXLM_ENUM_BY_NAME(Filter, Lanczos)
HEXLM_ENUM_BY_NAME(Role, Constant)
HEXLM_ENUM_BY_NAME(HtpOp, JoinRows)

inline void to_json(Json& json, const Range& range) { json = range.empty() ? Json() : Json{range.low, range.high}; }
inline void from_json(const Json& json, Range& range) {
  range = json.is_null() ? Range{} : Range{json.at(0), json.at(1)};
}

inline void to_json(Json& json, const Encoding& encoding) { json = {encoding.bits, encoding.scale, encoding.zero}; }
inline void from_json(const Json& json, Encoding& encoding) { encoding = {json.at(0), json.at(1), json.at(2)}; }

#define HEXLM_FIELDS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE

HEXLM_FIELDS(FileRecord, bytes, hash)
HEXLM_FIELDS(Provenance, model, revision, base, config, recipe, method, calibration, incoherent, came_quantized)
HEXLM_FIELDS(Manifest, source, files, in_deliveries)

HEXLM_FIELDS(ImageSettings, token, patch, merge, frames, window, filter, mean, deviation, least_pixels, most_pixels,
             tile, longest_side, splits, before_tile, after_row, after_grid, before_overview, after_image)

HEXLM_FIELDS(Embed, table)
HEXLM_FIELDS(EmbedPatches, weight, bias, places, side)
HEXLM_FIELDS(Linear, weight, bias, activation_bits)
HEXLM_FIELDS(RmsNorm, gain, epsilon, groups)
HEXLM_FIELDS(LayerNorm, gain, bias, epsilon, groups)
HEXLM_FIELDS(Rope, spec, head_dim)
HEXLM_FIELDS(Attention, heads, kv_heads, head_dim, scale, window, causal, keys, values, top_scores)
HEXLM_FIELDS(Gated, nonlinearity)
HEXLM_FIELDS(Activate, nonlinearity)
HEXLM_FIELDS(SelectRows, merged)
HEXLM_FIELDS(Expert, gate, up, down)
HEXLM_FIELDS(Experts, experts, chosen, margin, nonlinearity, inner)
HEXLM_FIELDS(Node, name, op, inputs, layer, range)
HEXLM_FIELDS(RopeSpec, frequencies, magnitude, axes, long_after, long_frequencies, long_magnitude)
HEXLM_FIELDS(Weight, name, rows, columns, format)
HEXLM_FIELDS(Graph, family, max_context, ropes, weights, nodes)

HEXLM_FIELDS(ProgramBuffer, name, rows, columns, encoding)
HEXLM_FIELDS(WriteEmbeddings, to)
HEXLM_FIELDS(WriteRope, spec, cos, sin)
HEXLM_FIELDS(WriteMask, window, to)
HEXLM_FIELDS(WritePatchMask, window, first_row, first_key, to)
HEXLM_FIELDS(Binding, buffer, rows)
HEXLM_FIELDS(Launch, graph, context, inputs, outputs)
HEXLM_FIELDS(MixExperts, node, x, logits, onto, to, experts)
HEXLM_FIELDS(AppendRows, from, to)
HEXLM_FIELDS(TakeRows, from, to)
HEXLM_FIELDS(ReadLogits, from)
HEXLM_FIELDS(Schedule, rows, past, steps)
HEXLM_FIELDS(CacheBuffers, keys, values)
HEXLM_FIELDS(Program, context, binaries, buffers, caches, schedules, heads)
HEXLM_FIELDS(NpuBuild, qnn_version, shared_weights, program)

HEXLM_FIELDS(StaticTensor, name, role, rows, columns, encoding, constant, planes)
HEXLM_FIELDS(Origin, name, value, results)
HEXLM_FIELDS(StaticNode, op, inputs, output, layer, weight, bias, factor, first, origin, as_int8)
HEXLM_FIELDS(StaticGraph, name, context, tensors, nodes, vtcm_megabytes, origins)

}  // namespace hexlm
