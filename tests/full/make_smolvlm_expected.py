"""Writes smolvlm_expected.json: transformers' greedy answers, in float32. Needs torch, transformers and the photos."""

import json
import os
from pathlib import Path

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
PHOTOS = Path(os.environ["HEXLM_SHARED_DATA"]) / "images"
QUESTIONS = {"What animal is this?": ["chelsea.png"], "Describe both images.": ["rocket.jpg", "chelsea.png"]}

model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)
processor = AutoProcessor.from_pretrained(MODEL)
lines = []
for question, images in QUESTIONS.items():
    parts = [{"type": "image", "path": str(PHOTOS / name)} for name in images] + [{"type": "text", "text": question}]
    inputs = processor.apply_chat_template(
        [{"role": "user", "content": parts}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )
    output = model.generate(
        **inputs, do_sample=False, max_new_tokens=20, output_logits=True, return_dict_in_generate=True
    )
    best = torch.cat(output.logits).log_softmax(-1).max(-1)
    case = {"prompt": question, "images": images, "prompt_tokens": inputs["input_ids"].shape[1]}
    lines.append(
        json.dumps(case | {"ids": best.indices.tolist(), "logprobs": [round(v, 5) for v in best.values.tolist()]})
    )
(Path(__file__).parent / "smolvlm_expected.json").write_text('{"cases": [\n' + ",\n".join(lines) + "\n]}\n")
