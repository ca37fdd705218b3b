// The KV cache as the NPU's graphs take it: one tensor for a layer's keys, and one for its values.
#include "base/sketch.hpp"
#include "npu/memory.hpp"
#include "support/models.hpp"
#include "toolchain/compile.hpp"

namespace hexlm::test {
namespace {

TEST(CachePlanes, ALaunchBindsFourTensorsForEachLayer) {
  const Graph graph = tiny_quantized("llama");
  for (const StaticGraph& lowered : lowered_with(graph, {.context = 64, .chunk = 16}).graphs) {
    const auto is_of_cache = [](const StaticTensor& tensor) {
      return tensor.role != Role::Internal && tensor.encoding.bits == 8;
    };
    EXPECT_EQ(std::ranges::count_if(lowered.tensors, is_of_cache),
              lowered.name.starts_with("head") ? 0 : 4 * graph.layers());
  }
}

// The first KV head's keys and values shrink, and the weights that meet them grow, which changes no result.
TEST(CachePlanes, KeepAScaleForEachHead) {
  constexpr float kShrunk = 40;
  Graph graph = tiny_model("llama");
  for (const ValueId id : graph.attention_nodes()) {
    const Attention& op = *graph.nodes[id].as<Attention>();
    const int shared = op.head_dim * op.heads / op.kv_heads;
    const auto scale = [&](const char* name, int rows, int columns, float factor) {
      const std::string whole = fmt::format("{}.{}.weight", graph.nodes[id].name, name);
      Weight& weight = *std::ranges::find(graph.weights, whole, &Weight::name);
      Matrix matrix = weight.to_matrix();
      for (int row = 0; row < std::min(rows, matrix.rows); ++row) {
        for (float& value : matrix.row(row).first(std::min(columns, matrix.columns))) value *= factor;
      }
      weight = float_weight(whole, matrix);
    };
    scale("k_proj", op.head_dim, INT32_MAX, 1 / kShrunk);
    scale("q_proj", shared, INT32_MAX, kShrunk);
    scale("v_proj", op.head_dim, INT32_MAX, 1 / kShrunk);
    scale("o_proj", INT32_MAX, shared, kShrunk);
  }
  round_to_nearest(graph, Recipe::named("w8a16").formats(graph), shared_pool(), Reporter::silent());
  const Tokens tokens = random_tokens(40, 1);
  calibrate_ranges(graph, {Window::of_text(tokens)}, shared_pool(), Reporter::silent());

  const Matrix expected = evaluate_plainly(graph, Window::of_text(tokens));
  const auto error_of_form = [&](AttentionForm form) {
    const auto model = make_emulator_model(graph, {.context = 64, .chunk = 16, .attention = form}, shared_pool());
    return relative_distance(model->start(64)->forward({tokens, 40}), expected.values);
  };
  const double with_one_scale = error_of_form(AttentionForm::Whole);
  EXPECT_LT(error_of_form(AttentionForm::Heads), with_one_scale / 5);
  EXPECT_LT(error_of_form(AttentionForm::Groups), with_one_scale / 5);
}

TEST(CachePlanes, MoveWithTheirRowsForAGraphOfAnotherLength) {
  const Program program = {.buffers = {{"keys", 9, 2, {8, 1, 128}, {1, 2, 4}}}};
  ProgramMemory memory(program, 9, [](size_t bytes) { return Buffer(bytes); });
  const auto row_at = [](int row) {
    const auto x = static_cast<float>(row + 1);
    return std::vector<float>{x, -x, 4 * x, -4 * x, 12 * x, -12 * x};
  };
  int written = 0;
  for (const auto& [length, filled] : {std::pair(3, 3), {9, 4}, {5, 5}, {5, 7}, {8, 8}, {2, 2}}) {
    const Port port = memory.port({0, length});
    ASSERT_EQ(port.bytes.size(), 3 * 2 * length);
    for (int plane = 0; plane < 3; ++plane) {
      for (int row = 0; row < std::min(written, length); ++row)
        EXPECT_EQ(static_cast<int>(port.bytes[2 * (plane * length + row)]), 128 + (plane + 1) * (row + 1));
    }
    for (written = std::min(written, length); written < filled; ++written) memory.write(0, written, row_at(written));
    std::vector<float> last(6);
    memory.read(0, filled - 1, last);
    EXPECT_EQ(last, row_at(filled - 1));
  }
}

}  // namespace
}  // namespace hexlm::test
