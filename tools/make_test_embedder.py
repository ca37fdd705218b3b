#!/usr/bin/env python3
"""Has sentence-transformers write the tiny embedder in tests/data/embedder, with its own vectors.

The result is committed, so the tests need neither it nor torch.
"""

import json
import shutil
import tempfile
from typing import Any

import sentence_transformers
import tokenizers
import torch
import transformers
from ills import plant_ills
from make_test_models import COMMON, CONFIGS, MODELS, TEXT, make_tokenizer, randomize
from sentence_transformers.sentence_transformer import modules

FOLDER = MODELS.parent / "embedder"
TEXTS = ["the boats", "Instruct: find the lamp\nQuery:where is it?", TEXT]


def main() -> None:
    torch.manual_seed(0)
    tokenizer = make_tokenizer()
    processors: Any = tokenizers.processors
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="$A <|endoftext|>", special_tokens=[("<|endoftext|>", 0)]
    )
    auto_model: Any = transformers.AutoModelForCausalLM
    model = auto_model.from_config(transformers.AutoConfig.for_model(**(COMMON | CONFIGS["qwen3"])))
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            randomize(name, parameter)
        plant_ills(model, first_tokens=[1, tokenizer.encode(TEXT)[0]])

    shutil.rmtree(FOLDER, ignore_errors=True)
    with tempfile.TemporaryDirectory() as plain:
        model.model.to(torch.bfloat16).save_pretrained(plain)
        tokenizer.chat_template = None
        tokenizer.save_pretrained(plain)
        pooling = modules.Pooling(COMMON["hidden_size"], pooling_mode="lasttoken")
        embedder = sentence_transformers.SentenceTransformer(
            modules=[modules.Transformer(plain), pooling, modules.Normalize()]
        )
        embedder.save(str(FOLDER), create_model_card=False)
    embedder = sentence_transformers.SentenceTransformer(str(FOLDER), model_kwargs={"dtype": torch.float32})
    cases = [{"text": text, "vector": [round(float(value), 6) for value in embedder.encode(text)]} for text in TEXTS]
    (FOLDER / "expected.json").write_text('{"cases": [\n' + ",\n".join(map(json.dumps, cases)) + "\n]}\n")


if __name__ == "__main__":
    main()
