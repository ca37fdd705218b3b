#pragma once

#include <array>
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

/// Rows to append to a sequence. A graph without states takes a single batch, and gives outputs for all of it.
struct Batch {
  std::span<const Token> tokens;
  int output_rows = 1;                  // outputs are wanted for this many rows at the end
  const NamedRows* inputs = nullptr;    // for the graph's other inputs
  std::span<const Position> positions;  // optional: by default, a row's index in the sequence on each axis,
  int position_shift = 0;               // plus this
  std::span<const uint64_t> sources;    // optional: for each row, a number for its embedding; 0 for the token's own
  bool full_head = false;               // even unlikely tokens' logits matter, so a backend must not approximate them

  int rows() const { return static_cast<int>(tokens.size()); }
};

/// The part of a batch that a backend runs at once.
struct Chunk : Window {
  int past = 0;  // the rows before it
  int output_rows = 0;
  std::vector<std::span<float>> outputs;  // where those go, for each of the graph's
  bool full_head = false;
};

/// A sequence has one mark for each: what prompts begin with, a chat's next turn, and taking guessed tokens back.
enum class Mark { Prefix, Turn, Guess };

/// The most tokens with which a template begins an answer, and which it may drop later. A turn is marked before them.
inline constexpr int kAnswerOpening = 16;

/// Keeps a device's clocks high for as long as it, or a copy, exists.
using Burst = std::shared_ptr<void>;

/// All that a Sequence needs to go on, with the states as its backend keeps them.
struct SavedSequence {
  struct MarkedRows {
    std::optional<int> row;
    std::map<StateId, Matrix> saved;  // from `first_needed(row)` on, as far as the ring has lost them
  };

  std::string format;  // of the states' bytes
  Tokens tokens;
  std::vector<uint64_t> sources;
  int final_length = 0;
  bool only_text = true;
  AdapterId adapter = kNoAdapter;
  std::vector<int> oldest;
  std::vector<Bytes> states;  // each from its oldest row on
  MarkedRows turn;
};

/// The rows run so far, and their states. It must not outlive its Model, and serves one thread at a time.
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

  AdapterId adapter() const { return adapter_; }
  /// Another adapter would have computed other states, so a change takes the sequence back to its start.
  void use_adapter(AdapterId adapter);

  /// Appends the batch, and returns the graph's first output for the wanted rows, valid until the next call.
  /// If it is cancelled or fails, the sequence keeps the chunks that were done.
  std::span<const float> forward(const Batch& batch, Reporter& reporter = Reporter::silent());

  /// Any output of that call.
  std::span<const float> output(std::string_view name) const;

  /// How many more rows can come in one batch, and get the logits that they would get one by one.
  int steady_rows() const;

  /// Lets the sequence return to this row, be it here or yet to come. The rows that are needed there are copied once a
  /// ring is about to lose them. If that would take more memory than the ring saves, the mark is dropped.
  void mark(Mark purpose, int row);
  void unmark(Mark purpose) { marks_.at(static_cast<size_t>(purpose)) = {}; }

  /// Goes back to `rows` if the states still hold what is needed there; else to the latest mark before that, or to the
  /// start. Returns the new length.
  int rewind(int rows);

  /// Goes back to exactly `rows`, and for that runs some tokens again if it has to.
  void truncate(int rows, Reporter& reporter = Reporter::silent());

  /// Makes it that long by repeating the states' rows behind the first: a full cache at once, for tests of what comes
  /// after. `final_length` is that after the next batch.
  void repeat_up_to(int rows, int final_length);

  SavedSequence save() const;
  /// Returns false, and is then empty, if its backend keeps states in another form or has too little room. Throws if
  /// what was saved does not fit the graph.
  bool restore(const SavedSequence& saved);

  /// To be held across calls of `forward` that follow closely on one another.
  virtual Burst burst() const { return nullptr; }

  /// A state's rows from `first` on, in a form that any backend can take over.
  virtual Matrix read_state(StateId state, int first, int rows) const = 0;
  virtual void write_state(StateId state, int first, const Matrix& rows) = 0;

 protected:
  Sequence(const Graph& graph, int context);

  /// How many of `waiting` rows the next chunk takes, after `past` rows: at least one.
  virtual int chunk_rows(int past, int waiting) const = 0;

  /// Writes the outputs, and the states from row `past` on. If it throws, the rows that it needed are still there.
  virtual void run(const Chunk& chunk, Reporter& reporter) = 0;

  /// The rows that a state has room for. It is a ring, in which each row takes the place of the one so many before it.
  virtual int capacity(StateId state) const = 0;

  /// A state's rows as the backend keeps them, which is exact, and smaller and quicker than floats. These two have
  /// floats, for a state that is kept so. Unpacking throws unless it gets as many bytes as packing gives.
  virtual Bytes pack_state(StateId state, int first, int rows) const;
  virtual void unpack_state(StateId state, int first, int rows, const Bytes& packed);
  /// The same for sequences that can unpack each other's states.
  virtual std::string state_format() const = 0;
  virtual bool prepare_for(const std::string& format) { return format == state_format(); }

 private:
  friend class HybridSequence;  // which passes chunks on to other sequences

  using MarkedRows = SavedSequence::MarkedRows;

  StateId states() const { return static_cast<StateId>(graph_.states.size()); }
  void check(const Batch& batch) const;
  void append(const Batch& batch, Reporter& reporter);
  int rows_up_to_mark(int rows) const;
  void save_marked_rows(MarkedRows& marked, int end) const;
  void run_chunk(Reporter& reporter);

  const Graph& graph_;
  int context_;
  Tokens tokens_;
  std::vector<uint64_t> sources_;
  int final_length_ = 0;  // the length for which the cached keys were rotated
  bool only_text_ = true;
  AdapterId adapter_ = kNoAdapter;
  std::vector<int> oldest_;  // for each state, the first row that its ring still holds
  std::array<MarkedRows, 3> marks_;
  Chunk chunk_;
  std::vector<std::vector<float>> outputs_;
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

/// Runs prompts on `reader`, and generation on `writer`. Each keeps states of its own, and is handed the rows that
/// it lacks when its turn comes.
std::unique_ptr<Model> make_hybrid_model(std::unique_ptr<Model> reader, std::unique_ptr<Model> writer);

}  // namespace hexlm
