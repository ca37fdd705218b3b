#!/usr/bin/env python3
"""Prints what a draft model gains on plain prompts, at temperature 0: for docs/measurements/speed.md.

On the CPU each prompt is answered without and with it, in turns. On the emulator the passes are counted, and priced by
the cycles in each package's report.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from peer import markdown_table, run_json

PROMPTS = (
    "Why is the sky blue?",
    "Write a short story about a lighthouse keeper.",
    "How do I make pancakes?",
    "Explain what a hash table is.",
    "What caused the First World War?",
    "Give me three tips for a job interview.",
    "Write a Python function that tests whether a number is prime.",
    "What is the difference between weather and climate?",
    "Write an email to my landlord about a broken heater.",
    "Plan a weekend in Rome.",
    "How do vaccines work?",
    "A train goes 180 km in 2 hours. How far does it go in 5? Show your steps.",
    "Write a poem about autumn.",
    "What should I know before I get a dog?",
    "Explain inflation to a child.",
    "What are the rules of chess?",
    "Describe the life of a honey bee.",
    "Is it better to rent or to buy a home?",
    "How can I sleep better?",
    "Who was Marie Curie?",
)


def answer(args: argparse.Namespace, prompt: str, *options: object) -> Any:
    words = ("-p", prompt, "-n", args.tokens, "--temperature", 0, "--backend", args.backend, "--json")
    return run_json(args.hexlm, "run", args.package, *words, *options)


def estimate_of(package: Path) -> Any:
    reports = sorted(package.glob("npu/*/report.json"))
    estimate = json.loads(reports[0].read_text())["estimate"] if reports else {}
    if not estimate.get("draft_cycles"):
        sys.exit(f"error: {package} has no build with estimates and graphs for guesses")
    return estimate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    parser.add_argument("draft", type=Path, help="a package too")
    parser.add_argument("--backend", choices=("cpu", "emulator"), default="cpu")
    parser.add_argument("--tokens", type=int, default=128, help="the most in an answer")
    parser.add_argument("--hexlm", type=Path, default=Path("build/hexlm"))
    args = parser.parse_args()
    estimates = [estimate_of(package) for package in (args.package, args.draft) if args.backend == "emulator"]

    plain, drafted = [], []
    for prompt in PROMPTS:
        if not estimates:
            plain.append(answer(args, prompt, "--no-speculation"))
        drafted.append(answer(args, prompt, "--draft-model", args.draft))

    # The first token comes from the prompt's pass.
    tokens = sum(len(reply["ids"]) - 1 for reply in drafted)
    passes = tokens - sum(reply["guessed_right"] for reply in drafted)
    steps = sum(reply["draft_steps"] for reply in drafted)
    figures = {
        "Tokens": f"{tokens:,}",
        "Tokens a pass": f"{tokens / passes:.2f}",
        "Guesses a pass": f"{sum(reply['guessed'] for reply in drafted) / passes:.2f}",
        "Steps of the draft model a pass": f"{steps / passes:.2f}",
    }
    if estimates:
        large, small = (max(own["decode_cycles_per_token"], own["draft_cycles"]) for own in estimates)
        gain = tokens * estimates[0]["decode_cycles_per_token"] / (passes * large + steps * small)
        figures["Estimated cycles without it, against with it"] = f"{gain:.2f}"
    else:
        pairs = list(zip(plain, drafted, strict=True))
        ratios = [slow["decode_seconds"] / fast["decode_seconds"] for slow, fast in pairs]
        whole = sum(reply["decode_seconds"] for reply in plain) / sum(reply["decode_seconds"] for reply in drafted)
        figures["Speed against without (lowest to highest)"] = f"{whole:.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        figures["Answers with the same tokens"] = f"{sum(a['ids'] == b['ids'] for a, b in pairs)} of {len(pairs)}"
    print(markdown_table([["", args.backend], *map(list, figures.items())]))


if __name__ == "__main__":
    main()
