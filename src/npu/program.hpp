#pragma once

#include <set>
#include <string>
#include <variant>
#include <vector>

#include "graph/graph.hpp"
#include "npu/encoding.hpp"

// What the host does to run a model on the NPU. The emulator and QNN differ only in how they execute a Launch.
namespace hexlm {

using BufferId = int;

/// Memory of one sequence. A graph that has fewer rows uses its first rows.
///
/// A layer's keys, and its values, are one buffer with a plane for each head, so that a launch binds few tensors. A
/// tensor has one scale, though. So the graphs take all planes by `encoding`, and make up for each one's own scale.
struct ProgramBuffer {
  std::string name;
  int rows = 0;  // of each plane
  int columns = 0;
  Encoding encoding;
  std::vector<float> plane_scales;  // empty for a plain matrix
  HEXLM_FIELDS(name, rows, columns, encoding, plane_scales)

  int planes() const { return std::max(1, static_cast<int>(plane_scales.size())); }
  /// Of one plane.
  size_t row_bytes() const { return columns * encoding.bytes(); }
  size_t bytes() const { return row_bytes() * rows * planes(); }

  Encoding encoding_of(int plane) const {
    return plane_scales.empty() ? encoding : Encoding{encoding.bits, plane_scales[plane], encoding.zero};
  }
  /// Each as a plain matrix, with a name of its own.
  std::vector<ProgramBuffer> each_plane() const;
};

/// One of so many equal parts.
template <class T>
std::span<T> plane_in(std::span<T> all, size_t plane, size_t planes) {
  return all.subspan(all.size() / planes * plane, all.size() / planes);
}

/// The buffers of the residual stream before the first layer, of the head's input and output, and of the stream behind
/// each layer.
inline constexpr std::string_view kEmbeddingsName = "embeddings";
inline constexpr std::string_view kWantedRowsName = "wanted_rows";
inline constexpr std::string_view kLogitsName = "logits";
inline std::string stream_name(int layer) { return "stream_" + std::to_string(layer); }

/// The buffer of one of the graph's outputs.
inline std::string output_name(size_t index) {
  return index == 0 ? std::string(kLogitsName) : "output_" + std::to_string(index);
}
/// The buffer of what the node `sum` adds to the stream.
inline std::string added_name(ValueId sum) { return "added_" + std::to_string(sum); }

/// The buffer of the input of the node `linear`, where that is an output.
inline std::string inner_name(int layer, ValueId linear) {
  return "inner_" + std::to_string(layer) + "_" + std::to_string(linear);
}

/// Computes a node that has no operands, such as the embedding.
struct WriteValue {
  static constexpr std::string_view kName = "embed";
  BufferId to = 0;
  ValueId node = 0;
  HEXLM_FIELDS(to, node)
};

/// Puts the rows of a ring in their order, with zeros for those before the sequence's start.
struct WriteLastRows {
  static constexpr std::string_view kName = "last_rows";
  BufferId from = 0;
  BufferId to = 0;
  HEXLM_FIELDS(from, to)
};

/// For one head: [cos, cos, 1...] and [-sin, sin, 0...], which multiply x and x with its halves swapped.
struct WriteRope {
  static constexpr std::string_view kName = "rope";
  int spec = 0;
  BufferId cos = 0;
  BufferId sin = 0;
  HEXLM_FIELDS(spec, cos, sin)
};

/// Over the places of a KV cache's ring and then the chunk's: 0 where a row may look, and the lowest value where it may
/// not.
struct WriteMask {
  static constexpr std::string_view kName = "mask";
  int window = 0;
  BufferId to = 0;
  HEXLM_FIELDS(window, to)
};

/// For a tower: 0 where a row may look, and the lowest value where it may not. The buffer has the keys from `first_key`
/// on, for the rows from `first_row` on. Without a window, one row stands for all.
struct WritePatchMask {
  static constexpr std::string_view kName = "patch_mask";
  int window = 0;
  int first_row = 0;
  int first_key = 0;
  BufferId to = 0;
  HEXLM_FIELDS(window, first_row, first_key, to)
};

struct Binding {
  BufferId buffer = 0;
  int rows = 0;  // of each plane
  HEXLM_FIELDS(buffer, rows)
};

struct Launch {
  static constexpr std::string_view kName = "launch";
  std::string graph;
  int binary = 0;
  std::vector<Binding> inputs;
  std::vector<Binding> outputs;
  HEXLM_FIELDS_NAMED("graph, context, inputs, outputs", graph, binary, inputs, outputs)
};

/// Routes each row of `x` by its `logits`, and gives `onto` plus the weighted outputs of its experts. An expert's graph
/// is launched on the rows that are routed to it, as often as they need; the others' weights are not read.
struct MixExperts {
  static constexpr std::string_view kName = "mix_experts";
  ValueId node = 0;
  BufferId x = 0;
  BufferId logits = 0;
  BufferId onto = 0;
  BufferId to = 0;
  std::vector<Launch> experts;  // each with one input and one output
  HEXLM_FIELDS(node, x, logits, onto, to, experts)
};

/// Runs a node that has a recurrent state, in floats. The host keeps that state in no buffer.
struct Recur {
  static constexpr std::string_view kName = "recur";
  ValueId node = 0;
  std::vector<BufferId> from;  // its operands
  BufferId to = 0;
  HEXLM_FIELDS(node, from, to)
};

/// Copies the chunk's rows, without its padding, into a state's ring. These steps come last.
struct AppendRows {
  static constexpr std::string_view kName = "append";
  BufferId from = 0;
  BufferId to = 0;
  HEXLM_FIELDS(from, to)
};

/// Copies the rows whose outputs are wanted; those that are merged, side by side.
struct TakeRows {
  static constexpr std::string_view kName = "take_rows";
  BufferId from = 0;
  BufferId to = 0;
  HEXLM_FIELDS(from, to)
};

struct ReadOutput {
  static constexpr std::string_view kName = "logits";
  BufferId from = 0;
  int output = 0;  // among the graph's
  HEXLM_FIELDS(from, output)
};

using Step = std::variant<WriteValue, WriteLastRows, WriteRope, WriteMask, WritePatchMask, Launch, MixExperts, Recur,
                          AppendRows, TakeRows, ReadOutput>;

/// One way to run a chunk of up to `rows` rows after up to `past` cached ones.
struct Schedule {
  int rows = 0;
  int past = 0;
  std::vector<Step> steps;

  int length() const { return past + rows; }
  HEXLM_FIELDS(rows, past, steps)
};

struct Program {
  int context = 0;   // in rows
  int binaries = 0;  // the context binaries that its launches are spread over
  std::vector<ProgramBuffer> buffers;
  std::vector<std::vector<BufferId>> states;  // for each, the rings of its columns: see StatePiece
  std::vector<Schedule> schedules;
  std::vector<Schedule> heads;  // they run after a chunk, on the rows whose outputs are wanted
  HEXLM_FIELDS(context, binaries, buffers, states, schedules, heads)

  /// The shortest of the schedules' lengths that holds so many rows. A sequence's cache is that long.
  int length_for(int rows) const;

  /// The schedule for the next of `waiting` rows: of those that take the most of them, the shortest, and then the one
  /// of the fewest rows. It fits within `length`, which must come from `length_for`.
  const Schedule& schedule_for(int past, int waiting, int length) const;

  const Schedule& head_for(int waiting) const;

  /// Of all schedules and heads.
  std::vector<const Launch*> launches() const;

  /// Those that the binary's graphs read or write.
  std::set<BufferId> buffers_of(int binary) const;
};

/// Throws unless every step stays inside its buffers, and the program fits the graph.
void check_program(const Program& program, const Graph& graph);

}  // namespace hexlm
