#!/usr/bin/env python3
"""Has transformers write the tiny vision-language checkpoints in tests/data/vision, each with its own answers.

Needs torch, torchvision, transformers 5 and Pillow. The results are committed, so the tests need only Pillow.

    tools/make_vision_test_models.py [NAME...]
"""

import itertools
import json
import shutil
import sys
from typing import Any

import numpy as np
import torch
import transformers
from ills import plant_ills
from make_test_models import COMMON, CONFIGS, MIN_MARGIN, MODELS, VOCABULARY, make_tokenizer, randomize
from PIL import Image

FOLDER = MODELS.parent / "vision"
NEW_TOKENS = 8
SIZES = {"wide.png": (61, 35), "tall.png": (26, 53)}
CASES: tuple[list[str], ...] = (["wide.png"], ["tall.png", "wide.png"], [])
QUESTION = "the boats stayed in the harbour"

TEMPLATE = """\
{%- for turn in messages -%}
{{ '<|im_start|>' ~ turn.role ~ '\\n' }}
{%- if turn.content is string %}{{ turn.content }}{% else %}
{%- for part in turn.content %}{{ 'IMAGE' if part.type == 'image' else part.text }}{% endfor %}
{%- endif %}{{ '<|im_end|>\\n' }}
{%- endfor -%}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif -%}
"""

TEXT = COMMON | {"vocab_size": VOCABULARY + 64}
QWEN_TOWER = {"depth": 2, "num_heads": 2, "patch_size": 4, "spatial_merge_size": 2, "temporal_patch_size": 2}


def qwen(kind: str, tower: dict[str, Any], processor: Any, text: dict[str, Any] | None = None) -> tuple[Any, Any]:
    tokenizer = make_tokenizer()
    names = ("vision_start", "vision_end", "image", "video")
    tokenizer.add_tokens(["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"], special_tokens=True)
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    config = transformers.AutoConfig.for_model(
        kind,
        text_config=TEXT | {"rope_parameters": rope} | (text or {}),
        vision_config=QWEN_TOWER | tower,
        tie_word_embeddings=False,
        **{f"{name}_token_id": VOCABULARY + i for i, name in enumerate(names)},
    )
    images = transformers.Qwen2VLImageProcessor(patch_size=4, min_pixels=16 * 16, max_pixels=48 * 40)
    template = TEMPLATE.replace("IMAGE", "<|vision_start|><|image_pad|><|vision_end|>")
    videos = transformers.Qwen2VLVideoProcessor() if text is None else transformers.Qwen3VLVideoProcessor()
    return config, processor(images, tokenizer, videos, chat_template=template)


def idefics3() -> tuple[Any, Any]:
    tokenizer = make_tokenizer()
    places = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    tokenizer.add_tokens(["<image>", "<fake_token_around_image>", "<global-img>", *places], special_tokens=True)
    tower = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        "idefics3",
        text_config=TEXT | {"model_type": "llama"},
        vision_config=tower | {"image_size": 24, "patch_size": 4},
        image_token_id=VOCABULARY,
        pad_token_id=0,
    )
    images = transformers.Idefics3ImageProcessor(size={"longest_edge": 72}, max_image_size={"longest_edge": 24})
    template = TEMPLATE.replace("IMAGE", "<image>")
    return config, transformers.Idefics3Processor(images, tokenizer, image_seq_len=9, chat_template=template)


def write_pictures() -> None:
    random = np.random.default_rng(0)
    for name, size in SIZES.items():
        blobs = Image.fromarray(random.integers(0, 256, (6, 7, 3), dtype=np.uint8))
        blobs.resize(size, Image.Resampling.BILINEAR).save(FOLDER / name)


def answer(model: Any, processor: Any, pictures: list[str]) -> dict[str, Any] | None:
    """Greedy, past any eos. None if rounding could change a token."""
    parts = [{"type": "image", "path": str(FOLDER / name)} for name in pictures] + [{"type": "text", "text": QUESTION}]
    inputs = processor.apply_chat_template(
        [{"role": "user", "content": parts}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )
    output = model.generate(
        **inputs,
        do_sample=False,
        max_new_tokens=NEW_TOKENS,
        eos_token_id=None,
        output_logits=True,
        return_dict_in_generate=True,
    )
    best = torch.cat(output.logits).log_softmax(-1).topk(2)
    if len(best.values) < NEW_TOKENS or (best.values[:, 0] - best.values[:, 1]).min() < 5 * MIN_MARGIN:
        return None
    return {
        "prompt": QUESTION,
        "images": pictures,
        "prompt_ids": inputs["input_ids"][0].tolist(),
        "ids": best.indices[:, 0].tolist(),
        "logprobs": [round(value, 5) for value in best.values[:, 0].tolist()],
    }


def make(name: str, config: Any, processor: Any) -> None:
    auto_model: Any = transformers.AutoModelForImageTextToText
    for seed in itertools.count():
        shutil.rmtree(FOLDER / name, ignore_errors=True)
        torch.manual_seed(seed)
        model = auto_model.from_config(config)
        for key, parameter in model.named_parameters():
            is_last_norm = key.endswith("_model.norm.weight")
            randomize(
                "model.norm.weight" if is_last_norm else key.replace("ln_q", "norm"),
                parameter.flatten(min(1, parameter.dim() - 1)),
            )
        if name.startswith("qwen3"):
            plant_ills(model, first_tokens=[1])
        model.to(torch.bfloat16).save_pretrained(FOLDER / name)
        processor.save_pretrained(FOLDER / name)
        model = auto_model.from_pretrained(FOLDER / name, dtype=torch.float32, attn_implementation="eager")
        answers = [answer(model, processor, pictures) for pictures in CASES]
        if all(answers):
            break
    (FOLDER / name / "expected.json").write_text('{"cases": [\n' + ",\n".join(map(json.dumps, answers)) + "\n]}\n")
    print(f"{name}: seed {seed}")


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    write_pictures()
    torch.set_num_threads(1)
    first = {"embed_dim": 32, "hidden_size": 64, "mlp_ratio": 2}
    later = {"hidden_size": 32, "out_hidden_size": 64, "intermediate_size": 52, "window_size": 16}
    later_tower = later | {"fullatt_block_indexes": [1]}
    third = {"hidden_size": 32, "out_hidden_size": 64, "intermediate_size": 52, "num_position_embeddings": 25}
    tapped = third | {"depth": 3, "deepstack_visual_indexes": [0, 1]}
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2], "partial_rotary_factor": 0.5}
    hybrid = CONFIGS["qwen3_5"] | {"rope_parameters": rope, "tie_word_embeddings": False}
    makers = {
        "qwen2_vl": lambda: qwen("qwen2_vl", first, transformers.Qwen2VLProcessor),
        "qwen2_5_vl": lambda: qwen("qwen2_5_vl", later_tower, transformers.Qwen2_5_VLProcessor),
        "qwen3_vl": lambda: qwen("qwen3_vl", tapped, transformers.Qwen3VLProcessor, {"head_dim": 16}),
        "qwen3_5": lambda: qwen("qwen3_5", third, transformers.Qwen3VLProcessor, hybrid),
        "idefics3": idefics3,
    }
    with torch.no_grad():
        for name in sys.argv[1:] or makers:
            make(name, *makers[name]())


if __name__ == "__main__":
    main()
