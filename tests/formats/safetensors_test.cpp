#include "formats/fixtures.hpp"
#include "formats/stored.hpp"

namespace hexlm::test {
namespace {

TensorMap parse_with_header(const std::string& header, const std::string& data = "") {
  return parse_safetensors(bytes_of(packed<uint64_t>(header.size()) + header + data), "m.safetensors");
}

std::string header_entry(std::string_view name, std::string_view dtype, std::string_view shape,
                         std::string_view offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype, shape, offsets);
}

TensorMap parse_one(std::string_view dtype, std::string_view shape, std::string_view offsets, size_t data_size) {
  return parse_with_header("{" + header_entry("w", dtype, shape, offsets) + "}", std::string(data_size, '\0'));
}

}  // namespace

TEST(Safetensors, ReadsWhatTheLibraryWrote) {
  const TensorMap tensors = read_safetensors(data_path("formats/types.safetensors"));
  for (const char* name : {"F32", "F16", "BF16", "F64"}) {
    EXPECT_EQ(name_of(tensors.at(name).dtype), name);
    EXPECT_EQ(tensors.at(name).shape, (Shape{2, 3}));
    EXPECT_EQ(to_floats(tensors.at(name)), (std::vector<float>{0, 1, 2, 3, 4, 5}));
  }
  EXPECT_EQ(tensors.at("I64").data.as<int64_t>()[5], 5);
  EXPECT_EQ(tensors.at("scalar").shape, Shape{});
  EXPECT_TRUE(tensors.at("empty").data.empty());
}

// The script that wrote the first file also checks that the library reads the second.
TEST(Safetensors, WritesTheBytesThatTheLibraryAccepted) {
  const TempDir dir;
  write_safetensors(dir / "out", read_safetensors(data_path("formats/types.safetensors")));
  EXPECT_EQ(read_file(dir / "out"), read_file(data_path("formats/rewritten.safetensors")));
}

TEST(Safetensors, WrittenTensorsAreAlignedAndReadInPlace) {
  const TensorMap written = {{"a", Tensor::copy_of<uint8_t>(DType::U8, {3}, {1, 2, 3})},
                             {"b", random_tensor({5}, 1)},
                             {"c", Tensor::copy_of(DType::U8, {128}, std::vector<uint8_t>(128, 7))},
                             {"d", Tensor::copy_of<int64_t>(DType::I64, {}, {9})},
                             {"e", random_tensor({4, 4}, 2)}};
  const TempDir dir;
  write_safetensors(dir / "out", written);
  const Bytes file = map_file(dir / "out");
  const TensorMap read = parse_safetensors(file, "out");
  ASSERT_EQ(read.size(), written.size());
  for (const auto& [name, tensor] : read) {
    EXPECT_EQ(tensor.shape, written.at(name).shape);
    EXPECT_EQ(tensor.data.text(), written.at(name).data.text());
    const auto offset = reinterpret_cast<uintptr_t>(tensor.data.data()) - reinterpret_cast<uintptr_t>(file.data());
    EXPECT_LT(offset, file.size()) << name << " was copied";
    EXPECT_EQ(offset % (tensor.data.size() % kAlignment == 0 ? kAlignment : size_of(tensor.dtype)), 0U) << name;
  }
}

TEST(Safetensors, WritingRefusesATensorOfTheWrongSize) {
  const TempDir dir;
  EXPECT_REFUSED(write_safetensors(dir / "out", {{"w", {DType::F32, {2}, bytes_of("1234")}}}), "w is F32 [2]");
  EXPECT_TRUE(fs::is_empty(dir.path()));
}

TEST(Safetensors, AMisalignedTensorIsCopied) {
  for (const char* padding : {"", " ", "  ", "   "}) {
    const Tensor tensor =
        parse_with_header("{" + header_entry("w", "F32", "1", "0,4") + "}" + padding, packed(1.5F)).at("w");
    EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data.data()) % sizeof(float), 0U);
    EXPECT_EQ(to_floats(tensor), std::vector{1.5F});
  }
}

TEST(Safetensors, AFileCutAnywhereSaysSo) {
  const Bytes file = map_file(data_path("formats/types.safetensors"));
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_REFUSED(parse_safetensors(file.slice(0, size), "m.safetensors"), "m.safetensors", "cut off");
  }
}

TEST(Safetensors, OtherFilesAreNamedForWhatTheyAre) {
  EXPECT_REFUSED(parse_safetensors(bytes_of("version https://git-lfs.github.com/spec/v1\n"), "m"), "git lfs pull");
  EXPECT_REFUSED(parse_safetensors(bytes_of("<!doctype html><html>"), "m"), "web page");
  EXPECT_REFUSED(parse_safetensors(bytes_of("GGUF and so on"), "m"), "GGUF");
  EXPECT_REFUSED(parse_safetensors(bytes_of("PK\3\4 and a pickle"), "m"), "not a safetensors file");
}

TEST(Safetensors, ADamagedHeaderNamesTheTensor) {
  EXPECT_REFUSED(parse_with_header("{\"w\":"), "m.safetensors", "not valid JSON");
  EXPECT_REFUSED(parse_with_header("{\"w\":3}"), "w: dtype");
  EXPECT_REFUSED(parse_one("F8_E4M3", "1", "0,1", 1), "w: ", "F8_E4M3");
  EXPECT_REFUSED(parse_one("F32", "-1", "0,4", 4), "w: shape");
  EXPECT_REFUSED(parse_one("F32", "4294967296,4294967296", "0,0", 0), "w: ", "impossible");
  EXPECT_REFUSED(parse_one("F32", "2", "0,4", 4), "takes 8 bytes");
  EXPECT_REFUSED(parse_one("F32", "1", "4", 4), "w: data_offsets");
  EXPECT_REFUSED(parse_one("F32", "1", "0,4", 6), "2 bytes belong to no tensor");
  EXPECT_REFUSED(
      parse_with_header("{" + header_entry("a", "U8", "2", "0,2") + "," + header_entry("b", "U8", "2", "1,3") + "}",
                        "1234"),
      "b overlaps that of a");
}

TEST(Safetensors, LimitsAreStated) {
  EXPECT_REFUSED(parse_safetensors(bytes_of(packed(uint64_t{1} << 40) + "{}"), "m"), "limit is 100.0 MB");
  EXPECT_REFUSED(parse_one("U8", "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1", "0,1", 1), "limit is 16");
  EXPECT_REFUSED(parse_with_header("{\"" + std::string(2000, 'n') + "\":0}"), "limit of 1024");
  std::string header = "{";
  for (size_t i = 0; i < kMaxTensorsPerFile; ++i) header += fmt::format("\"{}\":0,", i);
  EXPECT_REFUSED(parse_with_header(header + "\"last\":0}"), "limit is 250000");
}

}  // namespace hexlm::test
