#pragma once

#include <string>
#include <variant>
#include <vector>

#include "graph/graph.hpp"
#include "npu/encoding.hpp"

// What the host does to run a model on the NPU. The emulator and QNN differ only in how they execute a Launch.
namespace hexlm {

using BufferId = int;

/// Memory of one sequence. A graph that has fewer rows uses its first rows.
struct ProgramBuffer {
  std::string name;
  int rows = 0;
  int columns = 0;
  Encoding encoding;

  size_t row_bytes() const { return columns * encoding.bytes(); }
};

/// The buffers of the residual stream before the first layer, of the head's input and output, and of the stream behind
/// each layer.
inline constexpr std::string_view kEmbeddingsName = "embeddings";
inline constexpr std::string_view kWantedRowsName = "wanted_rows";
inline constexpr std::string_view kLogitsName = "logits";
inline std::string stream_name(int layer) { return "stream_" + std::to_string(layer); }

/// Looks up the chunk's tokens, or takes its embeddings.
struct WriteEmbeddings {
  static constexpr std::string_view kName = "embed";
  BufferId to = 0;
};

/// For one head: [cos, cos, 1...] and [-sin, sin, 0...], which multiply x and x with its halves swapped.
struct WriteRope {
  static constexpr std::string_view kName = "rope";
  int spec = 0;
  BufferId cos = 0;
  BufferId sin = 0;
};

/// Over the cache's rows and then the chunk's: 0 where a row may look, and the lowest value where it may not.
struct WriteMask {
  static constexpr std::string_view kName = "mask";
  int window = 0;
  BufferId to = 0;
};

/// For a tower: 0 where a row may look, and the lowest value where it may not. The buffer has the keys from `first_key`
/// on, for the rows from `first_row` on. Without a window, one row stands for all.
struct WritePatchMask {
  static constexpr std::string_view kName = "patch_mask";
  int window = 0;
  int first_row = 0;
  int first_key = 0;
  BufferId to = 0;
};

struct Binding {
  BufferId buffer = 0;
  int rows = 0;
};

struct Launch {
  static constexpr std::string_view kName = "launch";
  std::string graph;
  int context = 0;
  std::vector<Binding> inputs;
  std::vector<Binding> outputs;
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
};

/// Copies the chunk's rows into a cache, behind the rows that it has.
struct AppendRows {
  static constexpr std::string_view kName = "append";
  BufferId from = 0;
  BufferId to = 0;
};

/// Copies the rows whose logits are wanted; for a tower, those of each token side by side.
struct TakeRows {
  static constexpr std::string_view kName = "take_rows";
  BufferId from = 0;
  BufferId to = 0;
};

struct ReadLogits {
  static constexpr std::string_view kName = "logits";
  BufferId from = 0;
};

using Step = std::variant<WriteEmbeddings, WriteRope, WriteMask, WritePatchMask, Launch, MixExperts, AppendRows,
                          TakeRows, ReadLogits>;

/// One way to run a chunk of up to `rows` rows after up to `past` cached ones.
struct Schedule {
  int rows = 0;
  int past = 0;
  std::vector<Step> steps;

  int length() const { return past + rows; }
};

/// One attention node's cache: a buffer for each KV head.
struct CacheBuffers {
  std::vector<BufferId> keys;
  std::vector<BufferId> values;
};

struct Program {
  int context = 0;   // in rows
  int binaries = 0;  // the QNN contexts that its launches are spread over
  std::vector<ProgramBuffer> buffers;
  std::vector<CacheBuffers> caches;
  std::vector<Schedule> schedules;
  std::vector<Schedule> heads;  // they run after a chunk, on the rows whose logits are wanted

  /// The shortest of the schedules' lengths that holds so many rows. A sequence's cache is that long.
  int length_for(int rows) const;

  /// The schedule for the next of `waiting` rows: of those that take the most of them, the shortest, and then the one
  /// of the fewest rows. It fits within `length`, which must come from `length_for`.
  const Schedule& schedule_for(int past, int waiting, int length) const;

  const Schedule& head_for(int waiting) const;

  /// Of all schedules and heads.
  std::vector<const Launch*> launches() const;
};

/// Throws unless every step stays inside its buffers, and the program fits the graph.
void check_program(const Program& program, const Graph& graph);

}  // namespace hexlm
