#pragma once

#include "engine/vision.hpp"
#include "graph/graph.hpp"
#include "text/codec.hpp"

namespace hexlm {

/// Tokens, some runs of which stand for the tiles of pictures.
struct Prompt {
  struct Tile {
    std::shared_ptr<Picture> picture;
    int index = 0;  // among the picture's tiles
    int first = 0;  // its first row in the prompt

    int rows() const { return static_cast<int>(picture->layout().tile_tokens.area()); }
  };

  Tokens tokens;
  std::vector<Tile> tiles;

  Prompt(Tokens text = {}) : tokens(std::move(text)) {}  // NOLINT(google-explicit-constructor)
  /// Each image token in `text` gives way to the next picture, with the marks that the model wants around its tiles.
  Prompt(const Tokens& text, const Pictures& pictures, const Tokenizer& tokenizer);

  /// One past the last row of a picture.
  int end_of_tiles() const { return tiles.empty() ? 0 : tiles.back().first + tiles.back().rows(); }
  /// As a Batch has them.
  std::vector<uint64_t> sources() const;
  /// Where RoPE has several axes, a tile's rows lie on a grid, and the text goes on behind its longer side.
  std::vector<Position> positions(const Graph& graph) const;
  /// The embeddings of the rows from `first` on, and what the tower adds to layers.
  /// It encodes the pictures that those need.
  NamedRows inputs(const Graph& graph, int first, Reporter& reporter) const;

  /// All of it, for work that goes through a model layer by layer.
  Window window(const Graph& graph, Reporter& reporter) const;
};

/// The picture and the question: as a chat, if the model has a template.
Prompt question_about(const std::shared_ptr<Picture>& picture, const std::string& question, const TextCodec& codec);

}  // namespace hexlm
