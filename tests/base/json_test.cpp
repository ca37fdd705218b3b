#include "base/json.hpp"

#include <nlohmann/json.hpp>

#include "support/support.hpp"

namespace hexlm::test {
namespace {

TEST(OrderedJson, IsReadAsTheLibraryReadsIt) {
  for (const char* text : {"null", "[]", "{}", R"("a")",
                           R"({"b": [1, -2, 0.5, {"z": {}, "y": [[]]}], "a": true, "b": 18446744073709551615})",
                           R"([["key", 1]])", R"({"b": [1, -2, 0.5, {"z": {}, "y": [[]]}], "a": false})"})
    EXPECT_EQ(parse_ordered_json(text, "it").dump(), OrderedJson::parse(text).dump());
  for (const char* text : {"", "[1,]", "{} 1", "1e999"})
    EXPECT_THAT(error_of([&] { parse_ordered_json(text, "it"); }), HasSubstr("it is not valid JSON")) << text;
}

}  // namespace
}  // namespace hexlm::test
