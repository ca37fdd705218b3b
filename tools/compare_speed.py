#!/usr/bin/env python3
"""Prints the table in docs/measurements/speed.md: hexlm and llama.cpp in turns, on random weights in real shapes."""

import argparse
import hashlib
import os
import shutil
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from peer import Bench, markdown_table, run_json
from random_checkpoint import write_checkpoint

PEER_FORMATS = ("Q4_0", "Q4_K_M", "IQ4_XS")
PREFILL_TOKENS = 512
DECODE_TOKENS = 64
PHASES = ("prefill", "decode")

# The formats and their shares are those of any calibration, and this one takes the least time.
CALIBRATION = ("--calibration-tokens", "256")


def random_checkpoint(bench: Bench, config: Path, tokenizer: Path) -> Path:
    """Its name ends in a hash of the config, so that no other shape's files are taken for it."""
    label = config.absolute().parent.name if config.name == "config.json" else config.stem
    folder = bench.work / f"{label}-{hashlib.sha256(config.read_bytes()).hexdigest()[:6]}"
    if not folder.exists():
        partial = folder.with_name(f"partial-{folder.name}")
        shutil.rmtree(partial, ignore_errors=True)
        write_checkpoint(config, tokenizer, partial, bench.hexlm)
        partial.rename(folder)
    return folder


def time_ours(bench: Bench, package: Path, depth: int) -> dict[str, float]:
    sizes = ("--prompt-tokens", PREFILL_TOKENS, "-n", DECODE_TOKENS, "--depth", depth, "--repeats", 1)
    result = bench.ours("bench", package, *sizes)
    return {phase: result[f"{phase}_tps"] for phase in PHASES}


def time_peer(bench: Bench, gguf: Path, depth: int) -> dict[str, float]:
    sizes = ("-p", PREFILL_TOKENS, "-n", DECODE_TOKENS, "-d", depth, "-r", 1)
    tests = run_json(bench.llama("bench"), "-m", gguf, "-t", bench.threads, *sizes, "-o", "json")
    return {"prefill" if test["n_prompt"] else "decode": test["avg_ts"] for test in tests}


def compare(bench: Bench, checkpoint: Path, depth: int, rounds: int) -> list[list[str]]:
    """llama.cpp's best format for a phase is that of the highest median."""
    package = bench.package(f"{checkpoint.name}-w4a16", checkpoint, *CALIBRATION, "--allow-incoherent")
    files = {kind: bench.gguf(checkpoint, kind) for kind in PEER_FORMATS}
    speeds: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(rounds):
        for phase, speed in time_ours(bench, package, depth).items():
            speeds["hexlm", phase].append(speed)
        for kind, file in files.items():
            for phase, speed in time_peer(bench, file, depth).items():
                speeds[kind, phase].append(speed)
    best = {phase: max((statistics.median(speeds[kind, phase]), kind) for kind in files)[1] for phase in PHASES}
    print(f"{checkpoint.name} after {depth}: {dict(speeds)}", file=sys.stderr)

    rows = []
    for phase in PHASES:
        ours, theirs = speeds["hexlm", phase], speeds[best[phase], phase]
        ratios = [mine / peer for mine, peer in zip(ours, theirs, strict=True)]
        rows.append(
            [
                checkpoint.name,
                f"{phase} after {depth:,}" if depth else phase,
                f"{statistics.median(ours):.1f}",
                f"{statistics.median(theirs):.1f} ({best[phase]})",
                f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
            ]
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=Path, nargs="+", help="the config.json of each shape")
    parser.add_argument(
        "--tokenizer", type=Path, required=True, help="the folder of one that llama.cpp's converter knows"
    )
    parser.add_argument("--depth", type=int, default=4096, help="the first shape is also timed after so many tokens")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--isa", help="holds hexlm to this instruction set; build llama.cpp to match")
    Bench.add_options(parser)
    args = parser.parse_args()
    for config in args.configs:
        if not config.is_file():
            parser.error(f"{config} is missing")
    bench = Bench.from_options(args)
    if args.isa:
        os.environ["HEXLM_ISA"] = args.isa

    checkpoints = [random_checkpoint(bench, config, args.tokenizer) for config in args.configs]
    rows = [["Shape", "Phase", "hexlm", "llama.cpp", "Ratio (lowest to highest)"]]
    for checkpoint in checkpoints:
        rows += compare(bench, checkpoint, 0, args.rounds)
    if args.depth:
        rows += compare(bench, checkpoints[0], args.depth, args.rounds)

    machine = bench.ours(
        "bench", bench.work / f"{checkpoints[0].name}-w4a16", "--prompt-tokens", 0, "-n", 0, "--profile"
    )
    ceilings = {name: rate / 1e9 for name, rate in machine["ceilings"].items()}
    print(markdown_table(rows))
    print(
        f"\n{bench.threads} threads with {machine['instruction_set']} can read {ceilings['bytes']:.0f} GB a second, and "
        f"do {ceilings['integer_multiply_adds']:.0f} G multiply-adds in int8, or {ceilings['float_multiply_adds']:.0f} G in float."
    )


if __name__ == "__main__":
    main()
