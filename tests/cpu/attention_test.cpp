#include "cpu/attention.hpp"

#include "harness.hpp"
#include "support/plain.hpp"

namespace hexlm::test {
namespace {

using cpu::kSegmentRows;
using cpu::Storage;

/// Inputs that f16 holds exactly, so that both kinds of cache have the same answer.
Matrix random_halves(int rows, int columns, uint32_t seed, float deviation = 1) {
  Matrix matrix = random_matrix(rows, columns, seed, deviation);
  for (float& value : matrix.values) value = to_float(to_half(value));
  return matrix;
}

struct KvRows {
  explicit KvRows(const Matrix& both)
      : keys(both.block(0, both.rows, 0, both.columns / 2)),
        values(both.block(0, both.rows, keys.columns, keys.columns)) {}

  Matrix keys;
  Matrix values;
};

struct AttentionCase {
  Attention op;
  int rows;
  float deviation = 1;
  Matrix queries = random_halves(rows, (op.heads * op.head_dim), 1, deviation);
  Matrix keys = random_halves(rows, (op.kv_heads * op.head_dim), 2);
  Matrix values = random_halves(rows, (op.kv_heads * op.head_dim), 3);

  std::vector<float> plain() const { return evaluate_plainly({}, {.op = op}, {&queries, &keys, &values}, {}).values; }

  /// The outputs of the rows from `first` on, computed `chunk` at a time.
  std::vector<float> run(const cpu::Kernels& kernels, Storage storage, int first, int chunk, int threads) const {
    ThreadPool pool(threads);
    const cpu::Machine machine = {kernels, pool};
    cpu::KvCache cache(op, rows, storage);
    cache.write(machine, 0, rows_of(keys), rows_of(values));
    const size_t width = queries.columns;
    const Guarded inputs(queries.values);
    const Guarded<float> out((rows - first) * width);
    cpu::Attender attender(machine);
    for (int row = first; row < rows; row += chunk) {
      const int count = std::min(chunk, rows - row);
      attender.run(op, cache, row, {inputs.data() + row * width, count, queries.columns, width},
                   {out.data() + (row - first) * width, count, queries.columns, width});
    }
    return out.values();
  }
};

TEST(CpuAttention, EqualsThePlainDefinitionOnEveryInstructionSet) {
  const AttentionCase cases[] = {
      {{.heads = 1, .kv_heads = 1, .head_dim = 2, .scale = 1}, 1},
      {{.heads = 6, .kv_heads = 2, .head_dim = 18, .scale = 0.2F}, 19},
      {{.heads = 2, .kv_heads = 1, .head_dim = 80, .scale = 0.1F, .window = 5}, 11},
      {{.heads = 50, .kv_heads = 1, .head_dim = 4, .scale = 0.5F, .window = 1}, 2},
      {{.heads = 1, .kv_heads = 1, .head_dim = 8, .scale = 1}, 70, 10},  // scores far beyond the range of exp
  };
  for (const AttentionCase& test : cases) {
    const std::vector<float> expected = test.plain();
    for (const Storage storage : {Storage::F16, Storage::F32}) {
      const auto run = [&](const cpu::Kernels& kernels) { return test.run(kernels, storage, 0, test.rows, 1); };
      EXPECT_TRUE(close_to(same_on_every_isa(run), expected, 1e-5F)) << test.op.head_dim;
    }
  }
}

TEST(CpuAttention, AnInt8CacheGivesThePlainResultOfWhatItHolds) {
  constexpr int kFirst = kSegmentRows - 3;
  const AttentionCase cases[] = {
      {{.heads = 4, .kv_heads = 2, .head_dim = 18, .scale = 0.3F}, kSegmentRows + 9},
      {{.heads = 7, .kv_heads = 1, .head_dim = 80, .scale = 0.1F, .window = 71}, kSegmentRows + 4},
  };
  for (const AttentionCase& test : cases) {
    ThreadPool pool(1);
    cpu::KvCache cache(test.op, test.rows, Storage::I8);
    cache.write({cpu::default_kernels(), pool}, 0, rows_of(test.keys), rows_of(test.values));
    const KvRows kept(cache.read(0, test.rows));
    EXPECT_TRUE(close_to(kept.keys.values, test.keys.values, 1.0F / 254));
    EXPECT_TRUE(close_to(kept.values.values, test.values.values, 1.0F / 254));

    const std::vector<float> found =
        same_on_every_isa([&](const cpu::Kernels& kernels) { return test.run(kernels, Storage::I8, kFirst, 12, 1); });
    const Matrix expected = evaluate_plainly({}, {.op = test.op}, {&test.queries, &kept.keys, &kept.values}, {});
    // A few steps of the queries and the shares, which are rounded too.
    EXPECT_TRUE(close_to(found, std::span(expected.values).last(found.size()), 8.0F / cpu::kWidestInput));
    EXPECT_TRUE(same_bits(test.run(cpu::default_kernels(), Storage::I8, kFirst, 1, 3), found));
  }
}

TEST(CpuAttention, IntegerSumsHoldTheLargestTermsOfTheWidestHead) {
  for (const float sign : {1.0F, -1.0F}) {
    AttentionCase test = {{.heads = 1, .kv_heads = 1, .head_dim = cpu::kMostByteTerms, .scale = 0.01F}, 3};
    std::ranges::fill(test.queries.values, sign);
    std::ranges::fill(test.keys.values, 1.0F);
    std::ranges::fill(test.keys.row(1), 0.875F);
    const std::vector<float> found =
        same_on_every_isa([&](const cpu::Kernels& kernels) { return test.run(kernels, Storage::I8, 0, 3, 1); });
    EXPECT_TRUE(close_to(found, test.plain(), 1.0F / 254));
  }
}

TEST(CpuAttention, IntegersPassOnANanThatIsSeenAndNoOther) {
  for (Matrix AttentionCase::*poisoned : {&AttentionCase::queries, &AttentionCase::keys, &AttentionCase::values}) {
    AttentionCase test = {{.heads = 1, .kv_heads = 1, .head_dim = 4, .scale = 1}, 3};
    (test.*poisoned).row(2)[1] = NAN;
    for_each_isa([&](const cpu::Kernels& kernels) {
      const std::vector<float> found = test.run(kernels, Storage::I8, 0, 3, 1);
      for (size_t i = 0; i < found.size(); ++i) EXPECT_EQ(std::isnan(found[i]), i >= 8) << i;
    });
  }
}

TEST(CpuAttention, SegmentsJoinAlikeWhateverTheChunksThreadsAndInstructionSet) {
  constexpr int kFirst = 2 * kSegmentRows - 4;
  for (const int window : {0, 3, kSegmentRows - 1, kSegmentRows + 70}) {
    SCOPED_TRACE(window);
    const AttentionCase test = {{.heads = 2, .kv_heads = 1, .head_dim = 2, .scale = 2, .window = window}, kFirst + 9};
    const cpu::Kernels& best = cpu::available_kernels().back();
    const std::vector<float> whole = test.run(best, Storage::F16, 0, test.rows, 2);
    EXPECT_TRUE(close_to(whole, test.plain(), 1e-5F));

    const std::span<const float> last = std::span(whole).subspan(kFirst * test.queries.columns);
    for (const int chunk : {1, 2, 5, 9}) EXPECT_TRUE(same_bits(test.run(best, Storage::F16, kFirst, chunk, 3), last));
    for_each_isa([&](const cpu::Kernels& kernels) {
      EXPECT_TRUE(same_bits(test.run(kernels, Storage::F16, kFirst, 7, 1), last));
    });
  }
}

constexpr int kWidth = 48;

/// All of the segment's values are a half.
void expect_to_stay_inside(const void* segment, Storage storage) {
  const std::vector<cpu::Visible> visible = {{0, kSegmentRows}, {kSegmentRows - 1, kSegmentRows}, {70, 73}};
  for_each_isa([&](const cpu::Kernels& kernels) {
    const Guarded<float> queries(visible.size() * kWidth);
    const Guarded<float> scores(visible.size() * kSegmentRows);
    const Guarded<float> sums(visible.size() * kWidth);
    const Guarded<cpu::Softmax> softmax(visible.size());
    (storage == Storage::I8 ? kernels.integers.attend : kernels.floats.attend)(
        {queries.data(), visible.data(), 3, kWidth, static_cast<const std::byte*>(segment), storage, scores.data(),
         softmax.data(), sums.data()});
    for (size_t query = 0; query < visible.size(); ++query) {
      const int seen = visible[query].end - visible[query].first;
      EXPECT_EQ(softmax.data()[query].total, seen);
      EXPECT_FLOAT_EQ(sums.data()[(query + 1) * kWidth - 1], 0.5F * seen);
    }
  });
}

TEST(CpuAttention, TheKernelStaysInsideItsBuffers) {
  constexpr int kElements = 2 * kSegmentRows * kWidth;
  expect_to_stay_inside(Guarded(std::vector(kElements, to_half(0.5F))).data(), Storage::F16);
  std::vector<float> bytes_and_scales(kElements / sizeof(float) + 2 * kSegmentRows, 0.5F);
  std::memset(bytes_and_scales.data(), 1, kElements);
  expect_to_stay_inside(Guarded(bytes_and_scales).data(), Storage::I8);
}

TEST(KvCache, GivesBackWhatWasWritten) {
  const AttentionCase test = {{.heads = 3, .kv_heads = 3, .head_dim = 6}, kSegmentRows + 5};
  ThreadPool pool(2);
  for (const Storage storage : {Storage::F16, Storage::F32}) {
    cpu::KvCache cache(test.op, test.rows, storage);
    cache.write({cpu::default_kernels(), pool}, 0, rows_of(test.keys), rows_of(test.values));
    const KvRows found(cache.read(0, test.rows));
    EXPECT_TRUE(same_bits(found.keys.values, test.keys.values));
    EXPECT_TRUE(same_bits(found.values.values, test.values.values));
  }
}

TEST(KvCache, Int8RowsThatAreReadAndWrittenAgainStayAsTheyWere) {
  const AttentionCase test = {{.heads = 2, .kv_heads = 2, .head_dim = 6}, 200};
  ThreadPool pool(1);
  cpu::KvCache cache(test.op, test.rows, Storage::I8);
  cache.write({cpu::default_kernels(), pool}, 0, rows_of(test.keys), rows_of(test.values));
  const Matrix once = cache.read(0, test.rows);
  cache.write({cpu::default_kernels(), pool}, 0, once);
  EXPECT_TRUE(same_bits(cache.read(0, test.rows).values, once.values));
}

}  // namespace
}  // namespace hexlm::test
