#pragma once

#include <map>
#include <string>

#include "base/matrix.hpp"
#include "base/token.hpp"

namespace hexlm {

/// What is given for a graph's inputs, by their names. Each has a row for every token.
using NamedRows = std::map<std::string, Matrix, std::less<>>;

inline NamedRows slice_rows(const NamedRows& all, int first, int count) {
  NamedRows some;
  for (const auto& [name, rows] : all) some[name] = rows.block(first, count, 0, rows.columns);
  return some;
}

/// Rows on their way into a graph.
struct Window {
  Tokens tokens;  // all 0 for a graph that takes none
  std::vector<Position> positions;
  NamedRows inputs;
  int other_rows = 0;  // of the same sequence, before and behind these: LongRoPE counts them

  int rows() const { return static_cast<int>(tokens.size()); }

  static Window of_text(std::span<const Token> tokens) {
    Window window{{tokens.begin(), tokens.end()}};
    for (int row = 0; row < window.rows(); ++row) window.positions.push_back({row, row, row});
    return window;
  }
};

}  // namespace hexlm
