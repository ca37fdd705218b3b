#!/usr/bin/env python3
"""Prints the start-up and option figures of docs/measurements/speed.md. Each pair of settings runs in turns."""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from peer import markdown_table, run_json

QUESTION = "Why is the sky blue?"
COPY_AND_EDIT = """Copy this code exactly, but rename `total` to `result`.

def average_length(words):
    total = 0
    for word in words:
        total += len(word)
    return total / len(words)

def count_vowels(text):
    total = 0
    for letter in text.lower():
        if letter in "aeiou":
            total += 1
    return total
"""


def ratio(first: Callable[[], float], second: Callable[[], float], rounds: int) -> str:
    ratios = [first() / second() for _ in range(rounds)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def first_token(hexlm: Path, package: Path) -> tuple[float, int]:
    """The seconds until a run of one token has ended, and its peak memory."""
    start = time.monotonic()
    process = subprocess.Popen([hexlm, "run", package, "-p", QUESTION, "-n", "1"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"error: {package} did not run")
    return time.monotonic() - start, usage.ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path, help="a package that can follow instructions")
    parser.add_argument("large", type=Path, help="a package to time the start of")
    parser.add_argument("--hexlm", type=Path, default=Path("build/hexlm"))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    hexlm = args.hexlm.absolute()

    def answer(prompt: str, *options: str) -> Callable[[], float]:
        words = (hexlm, "run", args.real, "-p", prompt, "-n", 100, "--temperature", 0, "--json", *options)
        return lambda: float(run_json(*words)["decode_seconds"])

    def speed(phase: str, *options: object) -> Callable[[], float]:
        counts = ("--prompt-tokens", 512, "-n", 0) if phase == "prefill" else ("--prompt-tokens", 0, "-n", 64)
        return lambda: float(
            run_json(hexlm, "bench", args.real, *counts, "--repeats", 1, "--json", *options)[f"{phase}_tps"]
        )

    cores = len(os.sched_getaffinity(0))
    pairs = {
        "Speculation, decoding a copy with an edit": (answer(COPY_AND_EDIT, "--no-speculation"), answer(COPY_AND_EDIT)),
        "Speculation, decoding a plain answer": (answer(QUESTION, "--no-speculation"), answer(QUESTION)),
        "`--kv-bits 8`, decode after 2,048 tokens": (
            speed("decode", "--depth", 2048, "--kv-bits", 8),
            speed("decode", "--depth", 2048, "--kv-bits", 16),
        ),
        "The head's shortlist, decoding a plain answer": (answer(QUESTION, "--full-head"), answer(QUESTION)),
    } | {
        f"Two threads for each core, {phase}": (speed(phase, "--threads", 2 * cores), speed(phase))
        for phase in ("prefill", "decode")
    }
    rows = [[label, ratio(first, second, args.rounds)] for label, (first, second) in pairs.items()]
    print(markdown_table([["Choice", "Speed against without (lowest to highest)"], *rows]))

    first_token(hexlm, args.large)  # brings the files into the page cache
    starts = [first_token(hexlm, args.large) for _ in range(args.rounds)]
    files = json.loads((args.large / "manifest.json").read_text())["files"]
    weights = files["weights.safetensors"]["bytes"] + files["embeddings.safetensors"]["bytes"]
    seconds, peak = statistics.median(start[0] for start in starts), max(start[1] for start in starts)
    print(
        f"\nThe first token comes after {seconds:.2f} s, at a peak of {peak / weights:.2f} times the weights' memory."
    )


if __name__ == "__main__":
    main()
