#!/usr/bin/env python3
"""Writes a checkpoint of random weights in the shape of a config.json, for measuring speed, memory and compilers."""

import argparse
import json
import math
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.json",
    "chat_template.jinja",
    "preprocessor_config.json",
)
ELEMENTS_AT_ONCE = 1 << 24


def as_bfloat16(values: NDArray[np.float32]) -> bytes:
    return (values.view(np.uint32) >> 16).astype("<u2").tobytes()


def fill_vocabulary(file: Path, size: int) -> None:
    """llama.cpp's converter cuts some families' tables down to the tokenizer, and then cannot load them."""
    tokenizer = json.loads(file.read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocabulary |= {f"<unused{number}>": number for number in range(max(vocabulary.values()) + 1, size)}
    file.write_text(json.dumps(tokenizer))


def write_checkpoint(config: Path, tokenizer: Path, folder: Path, hexlm: Path, layers: int | None = None) -> None:
    for needed in (config, tokenizer / "tokenizer.json", hexlm):
        if not needed.is_file():
            sys.exit(f"error: {needed} is missing")
    settings = json.loads(config.read_text())
    if "text_config" in settings and not (tokenizer / "preprocessor_config.json").exists():
        # A text model's tokenizer and template have no place for images.
        name = settings["architectures"][0].replace("ConditionalGeneration", "CausalLM")
        tied = {key: settings[key] for key in ("tie_word_embeddings",) if key in settings}
        settings = tied | settings["text_config"] | {"architectures": [name]}
    if layers is not None:
        settings["num_hidden_layers"] = layers
    # The tokenizer may be another model's.
    for key in ("bos_token_id", "eos_token_id"):
        settings.pop(key, None)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(settings, indent=2))
    for name in TOKENIZER_FILES:
        if (tokenizer / name).exists():
            shutil.copyfile(tokenizer / name, folder / name)

    description = subprocess.check_output([hexlm.absolute(), "inspect", folder / "config.json", "--json"])
    shapes: dict[str, list[int]] = json.loads(description)["shapes"]
    text_settings = settings.get("text_config", settings)
    fill_vocabulary(folder / "tokenizer.json", text_settings["vocab_size"])
    taps = text_settings.get("conv_L_cache") or text_settings.get("linear_conv_kernel_dim")
    for name, shape in shapes.items():
        if name.endswith(("conv.weight", "conv1d.weight")):  # which hexlm takes as vectors
            shapes[name] = [shape[0] // taps, 1, taps]
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)

    random = np.random.default_rng(1)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for name, shape in shapes.items():
            is_gain = len(shape) == 1 and not name.endswith("bias")
            for first in range(0, math.prod(shape), ELEMENTS_AT_ONCE):
                values = random.standard_normal(min(ELEMENTS_AT_ONCE, math.prod(shape) - first), np.float32)
                file.write(as_bfloat16(values * np.float32(0.02) + np.float32(is_gain)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--tokenizer", type=Path, required=True, help="a folder with tokenizer.json")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new folder")
    parser.add_argument("--layers", type=int, help="by default the config's")
    parser.add_argument("--hexlm", type=Path, default=Path("build/hexlm"))
    args = parser.parse_args()
    write_checkpoint(args.config, args.tokenizer, args.output, args.hexlm, args.layers)


if __name__ == "__main__":
    main()
