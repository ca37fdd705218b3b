#!/usr/bin/env python3
"""Has safetensors, gguf and PEFT write the files in this folder, which are the oracles of tests/formats.

rewritten.safetensors alone is hexlm's: what write_safetensors makes of types.safetensors. It is only checked here.
"""

import shutil
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import peft
import torch
import transformers
from safetensors.torch import load_file, save_file

HERE = Path(__file__).resolve().parent
LORA = HERE / "lora"

# Where each ggml block keeps its float16 scales. Random bytes there could be infinite.
SCALE_OFFSETS = {"Q4_0": [0], "Q8_0": [0], "Q4_K": [0, 2], "Q6_K": [208]}

LINEARS = ["q_proj", "v_proj", "down_proj"]
TABLES = ["embed_tokens", "lm_head"]

# Each adapter's LoraConfig. A name that begins with "tied" is for the base with a tied head.
ADAPTERS: dict[str, dict[str, Any]] = {
    "plain": {},
    "rslora": {"use_rslora": True},
    "patterns": {
        "rank_pattern": {"v_proj": 3},
        "alpha_pattern": {r"layers\.\d+\.mlp\.down_proj": 11, "proj": 99},
    },
    "dora": {"use_dora": True, "target_modules": [*LINEARS, "embed_tokens"]},
    "biases": {"bias": "all", "lora_bias": True, "target_modules": ["q_proj"]},
    "saved": {"modules_to_save": ["norm", "lm_head"]},
    "tables": {"target_modules": TABLES},
    "resized": {},
    "tied-tables": {"target_modules": TABLES},
    "tied-saved-head": {"modules_to_save": ["lm_head"]},
    "tied-saved-table": {"modules_to_save": ["embed_tokens"]},
    "tied-kept": {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
    "tied-resized": {},
    "tied-saved-resized": {"modules_to_save": TABLES},
    "tied-head": {"target_modules": ["lm_head"]},
    "tied-table": {"target_modules": ["embed_tokens"]},
    "tied-table-kept": {"target_modules": ["embed_tokens"], "ensure_weight_tying": True},
    "tokens": {"trainable_token_indices": [7, 2]},
    "tokens-of-both": {"trainable_token_indices": {"embed_tokens": [1], "lm_head": [3, 4]}},
    "tied-tokens": {"trainable_token_indices": [7, 2]},
    "tied-tokens-resized": {"trainable_token_indices": {"embed_tokens": [10, 11]}},
    "tied-tokens-of-both": {"trainable_token_indices": {"embed_tokens": [1], "lm_head": [3, 4]}},
}


def make_types() -> None:
    types = {
        "F32": torch.float32,
        "F16": torch.float16,
        "BF16": torch.bfloat16,
        "F64": torch.float64,
        "I64": torch.int64,
        "U8": torch.uint8,
        "BOOL": torch.bool,
    }
    tensors = {name: torch.arange(6).reshape(2, 3).to(dtype) for name, dtype in types.items()}
    tensors |= {"scalar": torch.tensor(1.0), "empty": torch.zeros(0, 4), "wide": torch.ones(2, 32).half()}
    save_file(tensors, HERE / "types.safetensors", metadata={"format": "pt"})

    rewritten = load_file(HERE / "rewritten.safetensors")
    assert rewritten.keys() == tensors.keys()
    assert all(rewritten[name].dtype == it.dtype and rewritten[name].equal(it) for name, it in tensors.items())


def make_ggml() -> None:
    random = np.random.default_rng(0)
    tensors = {}
    for name, offsets in SCALE_OFFSETS.items():
        kind = gguf.GGMLQuantizationType[name]
        block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        blocks = random.integers(0, 256, (512 // block_values, block_bytes), dtype=np.uint8)
        for offset in offsets:
            blocks[:, offset : offset + 2] = random.normal(0, 0.01, (len(blocks), 1)).astype(np.float16).view(np.uint8)
        tensors[f"{name}.blocks"] = torch.from_numpy(blocks)
        tensors[f"{name}.values"] = torch.from_numpy(gguf.dequantize(blocks, kind).reshape(2, 256))
    save_file(tensors, HERE / "ggml.safetensors")


def make_base(name: str) -> None:
    config = transformers.AutoConfig.for_model(
        "llama",
        vocab_size=10,
        hidden_size=4,
        intermediate_size=6,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=1,
        attention_bias=True,
        tie_word_embeddings=name == "tied",
    )
    auto_model: Any = transformers.AutoModelForCausalLM
    model = auto_model.from_config(config)
    for parameter in model.parameters():
        parameter.data.normal_()
    model.to(torch.bfloat16).save_pretrained(LORA / name)
    (LORA / name / "generation_config.json").unlink()


def make_adapter(name: str, settings: dict[str, Any]) -> None:
    folder = LORA / name
    base = "tied" if name.startswith("tied") else "untied"

    def load_base() -> Any:
        model = transformers.AutoModelForCausalLM.from_pretrained(LORA / base, dtype=torch.float32)
        if name.endswith("resized"):
            model.resize_token_embeddings(12, mean_resizing=False)
        return model

    settings = {"r": 2, "lora_alpha": 5, "target_modules": LINEARS, **settings}
    config = peft.LoraConfig(**settings)
    model = peft.get_peft_model(load_base(), config)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data.normal_()
    model.save_pretrained(str(folder))
    config.base_model_name_or_path = f"../{base}"
    config.save_pretrained(str(folder))
    (folder / "README.md").unlink()

    # merge_and_unload would change both of a tied pair, so these two are read off what the trained modules compute.
    with torch.no_grad():
        table = model.get_input_embeddings()(torch.arange(model.config.vocab_size))
        head = model.get_output_embeddings()(torch.eye(model.config.hidden_size)).T
    merged = peft.PeftModel.from_pretrained(load_base(), folder).merge_and_unload().state_dict()
    merged |= {"model.embed_tokens.weight": table, "lm_head.weight": head}
    save_file({key: value.contiguous().clone() for key, value in merged.items()}, folder / "merged.safetensors")


def main() -> None:
    torch.manual_seed(0)
    make_ggml()
    shutil.rmtree(LORA, ignore_errors=True)
    for base in ("untied", "tied"):
        make_base(base)
    for name, settings in ADAPTERS.items():
        make_adapter(name, settings)
    make_types()


if __name__ == "__main__":
    main()
