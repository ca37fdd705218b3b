#pragma once

#include <span>

#include "grammar/automaton.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace hexlm {

/// The tokens that give text, by their bytes. Threads may share one.
struct TokenTrie {
  struct Node {
    Token token = -1;  // that ends here, if any does
    int32_t end = 0;   // the first node that is not below this one
    uint16_t depth = 0;
    uint8_t byte = 0;
  };

  explicit TokenTrie(const Tokenizer& tokenizer);

  std::vector<Node> nodes;  // depth first
  size_t longest = 0;
  Tokens hidden;  // the special tokens, which give none
};

/// Keeps a text within a grammar, token by token.
class TokenFilter {
 public:
  /// The stop tokens may come wherever the text may end, and other special tokens wherever it is free. They are part of
  /// the text only with `keep_special`. The trie must outlive it.
  TokenFilter(Grammar grammar, RuleId root, const TokenTrie& trie, Tokenizer tokenizer, Tokens stop_tokens,
              bool keep_special = false);
  TokenFilter(const TokenFilter&) = delete;
  TokenFilter& operator=(const TokenFilter&) = delete;

  /// The logits, with minus infinity for each token that cannot come next. Valid until the next call.
  std::span<const float> mask(std::span<const float> logits);
  /// The same; but if `enough` of the shortlist can come next, all others get minus infinity, unexamined.
  std::span<const float> mask(std::span<const float> logits, std::span<const Token> shortlist, int enough);
  void accept(Token token) { state_ = state_after(token); }
  bool is_finished() const { return automaton_.must_end(state_); }

 private:
  Automaton::State state_after(Token token);
  bool allows(Token token);
  /// 1 for each token that can come next.
  const std::vector<uint8_t>& allowed(size_t vocabulary);

  Grammar grammar_;
  Automaton automaton_;
  Automaton::State state_;
  const TokenTrie& trie_;
  Tokenizer tokenizer_;
  Tokens stop_tokens_;
  bool keep_special_;
  std::map<Automaton::State, std::vector<uint8_t>> allowed_;
  std::vector<float> masked_;
};

}  // namespace hexlm
