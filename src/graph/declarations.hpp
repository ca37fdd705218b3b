#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "graph/rope.hpp"
#include "graph/weight.hpp"

namespace hexlm {

using ValueId = int;  // a node has one result, which goes by the node's index
using WeightId = int;
using StateId = int;
inline constexpr WeightId kNoWeight = -1;
inline constexpr StateId kNoState = -1;

// The inputs and outputs that the engine knows.
inline constexpr const char* kTokens = "tokens";
inline constexpr const char* kPatches = "patches";
inline constexpr const char* kEmbeddings = "embeddings";  // what a tower or an embedder gives, and a text model takes
inline constexpr const char* kLogits = "logits";

struct Input {
  std::string name;
  int width = 0;  // 0 for the tokens, which are no floats
  bool is_optional = false;
  bool operator==(const Input&) const = default;
};

/// What a sequence keeps from one chunk to the next: a row for each token, of which only the latest may matter.
struct State {
  /// A recurrent state sums up all tokens so far. Its row for a token is what it is behind that token, so its reach
  /// is 1.
  enum class Kind { KeysAndValues, LastRows, Recurrent };
  static constexpr int kAllRows = std::numeric_limits<int>::max();
  /// What a ring of keys and values holds beyond its reach, so that guessed tokens can simply be cut off again.
  static constexpr int kSpareRows = 8;

  Kind kind = Kind::KeysAndValues;
  int width = 0;         // keys and values lie side by side
  int reach = kAllRows;  // how many rows before its own a token reads
  ValueId writer = 0;    // later nodes may read it too

  /// The first row that is needed to go on behind `past` rows.
  int first_needed(int past) const { return std::max(0, past - reach); }
  /// The rows of a ring that has some to spare, unless the whole context has fewer.
  int ring_rows(int context, int spare) const { return std::min(context - spare, reach) + spare; }
};

inline std::string_view name_of(State::Kind kind) {
  return std::array{"keys_and_values", "last_rows", "recurrent"}.at(static_cast<size_t>(kind));
}

/// What a graph's ops refer to.
struct Declarations {
  int max_context = 0;
  std::vector<RopeSpec> ropes;
  std::vector<Weight> weights;

  // The ops declare these as they are added.
  std::vector<Input> inputs;
  std::vector<State> states;
};

}  // namespace hexlm
