#include "base/files.hpp"

#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "support/support.hpp"

namespace hexlm::test {

using namespace std::string_literals;

TEST(Files, TextReadsTheSameHoweverItWasSaved) {
  const TempDir dir;
  for (const std::string& saved : {"a\n\xF0\x9F\x98\x80"s, "\xEF\xBB\xBF\x61\r\n\xF0\x9F\x98\x80"s,
                                   "\xFF\xFE\x61\0\r\0\n\0\x3D\xD8\0\xDE"s, "\xFE\xFF\0\x61\0\n\xD8\x3D\xDE\0"s}) {
    write_file(dir / "text", saved);
    EXPECT_EQ(read_text(dir / "text"), "a\n\xF0\x9F\x98\x80");
  }
}

TEST(Files, AnUncommittedFileLeavesTheOldOneAlone) {
  const TempDir dir;
  write_file(dir / "file", "old");
  AtomicFile(dir / "file").write("new");
  EXPECT_EQ(read_file(dir / "file"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(dir.path()), {}), 1);
}

TEST(Files, ErrorsNameTheFile) {
  const TempDir dir;
  EXPECT_THAT(error_of([&] { map_file(dir / "absent"); }), AllOf(HasSubstr("absent"), HasSubstr("No such file")));
  EXPECT_THAT(error_of([&] { read_file(dir.path()); }), HasSubstr("Is a directory"));
}

TEST(Json, RefusesWithThePlaceOrTheLimit) {
  EXPECT_THAT(error_of([] { parse_json("{\n\"a\": }", "f.json"); }), AllOf(HasSubstr("f.json"), HasSubstr("line 2")));
  EXPECT_THAT(error_of([] { parse_json(std::string(100000, '['), "f.json"); }), HasSubstr("limit of 64"));
  EXPECT_EQ(parse_json("\"\\\"" + std::string(100, '[') + "\"", "f.json").get<std::string>().size(), 101U);
}

}  // namespace hexlm::test
