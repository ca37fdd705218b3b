#include "base/half.hpp"

#include <cmath>

#include "support/support.hpp"

namespace hexlm::test {

TEST(Half, EveryFiniteValueSurvivesAndTiesGoToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float value = to_float(Half{bits});
    const float next = to_float(Half{static_cast<uint16_t>(bits + 1)});
    ASSERT_EQ(to_half(value).bits, bits);
    ASSERT_EQ(to_half(-value).bits, bits | 0x8000);
    ASSERT_EQ(to_half((value + next) / 2).bits, bits + bits % 2);
  }
}

TEST(Half, KnownValues) {
  EXPECT_EQ(to_float(Half{0x3C00}), 1);
  EXPECT_EQ(to_float(Half{1}), 0x1p-24F);
  EXPECT_EQ(to_float(to_half(1e9F)), 65504);
  EXPECT_TRUE(std::isinf(to_float(Half{0x7C00})));
  EXPECT_TRUE(std::isnan(to_float(to_half(NAN))));
  EXPECT_EQ(to_float(BFloat{0xC040}), -3);
}

}  // namespace hexlm::test
