#!/usr/bin/env python3
"""Has transformers write the tiny random checkpoints in tests/data/models, each with its own answers.

Needs torch, transformers 5 and peft. The results are committed, so the tests need none of them.

    tools/make_test_models.py [NAME...]
"""

import argparse
import itertools
import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import peft
import tokenizers
import torch
import transformers
from ills import plant_ills

MODELS = Path(__file__).resolve().parent.parent / "tests" / "data" / "models"
ADAPTER, ADAPTER_BASE = "llama-lora", "llama"

VOCABULARY = 320
WINDOW = 28
ORIGINAL_LENGTH = 32  # what RoPE scaling takes the model to have been trained on
NEW_TOKENS = 12
# The answer to the second prompt crosses WINDOW and then ORIGINAL_LENGTH; the third prompt starts past both.
PROMPT_LENGTHS = (5, 26, 70)
MIN_MARGIN = 0.01  # between the two best logits, so that rounding cannot change a greedy token
MIN_DISTINCT = 6  # tokens in an answer: one that repeats itself says little about positions

TEXT = (
    "The keeper of the lighthouse wrote the weather in a notebook every morning. "
    "When the wind turned north, the boats stayed in the harbour and the nets were mended on the stones. "
    "In the evening she counted the ships that passed, and then she lit the lamp again. "
    "The user asks, the system listens, and the assistant answers in a line or two."
)

TEMPLATE = """\
{%- for turn in messages -%}
{{ '<|im_start|>' ~ turn.role ~ '\\n' ~ turn.content ~ '<|im_end|>\\n' }}
{%- endfor -%}
{%- if add_generation_prompt -%}
{{ '<|im_start|>assistant\\n' }}
{%- endif -%}
"""

COMMON: dict[str, Any] = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "tie_word_embeddings": False,
    "bos_token_id": 0,
    "pad_token_id": 0,
    "eos_token_id": 2,
}


def scaled_rope(kind: str, **settings: Any) -> dict[str, Any]:
    return {
        "rope_type": kind,
        "rope_theta": 10000.0,
        "original_max_position_embeddings": ORIGINAL_LENGTH,
        **settings,
    }


def ramp(count: int, step: float) -> list[float]:
    return [1.0 + step * (i + 1) for i in range(count)]


CONFIGS: dict[str, dict[str, Any]] = {
    "llama": {"model_type": "llama", "tie_word_embeddings": True},
    "llama3": {
        "model_type": "llama",
        "vocab_size": VOCABULARY + 32,
        "head_dim": 32,
        "intermediate_size": 96,
        "rope_parameters": scaled_rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0),
    },
    "llama-linear": {
        "model_type": "llama",
        "attention_bias": True,
        "mlp_bias": True,
        "rope_parameters": {"rope_type": "linear", "rope_theta": 10000.0, "factor": 4.0},
    },
    "qwen2": {
        "model_type": "qwen2",
        "hidden_size": 72,
        "intermediate_size": 100,
        "use_sliding_window": True,
        "sliding_window": WINDOW,
        "max_window_layers": 1,
        "rope_parameters": scaled_rope("yarn", factor=8.0),
    },
    "qwen3": {
        "model_type": "qwen3",
        "head_dim": 32,
        "tie_word_embeddings": True,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1000000.0},
    },
    "qwen3_moe": {
        "model_type": "qwen3_moe",
        "num_hidden_layers": 3,
        "mlp_only_layers": [0],
        "moe_intermediate_size": 32,
        "num_experts": 6,
        "num_experts_per_tok": 3,
        "norm_topk_prob": True,
    },
    "qwen3_moe-unnormalized": {
        "model_type": "qwen3_moe",
        "decoder_sparse_step": 2,
        "moe_intermediate_size": 32,
        "num_experts": 4,
        "num_experts_per_tok": 2,
        "tie_word_embeddings": True,
    },
    "mistral": {"model_type": "mistral", "head_dim": 32, "sliding_window": WINDOW},
    "gemma3": {
        "model_type": "gemma3_text",
        "hidden_size": 96,
        "num_hidden_layers": 3,
        "num_key_value_heads": 1,
        "head_dim": 32,
        "query_pre_attn_scalar": 24,
        "attention_bias": True,
        "sliding_window": WINDOW,
        "sliding_window_pattern": 2,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        "tie_word_embeddings": True,
    },
    "lfm2": {
        "model_type": "lfm2",
        "num_hidden_layers": 3,
        "layer_types": ["conv", "full_attention", "conv"],
        "intermediate_size": 170,
        "block_multiple_of": 32,
        "tie_word_embeddings": True,
    },
    "qwen3_5": {
        "model_type": "qwen3_5_text",
        "num_hidden_layers": 3,
        "layer_types": ["linear_attention", "full_attention", "linear_attention"],
        "head_dim": 32,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 24,
        "max_position_embeddings": 4096,
        "tie_word_embeddings": True,
    },
    "gemma4": {
        "model_type": "gemma4_text",
        "hidden_size": 96,
        "intermediate_size": 64,
        "num_hidden_layers": 4,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
        "head_dim": 16,
        "global_head_dim": 32,
        "hidden_size_per_layer_input": 16,
        "vocab_size_per_layer_input": VOCABULARY,
        "final_logit_softcapping": 10.0,
        "attention_bias": True,
        "sliding_window": WINDOW,
        "tie_word_embeddings": True,
    },
    "smollm3": {
        "model_type": "smollm3",
        "num_hidden_layers": 3,
        "no_rope_layers": [1, 0, 1],
        "use_sliding_window": True,
        "sliding_window": WINDOW,
        "tie_word_embeddings": True,
    },
    "phi3": {
        "model_type": "phi3",
        "sliding_window": WINDOW,
        "original_max_position_embeddings": ORIGINAL_LENGTH,
        "rope_parameters": scaled_rope(
            "longrope", partial_rotary_factor=0.75, short_factor=ramp(6, 0.125), long_factor=ramp(6, 1.25)
        ),
    },
    "phimoe": {
        "model_type": "phimoe",
        "intermediate_size": 32,
        "num_local_experts": 4,
        "num_experts_per_tok": 2,
        # At the usual 0.01, an expert's weight is nearly always exactly 1.
        "router_jitter_noise": 0.2,
        "attention_bias": True,
        "lm_head_bias": True,
        "sliding_window": WINDOW,
        # Equal factors, because the phimoe of transformers 5.17 ignores long_factor, unlike its phi3.
        "rope_parameters": scaled_rope(
            "longrope", short_factor=ramp(8, 0.25), long_factor=ramp(8, 0.25), short_mscale=1.1, long_mscale=1.25
        ),
    },
}
ILL = ("mistral", "qwen3_moe", "gemma3", "lfm2", "qwen3_5", "gemma4")


def make_tokenizer() -> Any:
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer: Any = tokenizers.trainers.BpeTrainer
    tokenizer.train_from_iterator(
        [TEXT],
        trainer(
            vocab_size=VOCABULARY,
            initial_alphabet=byte_level.alphabet(),
            special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
            show_progress=False,
        ),
    )
    backend: Any = transformers.TokenizersBackend
    return backend(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", pad_token="<|endoftext|>", chat_template=TEMPLATE
    )


def randomize(name: str, parameter: torch.Tensor) -> None:
    """Keeps activations near 1, and attention sharp enough that positions and masks decide the answer."""
    if name.endswith("bias"):
        parameter.normal_(0, 0.2)
    elif name in ("model.norm.weight", "model.embedding_norm.weight"):
        # The logits get their spread here: from a large table instead, a tied model would echo its last token.
        parameter.normal_(2.5, 0.5)
    elif "norm" in name:
        parameter.normal_(1, 0.2)
    elif "embed_tokens" in name or "lm_head" in name:
        parameter.normal_(0, 0.1)
        parameter[VOCABULARY:] = 0  # padding, which no trained model predicts
    else:
        gain = 1.25 if any(part in name for part in ("q_proj", "k_proj", "qkv_proj")) else 1.0
        parameter.normal_(0, gain * parameter.shape[-1] ** -0.5)


def load(name: str) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(
        MODELS / name, dtype=torch.float32, attn_implementation="eager"
    )


def write_model(name: str, tokenizer: Any) -> Any:
    """Saves a model with new random weights, and returns it as it reads back."""
    auto_model: Any = transformers.AutoModelForCausalLM
    model = auto_model.from_config(transformers.AutoConfig.for_model(**(COMMON | CONFIGS[name])))
    for parameter_name, parameter in model.named_parameters():
        randomize(parameter_name, parameter)
    if name in ILL:
        plant_ills(model, first_tokens=[0, 1, tokenizer.encode(TEXT)[0]])
    model.to(torch.bfloat16).save_pretrained(MODELS / name)
    tokenizer.save_pretrained(MODELS / name)
    return load(name)


def write_adapter() -> Any:
    """Saves an adapter with new random weights, and returns its base with it merged in."""
    folder = MODELS / ADAPTER
    config = peft.LoraConfig(r=4, lora_alpha=8, target_modules=r".*\.(q|v|down)_proj", task_type="CAUSAL_LM")
    model = peft.get_peft_model(load(ADAPTER_BASE), config)
    for name, parameter in model.named_parameters():
        if "lora_" in name:
            parameter.normal_(0, 0.1)
    config.base_model_name_or_path = f"../{ADAPTER_BASE}"
    model.save_pretrained(str(folder), save_embedding_layers=False)
    (folder / "README.md").unlink()
    return peft.PeftModel.from_pretrained(load(ADAPTER_BASE), folder).merge_and_unload()


def answer(model: Any, prompt_ids: list[int]) -> dict[str, Any] | None:
    """Greedy, past any eos, each token from a whole forward pass. None if the answer would make a poor test."""
    ids: list[int] = []
    logprobs: list[float] = []
    for _ in range(NEW_TOKENS):
        logits = model(torch.tensor([prompt_ids + ids]), use_cache=False).logits[0, -1]
        best = logits.log_softmax(-1).topk(2)
        if best.values[0] - best.values[1] < MIN_MARGIN:
            return None
        ids.append(int(best.indices[0]))
        logprobs.append(round(float(best.values[0]), 5))
    if len(set(ids)) < MIN_DISTINCT:
        return None
    return {"prompt_ids": prompt_ids, "ids": ids, "logprobs": logprobs}


def make(name: str, write: Callable[[], Any], tokenizer: Any) -> None:
    """Writes the model with one seed after another until all its answers make good tests."""
    prompts = [tokenizer.encode(TEXT)[:length] for length in PROMPT_LENGTHS]
    assert all(tokenizer.encode(tokenizer.decode(prompt)) == prompt for prompt in prompts)
    for seed in itertools.count():
        shutil.rmtree(MODELS / name, ignore_errors=True)
        torch.manual_seed(seed)
        model = write()
        answers = [found for prompt in prompts if (found := answer(model, prompt))]
        if len(answers) == len(prompts):
            break
    lines = [json.dumps({"prompt": tokenizer.decode(case["prompt_ids"]), **case}) for case in answers]
    (MODELS / name / "expected.json").write_text('{"cases": [\n' + ",\n".join(lines) + "\n]}\n")
    print(f"{name}: seed {seed}")


def main() -> None:
    tokenizer = make_tokenizer()
    writers: dict[str, Callable[[], Any]] = {name: partial(write_model, name, tokenizer) for name in CONFIGS}
    writers[ADAPTER] = write_adapter

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(writers)}")
    names = parser.parse_args().names or list(writers)
    if unknown := set(names) - set(writers):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")

    torch.set_num_threads(1)
    with torch.no_grad():
        for name in names:
            make(name, writers[name], tokenizer)


if __name__ == "__main__":
    main()
