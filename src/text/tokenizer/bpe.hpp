#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/byte_alphabet.hpp"
#include "text/tokenizer/tokenizer_file.hpp"

namespace hexlm {

/// Byte-pair encoding of one word: it starts as characters, and the most urgent merge is made until none applies.
/// Takes n log n time, as a word may be a whole prompt.
class Bpe {
 public:
  /// Memory that one word leaves to the next.
  class Workspace {
    friend Bpe;

    /// A node of a linked list. It keeps its index as it swallows its right neighbours.
    struct Symbol {
      Token token;
      int previous;
      int next;
    };

    std::vector<Symbol> symbols_;
    std::vector<uint64_t> candidates_;  // a heap of rank << 32 | index, so ties go to the left
  };

  /// The file must outlive this object.
  explicit Bpe(const TokenizerFile& file);

  void encode(std::string_view word, Workspace& workspace, Tokens& out) const;

 private:
  static constexpr int kNone = -1;

  struct Slot {
    Token left = kNone;
    Token right = kNone;
    int rank = kNone;
  };

  size_t slot_of(Token left, Token right) const;
  void spell(std::string_view word, Workspace& workspace) const;
  void merge(Workspace& workspace) const;

  const TokenizerFile& file_;
  std::vector<Slot> ranks_;                           // open addressing; a power of two
  std::array<Token, byte_alphabet::kEnd> letters_{};  // saves a look-up by name for the commonest characters
  std::array<Token, 256> fallback_bytes_{};           // "<0x41>"
  std::optional<Token> unknown_;
  bool fuse_unknown_;
  bool ignore_merges_;  // a word that is a token is taken whole
};

}  // namespace hexlm
