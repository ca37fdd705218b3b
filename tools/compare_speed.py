#!/usr/bin/env python3
"""Times hexlm's 4-bit weights and llama.cpp in turns, and prints the ratios with their spread."""

import argparse
import json
import statistics
import subprocess
from pathlib import Path
from typing import Any


def run_json(*words: object) -> Any:
    return json.loads(subprocess.run([str(word) for word in words], capture_output=True, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a hub id or a checkpoint folder")
    parser.add_argument("gguf", type=Path, help="the same model, quantized by llama.cpp")
    parser.add_argument("--llama-bench", type=Path, required=True, help="from a build with -DGGML_NATIVE=ON")
    parser.add_argument("--hexlm", type=Path, default=Path("build/hexlm"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    speeds: dict[str, list[tuple[float, float]]] = {"prefill": [], "decode": []}
    for _ in range(args.rounds):
        ours = run_json(args.hexlm, "bench", args.model, "--weights", "w4", "--threads", args.threads, "--json")
        theirs = run_json(
            args.llama_bench, "-m", args.gguf, "-t", args.threads, "-p", 512, "-n", 128, "-r", 3, "-o", "json"
        )
        for test in theirs:
            phase = "prefill" if test["n_prompt"] else "decode"
            speeds[phase].append((ours[f"{phase}_tps"], statistics.median(test["samples_ts"])))

    for phase, pairs in speeds.items():
        ratios = [mine / peer for mine, peer in pairs]
        mine, peer = (statistics.median(side) for side in zip(*pairs, strict=True))
        print(
            f"{phase:8} hexlm {mine:7.1f}  llama.cpp {peer:7.1f} tokens a second; "
            f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
