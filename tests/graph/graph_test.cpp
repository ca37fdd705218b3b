#include <random>

#include "graph/builder.hpp"
#include "graph/graph.hpp"
#include "support/models.hpp"

namespace hexlm::test {
namespace {

IntegerMatrix random_integers(int rows, int columns, int block, std::mt19937& random) {
  IntegerMatrix matrix{rows, columns, block};
  const int span = block == 0 ? 256 : 16;
  for (int i = 0; i < rows * columns; ++i) matrix.values.push_back(static_cast<int>(random() % span) - span / 2);
  for (int i = 0; block != 0 && i < rows * ceil_div(columns, block); ++i)
    matrix.block_scales.push_back(1 + random() % 16);
  matrix.channel_scales = random_floats(rows, random());
  return matrix;
}

TEST(Weight, PackingKeepsEveryNumberAtAnyShape) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 30; ++trial) {
    const int rows = 1 + random() % 40;
    const int columns = 1 + random() % 300;
    const IntegerMatrix matrix = random_integers(rows, columns, trial % 3 * 16, random);
    const Weight weight = pack_weight("w", matrix);
    check_weight_data(weight);
    const IntegerMatrix back = unpack_weight(weight);
    EXPECT_EQ(back.values, matrix.values);
    EXPECT_EQ(back.block_scales, matrix.block_scales);
    EXPECT_EQ(back.channel_scales, matrix.channel_scales);
  }
}

// The format's bytes, worked out by hand from docs/reference/package-format.md.
TEST(Weight, TheLayoutIsTheDocumentedOne) {
  IntegerMatrix matrix{2, 32, 16, std::vector<int8_t>(64), {1, 1, 3, 16}, {1, 0.5}};
  matrix.values[32 + 9] = -8;
  matrix.values[32 + 13] = 7;
  const Weight weight = pack_weight("w", matrix);
  const std::span bytes = weight.data.data.as<uint8_t>();
  EXPECT_EQ(bytes.size(), 64 * (1 + 1 + 8));
  EXPECT_EQ(weight.data.data.as<float>()[1], 0.5F);
  EXPECT_EQ(bytes[64 + 4], 0xF2);
  EXPECT_EQ(bytes[3 * 64 + 4 + 1], 0xF0);
  EXPECT_EQ(bytes[3 * 64 + 4], 0x88);
  EXPECT_EQ(weight.to_matrix().row(1)[13], 7 * 3 * 0.5F);
}

TEST(Weight, WhatTheHtpWouldGetWrongCannotBePacked) {
  const auto refusal = [](int block, int8_t value, uint8_t scale) {
    return error_of([&] {
      pack_weight("w", {1, 48, block, std::vector<int8_t>(48, value), std::vector<uint8_t>(6, scale), {1}});
    });
  };
  EXPECT_THAT(refusal(24, 0, 1), HasSubstr("blocks of 24"));
  EXPECT_THAT(refusal(16, 8, 1), HasSubstr("the weight 8"));
  EXPECT_THAT(refusal(16, 0, 17), HasSubstr("the block scale 17"));
}

TEST(Graph, RefusesShapesWhileItIsBuilt) {
  GraphBuilder builder;
  const Scope root(builder, "m");
  const Value x = root.emit(Embed{root.matrix("table", 10, 8)}, {});
  EXPECT_THAT(error_of([&] { (root / "proj").emit(Linear{root.matrix("w", 4, 6)}, {x}); }),
              HasSubstr("m.proj (linear): m.w takes 6 inputs, but gets 8"));
  EXPECT_THAT(error_of([&] { root.emit(Attention{4, 3, 2, 1}, {x, x, x}); }), HasSubstr("cannot share 3 KV heads"));
}

TEST(Graph, AnInsertedNodeTakesOverTheReaders) {
  const Graph before = tiny_model("llama");
  Graph after = before;
  const ValueId last = before.size() - 2;
  after.insert_after(last, {.name = "twice", .op = Add{}, .inputs = {last, last}, .layer = before.layers()});
  after.check_structure();
  const Window window = Window::of_text(random_tokens(3, 1));
  EXPECT_FLOAT_EQ(evaluate_plainly(after, window).values[7], 2 * evaluate_plainly(before, window).values[7]);
}

}  // namespace
}  // namespace hexlm::test
