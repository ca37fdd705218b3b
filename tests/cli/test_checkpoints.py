"""Each family against transformers, and checkpoints in the forms that people have them."""

import json
import struct

import pytest
from harness import MODELS, assert_answers_as, refusal, result

FAMILIES = sorted(file.parent.name for file in MODELS.glob("*/model.safetensors"))
TABLE = "model.embed_tokens.weight"


@pytest.mark.parametrize("name", FAMILIES)
def test_answers_as_transformers_does(name):
    assert_answers_as(MODELS / name / "expected.json", MODELS / name)


def test_a_lora_adapter_answers_as_peft_does():
    assert_answers_as(MODELS / "llama-lora/expected.json", MODELS / "llama-lora", "--base", MODELS / "llama")


@pytest.mark.parametrize("name", ["llama", "llama3", "llama-linear", "qwen2", "phi3"])
@pytest.mark.parametrize("type_key", ["type", "rope_type"])
def test_rope_as_transformers_4_saved_it(copy_of, name, type_key):
    model = copy_of(name)
    rope = model.config.pop("rope_parameters")
    model.config |= {key: rope.pop(key) for key in ("rope_theta", "partial_rotary_factor") if key in rope}
    kind = rope.pop("rope_type")
    rope.pop("type", None)
    model.config["rope_scaling"] = None if kind == "default" else rope | {type_key: kind}
    model.config["torch_dtype"] = model.config.pop("dtype")
    model.assert_unchanged()


@pytest.mark.parametrize("is_multimodal", [False, True])
def test_gemma3_as_transformers_4_saved_it(copy_of, is_multimodal):
    model = copy_of("gemma3")
    ropes = model.config.pop("rope_parameters")
    del model.config["layer_types"]
    model.config |= {
        "rope_theta": ropes["full_attention"].pop("rope_theta"),
        "rope_local_base_freq": ropes["sliding_attention"]["rope_theta"],
        "rope_scaling": ropes["full_attention"],
        "sliding_window_pattern": 2,
    }
    if is_multimodal:
        model.rename(lambda key: "language_model." + key)
        model.tensors["vision_tower.vision_model.post_layernorm.weight"] = ("F32", [1], bytes(4))
        model.config = {"model_type": "gemma3", "text_config": model.config}
    model.assert_unchanged()


def test_gemma4_as_it_was_published(copy_of):
    model = copy_of("gemma4")
    del model.config["per_layer_config"]
    model.config["global_head_dim"] = 32
    model.tensors["model.layers.3.self_attn.k_proj.weight"] = model.tensors["model.layers.1.self_attn.k_proj.weight"]
    model.rename(lambda key: key.replace("model.", "model.language_model.", 1))
    model.tensors["model.audio_tower.output_proj.weight"] = ("F32", [1], bytes(4))
    model.config = {"model_type": "gemma4", "text_config": model.config}
    model.assert_unchanged()


def test_qwen3_5_with_a_draft_layer_and_its_interval(copy_of):
    model = copy_of("qwen3_5")
    del model.config["layer_types"]
    model.config["full_attention_interval"] = 2
    model.tensors["mtp.layers.0.input_layernorm.weight"] = ("F32", [1], bytes(4))
    model.assert_unchanged()


def test_lfm2_with_its_first_keys(copy_of):
    model = copy_of("lfm2")
    del model.config["layer_types"]
    model.config |= {
        "full_attn_idxs": [1],
        "block_ff_dim": model.config.pop("intermediate_size"),
        "tie_embedding": model.config.pop("tie_word_embeddings"),
    }
    model.assert_unchanged()


def test_qwen3_moe_with_its_first_keys(copy_of):
    model = copy_of("qwen3_moe")
    model.config["num_experts"] = model.config.pop("num_local_experts")
    model.assert_unchanged()


def test_mrope_is_plain_rope_on_text(copy_of):
    model = copy_of("llama")
    model.config["rope_parameters"] |= {"rope_type": "mrope", "mrope_section": [2, 3, 3]}
    model.assert_unchanged()


def test_keys_left_at_the_default_or_null(copy_of):
    model = copy_of("llama")
    for key in ("rope_parameters", "rms_norm_eps", "hidden_act", "mlp_bias"):
        del model.config[key]
    model.config |= {"head_dim": None, "attention_bias": None}
    model.assert_unchanged()


def test_layers_without_rope_given_by_their_interval(copy_of):
    model = copy_of("smollm3")
    del model.config["no_rope_layers"], model.config["layer_types"]
    model.config["no_rope_layer_interval"] = 2
    model.assert_unchanged()


def test_windows_without_layer_types(copy_of):
    model = copy_of("qwen2")
    model.config["max_window_layers"] = model.config.pop("layer_types").index("sliding_attention")
    model.assert_unchanged()


@pytest.mark.parametrize(
    ("prefix", "head", "tower"),
    [
        ("", "", "visual."),
        ("model.language_model.", "", "model.visual."),
        ("language_model.model.", "language_model.", "visual."),
    ],
)
def test_prefixes_and_a_nested_config(copy_of, prefix, head, tower):
    model = copy_of("llama3")
    model.tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = ("F32", [1], bytes(4))
    model.rename(lambda key: prefix + key.removeprefix("model.") if key.startswith("model.") else head + key)
    model.tensors[tower + "patch_embed.weight"] = ("F32", [1], bytes(4))
    model.config = {"model_type": "some_vlm", "text_config": model.config}
    model.assert_unchanged()


@pytest.mark.parametrize("keep_table", [True, False])
def test_a_tied_table_under_either_name(copy_of, keep_table):
    model = copy_of("llama")
    model.tensors["lm_head.weight"] = model.tensors[TABLE] if keep_table else model.tensors.pop(TABLE)
    model.assert_unchanged()


def test_float32_weights(copy_of):
    model = copy_of("phi3")
    for key, (_, shape, data) in model.tensors.items():
        model.tensors[key] = ("F32", shape, b"".join(b"\0\0" + data[i : i + 2] for i in range(0, len(data), 2)))
    model.assert_unchanged()


def test_a_bom_crlf_and_key_order_change_nothing(copy_of, tmp_path):
    model = copy_of("llama")
    (tmp_path / "clean.txt").write_bytes(b"one\ntwo\n")
    (tmp_path / "saved.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    for file in [*model.path.glob("*.json"), model.path / "chat_template.jinja"]:
        text = file.read_text()
        if file.suffix == ".json":
            text = json.dumps(json.loads(text, object_pairs_hook=lambda pairs: dict(reversed(pairs))), indent=1)
        file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    clean = result("run", MODELS / "llama", "-f", tmp_path / "clean.txt", "-n", 5, "--seed", 1)
    saved = result("run", model.path, "-f", tmp_path / "saved.txt", "-n", 5, "--seed", 1)
    assert (saved["prompt_ids"], saved["logprobs"]) == (clean["prompt_ids"], clean["logprobs"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tie_word_embeddings": False}, "lacks lm_head.weight"),
        ({"num_hidden_layers": 3}, "lacks all 9 tensors model.layers.2.*"),
        (
            {"num_hidden_layers": 1},
            "has all 9 tensors model.layers.1.*, which a llama model of this config would ignore",
        ),
        ({"mlp_bias": True}, "all 2 tensors model.layers.*.mlp.up_proj.bias"),
        ({"intermediate_size": 96}, "gate_proj.weight is [128, 64], but"),
        ({"num_key_value_heads": 3}, "cannot share 3 KV heads"),
        ({"hidden_size": -1}, "hidden_size is -1"),
        ({"model_type": "mamba"}, 'model_type is "mamba", but the supported families are gemma3, gemma4'),
        ({"hidden_act": "relu"}, 'hidden_act is "relu"'),
        ({"rope_parameters": {"rope_type": "dynamic"}}, 'rope_parameters.rope_type is "dynamic"'),
        ({"rope_parameters": {"rope_type": "llama3", "factor": 8}}, "low_freq_factor"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(copy_of, change, words):
    model = copy_of("llama")
    model.config |= change
    assert words in model.refusal()


def test_a_renamed_tensor_is_refused_with_the_nearest_name(copy_of):
    model = copy_of("llama")
    model.rename(lambda key: key.replace("1.mlp.up_proj", "1.mlp.up"))
    error = model.refusal()
    assert "lacks model.layers.1.mlp.up_proj.weight" in error
    assert "nearest names found are model.layers.1.mlp.up.weight" in error


def test_a_tied_head_that_differs_is_refused(copy_of):
    model = copy_of("llama")
    dtype, shape, data = model.tensors[TABLE]
    model.tensors["lm_head.weight"] = (dtype, shape, bytes(2) + data[2:])
    assert "tie_word_embeddings is true" in model.refusal()


def test_nan_weights_are_refused(copy_of):
    model = copy_of("llama")
    dtype, shape, data = model.tensors["model.norm.weight"]
    model.tensors["model.norm.weight"] = (dtype, shape, data[:-2] + struct.pack("<H", 0x7FC0))
    assert "model.norm.weight holds NaN" in model.refusal()


def test_a_cut_off_file_is_refused(copy_of):
    file = copy_of("llama").path / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-100])
    error = refusal("run", file.parent, "-p", "a")
    assert "model.safetensors" in error
    assert "cut" in error
