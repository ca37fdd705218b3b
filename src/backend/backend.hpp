#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/choices.hpp"
#include "base/matrix.hpp"
#include "base/progress.hpp"
#include "base/token.hpp"
#include "graph/graph.hpp"

namespace hexlm {

enum class BackendChoice { Auto, Cpu, Emulator, Npu, Hybrid };
inline const Choices<BackendChoice> kBackends = {"the backend",
                                                 {{"auto", BackendChoice::Auto},
                                                  {"cpu", BackendChoice::Cpu},
                                                  {"emulator", BackendChoice::Emulator},
                                                  {"npu", BackendChoice::Npu},
                                                  {"hybrid", BackendChoice::Hybrid}}};

/// Rows to append to a sequence. A tower takes a single batch, with embeddings and positions, and gives all its rows.
struct Batch {
  std::span<const Token> tokens;
  int logit_rows = 1;                   // logits are wanted for this many rows at the end
  std::span<const float> embeddings;    // optional: [rows, hidden], in place of the tokens' own
  std::span<const Position> positions;  // optional: by default, a row's index in the sequence on each axis,
  int position_shift = 0;               // plus this
  std::span<const uint64_t> sources;    // optional: for each row, a number for its embedding; 0 for the token's own

  int rows() const { return static_cast<int>(tokens.size()); }
};

/// The part of a batch that a backend runs at once. It always has positions.
struct Chunk : Batch {
  int past = 0;          // the rows before it in the cache
  int final_length = 0;  // of the sequence, once the whole batch is in: LongRoPE depends on it
};

/// One attention node's keys and values, each [rows, kv_heads * head_dim].
struct KvRows {
  Matrix keys;
  Matrix values;
};

/// A sequence's state, in a form that any backend can take over.
struct KvSnapshot {
  Tokens tokens;
  int final_length = 0;
  std::vector<KvRows> caches;
  std::vector<uint64_t> sources;
};

/// Keeps a device's clocks high for as long as it, or a copy, exists.
using Burst = std::shared_ptr<void>;

/// The rows run so far, and their KV cache. It must not outlive its Model, and serves one thread at a time.
class Sequence {
 public:
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  virtual ~Sequence() = default;

  const Graph& graph() const { return graph_; }
  const Tokens& tokens() const { return tokens_; }
  /// With the tokens, they tell whether the rows are those of another prompt too.
  const std::vector<uint64_t>& sources() const { return sources_; }
  int length() const { return static_cast<int>(tokens_.size()); }
  int context() const { return context_; }

  /// Appends the batch, and returns [logit_rows, vocabulary], valid until the next call.
  /// If it is cancelled or fails, the sequence keeps the chunks that were done.
  std::span<const float> forward(const Batch& batch, Reporter& reporter = Reporter::silent());

  /// How many more rows can come in one batch, and get the logits that they would get one by one.
  int steady_rows() const;

  /// Forgets the rows from `rows` on.
  void truncate(int rows);

  /// Makes it that long by repeating the cached rows behind the first: a full cache at once, for tests of what comes
  /// after. `final_length` is that after the next batch.
  void repeat_up_to(int rows, int final_length);

  /// To be held across calls of `forward` that follow closely on one another.
  virtual Burst burst() const { return nullptr; }

  KvSnapshot export_cache() const;
  void import_cache(const KvSnapshot& snapshot);

 protected:
  Sequence(const Graph& graph, int context) : graph_(graph), context_(context) {
    tokens_.reserve(context);
    sources_.reserve(context);
  }

  /// How many of `waiting` rows the next chunk takes, after `past` rows: at least one.
  virtual int chunk_rows(int past, int waiting) const = 0;

  /// Writes the chunk's keys and values from row `past` on, whatever was there, and [logit_rows, vocabulary] logits.
  virtual void run(const Chunk& chunk, std::span<float> logits, Reporter& reporter) = 0;

  /// `cache` counts the attention nodes. Both concern the rows from `first` on.
  virtual KvRows read_cache(int cache, int first, int rows) const = 0;
  virtual void write_cache(int cache, int first, const KvRows& rows) = 0;

 private:
  friend class HybridSequence;  // which passes chunks on to other sequences

  void check(const Batch& batch) const;
  void append(const Batch& batch, int final_length, Reporter& reporter);

  const Graph& graph_;
  int context_;
  Tokens tokens_;
  std::vector<uint64_t> sources_;
  int final_length_ = 0;  // the length for which the cached keys were rotated
  bool only_text_ = true;
  std::vector<Position> positions_;
  std::vector<float> logits_;
};

/// Weights that are ready to run on one backend. Immutable, so any number of sequences can share it.
class Model {
 public:
  virtual ~Model() = default;

  virtual const Graph& graph() const = 0;

  /// "cpu", "emulator", "npu" or "hybrid".
  virtual std::string_view backend() const = 0;

  virtual int max_context() const { return graph().max_context; }

  /// An empty sequence with room for `context` rows.
  virtual std::unique_ptr<Sequence> start(int context) const = 0;
};

}  // namespace hexlm
