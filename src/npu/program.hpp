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

/// Copies the chunk's rows into a cache, behind the rows that it has.
struct AppendRows {
  static constexpr std::string_view kName = "append";
  BufferId from = 0;
  BufferId to = 0;
};

/// Copies the row whose logits are wanted.
struct TakeRow {
  static constexpr std::string_view kName = "take_row";
  BufferId from = 0;
  BufferId to = 0;
};

struct ReadLogits {
  static constexpr std::string_view kName = "logits";
  BufferId from = 0;
};

using Step = std::variant<WriteEmbeddings, WriteRope, WriteMask, Launch, AppendRows, TakeRow, ReadLogits>;

/// One way to run a chunk of up to `rows` rows after up to `past` cached ones.
struct Schedule {
  int rows = 0;
  int past = 0;
  std::vector<Step> steps;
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
  std::vector<Step> head;  // runs after a chunk, once for each row whose logits are wanted

  /// The schedule for the next of `waiting` rows: the smallest that takes them all, or else the largest.
  const Schedule& schedule_for(int past, int waiting) const;
};

/// Throws unless every step stays inside its buffers, and the program fits the graph.
void check_program(const Program& program, const Graph& graph);

}  // namespace hexlm
