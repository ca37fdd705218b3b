"""Trains the adapter examples/TASK, and writes conversations that it has not seen. Needs torch and peft."""

import itertools
import json
import random
import sys
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASK = sys.argv[1]
FOLDER = Path(__file__).parents[2] / "examples" / TASK
EVENTS = ["dentist", "lunch", "yoga", "standup", "piano", "haircut", "review", "swimming"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
DISHES = ["tea", "pasta", "eggs", "rice", "bread", "soup", "pizza", "coffee"]
STEPS = {"calendar": 300, "timer": 100}[TASK]  # with 120 steps the float model itself still gets hours wrong
BATCH, HELD_OUT = 4, 24


def conversations_of(task):
    if task == "calendar":
        pairs = [
            (f"Add {event} on {day} at {hour} pm.", f"{day[:3].upper()} {hour + 12}:00 {event}")
            for event, day, hour in itertools.product(EVENTS, DAYS, range(1, 10))
        ]
    else:
        pairs = [
            (f"The {dish} needs {minutes} minutes.", f"timer({dish}, {minutes})")
            for dish, minutes in itertools.product(DISHES, range(2, 40))
        ]
    roles = ("system", "user", "assistant")
    return [
        [{"role": role, "content": text} for role, text in zip(roles, (f"{task.title()}.", *pair), strict=True)]
        for pair in pairs
    ]


def batch_of(conversations):
    """Only the answers are trained on."""
    texts = tokenizer.apply_chat_template(conversations, tokenize=False)
    batch = tokenizer([text.rstrip() for text in texts], padding=True, padding_side="right", return_tensors="pt")
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    for row, messages in zip(labels, conversations, strict=True):
        prompt = tokenizer.apply_chat_template(messages[:-1], add_generation_prompt=True, tokenize=False)
        row[: len(tokenizer.encode(prompt))] = -100
    return {**batch, "labels": labels}


random.seed(0)
torch.manual_seed(0)
everything = conversations_of(TASK)
random.shuffle(everything)

tokenizer = AutoTokenizer.from_pretrained(MODEL)
config = LoraConfig(r=2, lora_alpha=8, target_modules=["v_proj", "o_proj"], layers_to_transform=list(range(18, 30)))
model = get_peft_model(AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32), config)
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)
for step in range(STEPS):
    loss = model(**batch_of(random.sample(everything[HELD_OUT:], BATCH))).loss
    loss.backward()
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()
    print(step, loss.item())

model.save_pretrained(FOLDER)
(FOLDER / "README.md").unlink()
(FOLDER / "check.jsonl").write_text("".join(json.dumps({"messages": one}) + "\n" for one in everything[:HELD_OUT]))
