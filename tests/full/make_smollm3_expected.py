"""Writes smollm3_expected.json: transformers' greedy answers in float32. Needs torch, transformers and 19 GB."""

import json
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM3-3B"
QUESTIONS = ["What is the capital of France?", "Write a Python function that adds 12 and 345."]

model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
tokenizer = AutoTokenizer.from_pretrained(MODEL)
lines = []
for question in QUESTIONS:
    for thinks in (True, False):
        prompt = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True, tokenize=False, enable_thinking=thinks
        )
        case = {"question": question, "thinks": thinks, "prompt_ids": tokenizer.encode(prompt), "ids": []}
        case |= {"prompt": prompt, "logprobs": []}
        new, cache = case["prompt_ids"], None
        with torch.no_grad():
            for _ in range(16):
                output = model(torch.tensor([new]), past_key_values=cache, use_cache=True, logits_to_keep=1)
                best = output.logits[0, -1].log_softmax(-1).max(-1)
                new, cache = [best.indices.item()], output.past_key_values
                case["ids"] += new
                case["logprobs"].append(round(best.values.item(), 6))
        lines.append(json.dumps(case, ensure_ascii=False))
(Path(__file__).parent / "smollm3_expected.json").write_text('{"cases": [\n' + ",\n".join(lines) + "\n]}\n")
