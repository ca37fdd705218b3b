#include "formats/fixtures.hpp"

namespace hexlm::test {

class CheckpointFolder : public ::testing::Test {
 protected:
  static constexpr const char* kFirst = "model-00001-of-00002.safetensors";
  static constexpr const char* kSecond = "model-00002-of-00002.safetensors";

  CheckpointFolder() { write_file(dir / "config.json", R"({"hidden_size": 4})"); }

  void write_index(std::string_view place_of_b) const {
    write_file(dir / "model.safetensors.index.json",
               fmt::format(R"({{"weight_map": {{"a": "{}", "b": "{}"}}}})", kFirst, place_of_b));
  }

  void write_shards() const {
    write_safetensors(dir / kFirst, {{"a", a}});
    write_safetensors(dir / kSecond, {{"b", b}});
    write_index(kSecond);
  }

  Checkpoint open() const { return open_checkpoint(dir.path()); }

  void expect_both_tensors() const {
    const Checkpoint checkpoint = open();
    EXPECT_EQ(checkpoint.config().get<int>("hidden_size"), 4);
    EXPECT_EQ(checkpoint.names(), (std::vector<std::string>{"a", "b"}));
    EXPECT_EQ(checkpoint.shape_of("a"), a.shape);
    EXPECT_EQ(values_of(checkpoint, "a"), to_floats(a));
    EXPECT_EQ(values_of(checkpoint, "b"), to_floats(b));
    EXPECT_FALSE(checkpoint.read_integers("a"));
  }

  TempDir dir;
  Tensor a = random_tensor({2, 4}, 1);
  Tensor b = random_tensor({4}, 2);
};

TEST_F(CheckpointFolder, OneFileUnderAnyName) {
  write_safetensors(dir / "model.safetensors", {{"a", a}, {"b", b}});
  expect_both_tensors();
  fs::rename(dir / "model.safetensors", dir / "tuned.safetensors");
  write_file(dir / "._tuned.safetensors", "left by macOS");
  expect_both_tensors();
  write_safetensors(dir / "other.safetensors", {{"a", a}});
  EXPECT_REFUSED(open(), "several sets", "other.safetensors, tuned.safetensors");
}

TEST_F(CheckpointFolder, ShardsWithOrWithoutAnIndex) {
  write_shards();
  expect_both_tensors();
  fs::remove(dir / "model.safetensors.index.json");
  expect_both_tensors();
}

TEST_F(CheckpointFolder, AMissingShardIsNamed) {
  write_shards();
  fs::remove(dir / kFirst);
  EXPECT_REFUSED(open(), "lacks 1 of its 2", kFirst);
  fs::remove(dir / "model.safetensors.index.json");
  EXPECT_REFUSED(open(), "lacks 1 of its 2", kFirst);
}

TEST_F(CheckpointFolder, ADamagedShardIsNamed) {
  write_shards();
  fs::resize_file(dir / kSecond, fs::file_size(dir / kSecond) - 1);
  EXPECT_REFUSED(open(), kSecond, "cut off");
  write_file(dir / kSecond, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 80\n");
  EXPECT_REFUSED(open(), kSecond, "Git LFS pointer");
}

TEST_F(CheckpointFolder, ShardsMustAgreeWithTheirIndex) {
  write_shards();
  write_safetensors(dir / kSecond, {{"c", b}});
  EXPECT_REFUSED(open(), "puts b in", kSecond);
  write_safetensors(dir / kSecond, {{"a", a}, {"b", b}});
  EXPECT_REFUSED(open(), kSecond, "holds a");
  write_index("../elsewhere.safetensors");
  EXPECT_REFUSED(open(), "weight_map.b", "outside");
}

TEST_F(CheckpointFolder, EachFloatTypeGivesTheSameValues) {
  fs::copy_file(data_path("formats/types.safetensors"), dir / "model.safetensors");
  const Checkpoint checkpoint = open();
  for (const char* name : {"F16", "BF16", "F64"}) EXPECT_EQ(values_of(checkpoint, name), values_of(checkpoint, "F32"));
  EXPECT_EQ(checkpoint.read("BF16").data.data(), checkpoint.read("BF16").data.data());
  EXPECT_EQ(checkpoint.read("F64").dtype, DType::F32);
  EXPECT_EQ(checkpoint.storage_of("F64"), "F64");
  EXPECT_REFUSED(checkpoint.read("I64"), "I64: expected floating-point");
  EXPECT_REFUSED(checkpoint.read("BF17"), "no tensor BF17", "nearest names are BF16");
}

TEST_F(CheckpointFolder, OtherFormatsAreRefusedByName) {
  EXPECT_REFUSED(open(), "has no weights");
  write_file(dir / "q4.gguf", "");
  EXPECT_REFUSED(open(), "q4.gguf", "original checkpoint");
  write_file(dir / "pytorch_model.bin", "");
  EXPECT_REFUSED(open(), "pytorch_model.bin", "save_pretrained");
}

TEST_F(CheckpointFolder, QuantizedWeightsAreRefusedByMethod) {
  write_shards();
  write_file(dir / "config.json", R"({"quantization_config": {"quant_method": "awq"}})");
  EXPECT_REFUSED(open(), "quantization_config", "awq", "original checkpoint");
  write_file(dir / "config.json", R"({"hidden_size": 4, "quantization_config": null})");
  expect_both_tensors();
}

TEST_F(CheckpointFolder, WhatIsNoCheckpointSaysWhy) {
  EXPECT_REFUSED(open_checkpoint(dir / "absent"), "absent", "No such file");
  EXPECT_REFUSED(open_checkpoint(dir / "config.json"), "is a file");
  fs::rename(dir / "config.json", dir / "params.json");
  EXPECT_REFUSED(open(), "no config.json", "params.json");
}

}  // namespace hexlm::test
