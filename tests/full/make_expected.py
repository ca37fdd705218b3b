"""Writes expected.json: transformers' greedy answers for SmolLM2, in float32. Needs torch and transformers."""

import json
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["What is the capital of France?", "Write a Python function that adds 12 and 345.", "用一句话介绍北京。"]

model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
tokenizer = PreTrainedTokenizerFast.from_pretrained(MODEL)
lines = []
for question in QUESTIONS:
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, tokenize=False
    )
    case = {"prompt": prompt, "prompt_ids": tokenizer.encode(prompt), "ids": [], "logprobs": []}
    with torch.no_grad():
        for _ in range(24):
            best = model(torch.tensor([case["prompt_ids"] + case["ids"]])).logits[0, -1].log_softmax(-1).max(-1)
            case["ids"].append(best.indices.item())
            case["logprobs"].append(round(best.values.item(), 6))
    lines.append(json.dumps(case, ensure_ascii=False))
(Path(__file__).parent / "expected.json").write_text('{"cases": [\n' + ",\n".join(lines) + "\n]}\n")
