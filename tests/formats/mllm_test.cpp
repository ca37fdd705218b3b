#include "formats/mllm/mllm.hpp"

#include <cmath>

#include "base/strings.hpp"
#include "formats/fixtures.hpp"

namespace hexlm::test {
namespace {

enum MllmCode : uint32_t { MllmF32 = 0, MllmI8 = 16, MllmI32 = 18, MllmU8 = 129, MllmU16 = 130 };

struct Stored {
  uint32_t type;
  Shape shape;
  std::string data;
};
using StoredTensors = std::map<std::string, Stored>;

template <class T>
Stored stored(uint32_t type, Shape shape, const std::vector<T>& values) {
  return {type, std::move(shape), {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}};
}

std::string mllm_file(int version, const StoredTensors& tensors) {
  uint64_t index_size = 0;
  for (const auto& item : tensors) index_size += version == 1 ? 24 + item.first.size() : 352;
  std::string file = version == 1 ? packed(20012) + packed(index_size)
                                  : packed(0x519A) + packed(version) + std::string(512, '\0') +
                                        packed(static_cast<uint32_t>(tensors.size())) + packed<uint64_t>(532);
  const uint64_t data_start = file.size() + index_size;
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    const std::string extent = packed<uint64_t>(tensor.data.size()) + packed<uint64_t>(data_start + data.size());
    data += tensor.data;
    if (version == 1) {
      file += packed(static_cast<uint32_t>(name.size())).append(name).append(extent).append(packed(tensor.type));
      continue;
    }
    file += packed(0) + packed(tensor.type) + extent + packed<uint64_t>(tensor.shape.size());
    for (size_t i = 0; i < 16; ++i) file += packed(static_cast<int32_t>(i < tensor.shape.size() ? tensor.shape[i] : 0));
    file += name + std::string(256 - name.size(), '\0');
  }
  return file + data;
}

Checkpoint parse_file(std::string_view file, std::string_view config = "{}") {
  return parse_mllm(bytes_of(file), "m.mllm", Config::parse(config, "config.json"));
}

/// Linear layers of 2 outputs and 4 inputs, LPBQ's with blocks of 2.
StoredTensors qnn_export() {
  return {{"a.weight", stored<uint8_t>(MllmI8, {1, 1, 4, 2}, {1, 0x8, 2, 0xF, 3, 0xF9, 7, 0})},
          {"a.scale1", stored<uint8_t>(MllmU8, {4}, {1, 2, 16, 3})},
          {"a.scale2", stored<float>(MllmF32, {2}, {0.5F, 2})},
          {"b.weight", stored<int8_t>(MllmI8, {1, 1, 4, 2}, {1, -128, 2, 127, 3, 0, 4, -1})},
          {"b.scale", stored<float>(MllmF32, {1, 1, 1, 2}, {2, 0.5F})},
          {"b.zero_point", stored<int32_t>(MllmI32, {1, 1, 1, 2}, {0, 0})},
          {"b_input_qdq.fake_quant.observer_enabled", stored<uint8_t>(MllmU8, {1}, {1})},
          {"concat_observer.min_val", stored<float>(MllmF32, {}, {-1})},
          {"model.mllm_max_sin_embedding", stored<uint16_t>(MllmU16, {1}, {1})},
          {"norm.weight", stored<uint16_t>(MllmU16, {3}, {0, 100, 65535})},
          {"norm.scale", stored<float>(MllmF32, {1}, {0.25F})},
          {"norm.zero_point", stored<int32_t>(MllmI32, {1}, {100})}};
}

Checkpoint parse_changed_export(const std::string& name, const std::optional<Stored>& replacement) {
  StoredTensors tensors = qnn_export();
  tensors.erase(name);
  if (replacement) tensors[name] = *replacement;
  return parse_file(mllm_file(2, tensors));
}

double relative_error(const std::vector<float>& values, const std::vector<float>& reference) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < reference.size(); ++i) {
    error += std::pow(values.at(i) - reference[i], 2);
    size += std::pow(reference[i], 2);
  }
  return std::sqrt(error / size);
}

}  // namespace

TEST(Mllm, ReadsFloatsAtAnyAlignment) {
  const TensorMap types = read_safetensors(data_path("formats/types.safetensors"));
  StoredTensors tensors = {{"0", stored<uint8_t>(MllmU8, {1}, {0})}};
  for (const auto& [name, code] : {std::pair{"F32", 0U}, {"F16", 1U}, {"BF16", 128U}}) {
    tensors[name] = {code, {2, 3}, std::string(types.at(name).data.text())};
  }
  for (const int version : {1, 2}) {
    const Checkpoint checkpoint = parse_file(mllm_file(version, tensors));
    for (const char* name : {"F32", "F16", "BF16"}) {
      EXPECT_EQ(checkpoint.shape_of(name), (version == 1 ? Shape{6} : Shape{2, 3}));
      EXPECT_EQ(name_of(checkpoint.read(name).dtype), name);
      EXPECT_EQ(values_of(checkpoint, name), (std::vector<float>{0, 1, 2, 3, 4, 5}));
    }
  }
}

TEST(Mllm, DecodesGgmlBlocksAsTheGgufPackageDoes) {
  const TensorMap oracle = read_safetensors(data_path("formats/ggml.safetensors"));
  for (const auto& [name, code] :
       std::map<std::string, uint32_t>{{"Q4_0", 2}, {"Q8_0", 8}, {"Q4_K", 12}, {"Q6_K", 14}}) {
    const Stored blocks{code, {2, 256}, std::string(oracle.at(name + ".blocks").data.text())};
    for (const int version : {1, 2}) {
      const Checkpoint checkpoint = parse_file(mllm_file(version, {{"w.weight", blocks}}));
      EXPECT_EQ(checkpoint.storage_of("w.weight"), name);
      EXPECT_EQ(checkpoint.read("w.weight").shape, (version == 1 ? Shape{512} : Shape{2, 256}));
      EXPECT_EQ(values_of(checkpoint, "w.weight"), to_floats(oracle.at(name + ".values"))) << name;
    }
  }
}

TEST(Mllm, FoldsTheExportForQnn) {
  for (const int version : {1, 2}) {
    const Checkpoint checkpoint = parse_file(mllm_file(version, qnn_export()));
    EXPECT_EQ(format_list(checkpoint.names()), "a.weight, b.weight, norm.weight");
    EXPECT_EQ(checkpoint.shape_of("a.weight"), (version == 1 ? Shape{8} : Shape{2, 4}));
    EXPECT_EQ(values_of(checkpoint, "a.weight"), (std::vector<float>{0.5, 1, 3, 7, -256, -32, -42, 0}));
    EXPECT_EQ(values_of(checkpoint, "b.weight"), (std::vector<float>{2, 4, 6, 8, -64, 63.5, 0, -0.5}));
    EXPECT_EQ(values_of(checkpoint, "norm.weight"), (std::vector<float>{-25, 0, 16358.75}));

    const IntegerMatrix lpbq = checkpoint.read_integers("a.weight").value();
    EXPECT_EQ((std::vector{lpbq.rows, lpbq.columns, lpbq.block}), (std::vector{2, 4, 2}));
    EXPECT_EQ(lpbq.values, (std::vector<int8_t>{1, 2, 3, 7, -8, -1, -7, 0}));
    EXPECT_EQ(lpbq.block_scales, (std::vector<uint8_t>{1, 2, 16, 3}));
    EXPECT_EQ(lpbq.channel_scales, (std::vector<float>{0.5, 2}));

    const IntegerMatrix int8 = checkpoint.read_integers("b.weight").value();
    EXPECT_EQ(int8.block, 0);
    EXPECT_EQ(int8.values, (std::vector<int8_t>{1, 2, 3, 4, -128, 127, 0, -1}));
    EXPECT_FALSE(checkpoint.read_integers("norm.weight"));
  }
}

TEST(Mllm, AsymmetricInt8ReadsOnlyAsFloats) {
  const Checkpoint checkpoint = parse_changed_export("b.zero_point", stored<int32_t>(MllmI32, {2}, {1, 0}));
  EXPECT_EQ(values_of(checkpoint, "b.weight"), (std::vector<float>{0, 2, 4, 6, -64, 63.5, 0, -0.5}));
  EXPECT_FALSE(checkpoint.read_integers("b.weight"));
}

TEST(Mllm, TheConfigMustNotContradictTheBlockSize) {
  const std::string file = mllm_file(2, qnn_export());
  EXPECT_EQ(parse_file(file, R"({"linear_block_size": 2})").storage_of("a.weight"), "LPBQ2");
  EXPECT_REFUSED(parse_file(file, R"({"linear_block_size": 32})"),
                 "a has 2 scales per channel for 4 inputs, so its block size is 2, but config.json says "
                 "linear_block_size = 32",
                 "set linear_block_size to 2 or remove it");
}

TEST(Mllm, ScalesMustFitTheirWeight) {
  EXPECT_REFUSED(parse_changed_export("a.scale2", {}), "a.scale2 is missing");
  EXPECT_REFUSED(parse_changed_export("a.scale1", {}), "a.weight is I8", "original checkpoint");
  EXPECT_REFUSED(parse_changed_export("a.scale1", stored<uint8_t>(MllmU8, {1}, {1})), "fits no block size");
  EXPECT_REFUSED(parse_changed_export("a.scale1", stored<uint8_t>(MllmU8, {2}, {1, 17})), "a.scale1 holds 17");
  EXPECT_REFUSED(parse_changed_export("a.scale1", stored<float>(MllmF32, {2}, {1, 1})), "is F32, but must be U8");
  EXPECT_REFUSED(parse_changed_export("a.scale2", stored<float>(MllmF32, {2}, {1, NAN})), "a.scale2 holds nan");
  EXPECT_REFUSED(parse_changed_export("a.scale2", stored<float>(MllmF32, {0}, {})), "a.scale2 is empty");
  EXPECT_REFUSED(parse_changed_export("b.scale", stored<float>(MllmF32, {1}, {1})), "b.weight is [1, 1, 4, 2]");
  EXPECT_REFUSED(parse_changed_export("norm.scale", stored<float>(MllmF32, {2}, {1, 1})), "norm.scale has 2 values");
}

TEST(Mllm, UnreadableTypesAreRefusedByName) {
  for (const auto& [code, name] :
       {std::pair{19U, "Q4_0_4_4"}, {22U, "Q8_0_4_4"}, {134U, "KleidiAI"}, {99U, "type 99"}}) {
    const std::string file = mllm_file(2, {{"w.weight", {code, {32}, std::string(18, '\0')}}});
    expect_parts(error_of([&] { parse_file(file); }), {"m.mllm: w.weight", name, "original checkpoint"});
  }
}

TEST(Mllm, ADamagedFileSaysHow) {
  for (const int version : {1, 2}) {
    const std::string file = mllm_file(version, {{"w", stored<float>(MllmF32, {2}, {1, 2})}});
    for (size_t size = 0; size < file.size(); ++size) EXPECT_REFUSED(parse_file(file.substr(0, size)), "cut off");
  }
  EXPECT_REFUSED(parse_file("version https://git-lfs.github.com/spec/v1"), "Git LFS");
  EXPECT_REFUSED(parse_file("something else"), "not an .mllm file");
  EXPECT_REFUSED(parse_file(mllm_file(3, {})), "version 3");
  EXPECT_REFUSED(parse_file(mllm_file(2, {{"w", stored<float>(MllmF32, {3}, {1, 2})}})), "w: F32 [3] cannot take 8");
  EXPECT_REFUSED(parse_file(mllm_file(2, {{"w", stored<float>(MllmF32, {-1, -2}, {1, 2})}})), "impossible");
  EXPECT_REFUSED(parse_file(mllm_file(2, {{"w", stored<float>(MllmF32, Shape(17, 1), {1})}})), "limit is 16");
  EXPECT_REFUSED(parse_file(mllm_file(2, {}).replace(520, 4, packed(-1))), "limit of 250000");
}

TEST(Mllm, IsKnownByItsNameOrItsStart) {
  const TempDir dir;
  write_file(dir / "model.bin", mllm_file(1, {}));
  write_file(dir / "pointer.mllm", "version https://git-lfs");
  write_file(dir / "other.bin", "");
  EXPECT_TRUE(is_mllm(dir / "model.bin"));
  EXPECT_TRUE(is_mllm(dir / "pointer.mllm"));
  EXPECT_FALSE(is_mllm(dir / "other.bin"));
  EXPECT_FALSE(is_mllm(dir.path()));
}

TEST(Mllm, TheExportThatMllmWroteIsCloseToItsFloatModel) {
  const auto data = environment("HEXLM_SHARED_DATA");
  if (!data) GTEST_SKIP() << "HEXLM_SHARED_DATA does not name a folder with mllm's own files in mllm/";
  const fs::path folder = fs::path(*data) / "mllm";
  const Config config = Config::load(folder / "config.json");
  const Checkpoint exact = open_mllm(folder / "float.mllm", config);
  const Checkpoint quantized = open_mllm(folder / "lpbq.mllm", config);
  EXPECT_EQ(quantized.names().size(), exact.names().size() + 1);  // the head
  const std::map<std::string, double> tolerances = {{"U16", 0.001}, {"W8A16", 0.01}, {"LPBQ16", 0.12}};
  for (const std::string& name : quantized.names()) {
    const std::string original = exact.has(name) ? name : "model.embed_tokens.weight";
    EXPECT_EQ(quantized.shape_of(name), exact.shape_of(original));
    EXPECT_LT(relative_error(values_of(quantized, name), values_of(exact, original)),
              tolerances.at(quantized.storage_of(name)))
        << name;
  }
}

}  // namespace hexlm::test
