#include "formats/lora/lora.hpp"

#include "formats/fixtures.hpp"
#include "formats/weight_files.hpp"

namespace hexlm::test {
namespace {

fs::path lora_path(const fs::path& name) { return data_path("formats/lora" / name); }

/// `merged` has all of PyTorch's names, so both of a tied pair.
void expect_as_peft_merged(const Checkpoint& checkpoint, const TensorMap& merged) {
  const bool tied = checkpoint.config().get<bool>("tie_word_embeddings");
  EXPECT_EQ(checkpoint.names().size(), merged.size() - (tied ? 1 : 0));
  EXPECT_EQ(checkpoint.config().get<int>("vocab_size"), merged.at("lm_head.weight").shape[0]);
  for (const auto& [name, expected] : merged) {
    const std::string ours = tied && name == "lm_head.weight" ? "model.embed_tokens.weight" : name;
    EXPECT_EQ(checkpoint.shape_of(ours), expected.shape) << name;
    EXPECT_THAT(values_of(checkpoint, ours), ::testing::Pointwise(::testing::FloatNear(1e-5F), to_floats(expected)))
        << name;
  }
}

}  // namespace

TEST(Lora, MergesAsPeftDoes) {
  int adapters = 0;
  for (const std::string& name : files_in(lora_path(""))) {
    const fs::path folder = lora_path(name);
    if (!is_adapter(folder)) continue;
    SCOPED_TRACE(name);
    expect_as_peft_merged(merge_adapter(open_checkpoint(adapter_base(folder)), folder),
                          read_safetensors(folder / "merged.safetensors"));
    ++adapters;
  }
  EXPECT_EQ(adapters, 22);
}

TEST(Lora, TheBaseMayHaveOtherPrefixes) {
  const Checkpoint base = open_checkpoint(lora_path("untied"));
  const auto expected = values_of(merge_adapter(base, lora_path("plain")), "model.layers.0.mlp.down_proj.weight");
  for (const std::string prefix : {"", "model.language_model.", "language_model.model."}) {
    Checkpoint::Entries entries;
    for (const auto& [name, entry] : base.entries()) {
      entries[name.starts_with("model.") ? prefix + name.substr(6) : name] = entry;
    }
    const Checkpoint merged = merge_adapter({"base", base.config(), entries}, lora_path("plain"));
    EXPECT_EQ(values_of(merged, prefix + "layers.0.mlp.down_proj.weight"), expected);
  }
}

TEST(Lora, ATiedTableMayBeStoredOnlyAsTheHead) {
  const Checkpoint base = open_checkpoint(lora_path("tied"));
  Checkpoint::Entries entries = base.entries();
  entries["lm_head.weight"] = entries.extract("model.embed_tokens.weight").mapped();
  expect_as_peft_merged(merge_adapter({"base", base.config(), entries}, lora_path("tied-saved-head")),
                        read_safetensors(lora_path("tied-saved-head/merged.safetensors")));
}

class LoraFolder : public ::testing::Test {
 protected:
  LoraFolder() {
    configure("");
    write_safetensors(dir / kAdapterWeights, factors);
  }

  /// Later keys override earlier ones.
  void configure(std::string_view settings) const {
    write_file(dir / kAdapterConfig,
               fmt::format(R"({{"peft_type": "LORA", "r": 2{}{}}})", settings.empty() ? "" : ", ", settings));
  }

  void merge() const { merge_adapter(open_checkpoint(lora_path("untied")), dir.path()); }

  void merge_with(TensorMap changes) const {
    changes.insert(factors.begin(), factors.end());
    write_safetensors(dir / kAdapterWeights, changes);
    merge();
  }

  TempDir dir;
  std::string module = "base_model.model.model.layers.0.self_attn.q_proj";
  TensorMap factors = {{module + ".lora_A.weight", random_tensor({2, 4}, 1)},
                       {module + ".lora_B.weight", random_tensor({4, 2}, 2)}};
};

TEST_F(LoraFolder, NamesItsBase) {
  EXPECT_REFUSED(adapter_base(dir.path()), "base_model_name_or_path", "--base");
  configure(R"("base_model_name_or_path": "acme/tiny")");
  EXPECT_EQ(adapter_base(dir.path()), "acme/tiny");
  configure(R"("base_model_name_or_path": "acme/tiny", "revision": "v2")");
  EXPECT_EQ(adapter_base(dir.path()), "acme/tiny@v2");
}

TEST_F(LoraFolder, AConfigLeftBesideAMergedModelIsNoAdapter) {
  write_file(dir / "config.json", "{}");
  EXPECT_TRUE(is_adapter(dir.path()));
  fs::remove(dir / kAdapterWeights);
  EXPECT_FALSE(is_adapter(dir.path()));
  EXPECT_FALSE(is_adapter(dir / "absent"));
  EXPECT_FALSE(is_adapter(dir / "config.json"));
}

TEST_F(LoraFolder, OtherKindsAreRefusedByName) {
  for (const auto& [settings, name] : {std::pair{R"("peft_type": "IA3")", "IA3"},
                                       {R"("peft_type": "PREFIX_TUNING")", "PREFIX_TUNING"},
                                       {R"("init_lora_weights": "pissa_niter_4")", "pissa"},
                                       {R"("layer_replication": [[0, 1], [0, 1]])", "layer_replication"},
                                       {R"("alora_invocation_tokens": [1])", "alora_invocation_tokens"},
                                       {R"("use_qalora": true)", "use_qalora"}}) {
    configure(settings);
    const std::string_view part = name;
    EXPECT_REFUSED(merge(), kAdapterConfig, part);
    EXPECT_REFUSED(adapter_base(dir.path()), part);
  }
}

TEST_F(LoraFolder, TheConfigMustFitTheTensors) {
  configure(R"("r": 3)");
  EXPECT_REFUSED(merge(), "q_proj has A of [2, 4]", "rank 3");
  configure(R"("r": 0)");
  EXPECT_REFUSED(merge(), "rank of 0");
  configure(R"("use_dora": true)");
  EXPECT_REFUSED(merge(), "q_proj.lora_magnitude_vector is missing");
  configure(R"("alpha_pattern": {"[": 1})");
  EXPECT_REFUSED(merge(), "alpha_pattern.[", "regular expression");
}

TEST_F(LoraFolder, EveryTensorMustFitTheBase) {
  EXPECT_REFUSED(merge_with({{module + ".lora_A.weight", random_tensor({2, 8}, 1)}}), "is [4, 8] here, but [4, 4]");
  EXPECT_REFUSED(merge_with({{module + ".lora_E", random_tensor({2}, 1)}}), "q_proj.lora_E is no part");
  EXPECT_REFUSED(merge_with({{"model.norm.weight", random_tensor({5}, 1)}}), "is [5] here, but [4]");
  EXPECT_REFUSED(merge_with({{"score.weight", random_tensor({2, 4}, 1)}}), "score.weight matches nothing");
  EXPECT_REFUSED(merge_with({{"model.layers.1.mlp.up_proj.lora_A.weight", random_tensor({2, 4}, 1)},
                             {"model.layers.1.mlp.up_proj.lora_B.weight", random_tensor({6, 2}, 1)}}),
                 kAdapterWeights, "layers.1.mlp.up_proj.weight matches nothing", "layers.0.mlp.up_proj.weight");
  factors.erase(module + ".lora_B.weight");
  EXPECT_REFUSED(merge_with({}), "q_proj.lora_B.weight is missing");
}

TEST_F(LoraFolder, TheWeightsMustBeThere) {
  write_safetensors(dir / kAdapterWeights, {});
  EXPECT_REFUSED(merge(), "no tensors");
  fs::rename(dir / kAdapterWeights, dir / "adapter_model.bin");
  EXPECT_REFUSED(merge(), "adapter_model.bin", "save_pretrained");
}

}  // namespace hexlm::test
