#!/usr/bin/env python3
"""Prints the table of accuracy against size in docs/quantization.md: hexlm's recipes beside llama.cpp's formats."""

import argparse
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from peer import Bench, markdown_table, run

PEER_FORMATS = ("Q4_0", "IQ4_NL", "Q4_K_M", "Q8_0")
WINDOWS = 32
OTHER_WINDOWS = 16

Scorer = Callable[[Path, int], float]


def peer_kl(bench: Bench, checkpoint: Path, gguf: Path, text: Path, windows: int) -> float:
    scoring = (bench.llama("perplexity"), "-t", bench.threads, "-c", 512, "-b", 512, "--chunks", windows, "-f", text)
    logits = bench.made(
        f"{checkpoint.name}-{text.stem}.logits", *scoring, "-m", bench.float_gguf(checkpoint), "--save-all-logits", ...
    )
    done = run(*scoring, "-m", gguf, "--kl-divergence-base", logits, "--kl-divergence")
    return float(re.findall(r"Mean +KLD: +([\d.]+)", done.stdout + done.stderr)[0])


def own_kl(bench: Bench, package: Path, backend: str, text: Path, windows: int) -> float:
    return float(bench.ours("eval", package, "--text", text, "--chunks", windows, "--backend", backend)["kl"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a folder")
    parser.add_argument("--calibration", type=Path, required=True, help="also for llama.cpp's importance matrix")
    parser.add_argument("--text", type=Path, required=True, help=f"all are scored on {WINDOWS} windows of it")
    parser.add_argument(
        "--others", type=Path, nargs="*", default=[], help=f"the 4-bit best, on {OTHER_WINDOWS} windows"
    )
    Bench.add_options(parser)
    args = parser.parse_args()
    bench = Bench.from_options(args)
    checkpoint = args.checkpoint.resolve()
    rows = [["Weights", "Calibrated on", "Runs on", "MB", args.text.stem, *(text.stem for text in args.others)]]

    def add_row(labels: list[str], path: Path, kl: Scorer, scores_others: bool) -> None:
        size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
        others = [f"{kl(text, OTHER_WINDOWS):.3f}" if scores_others else "" for text in args.others]
        rows.append([*labels, f"{size / 1e6:.1f}", f"{kl(args.text, WINDOWS):.3f}", *others])

    for recipe, calibration, backends in (
        ("w4a16", None, ("cpu",)),
        ("w4a16", args.calibration, ("cpu", "emulator")),
        ("w8a8", None, ("emulator",)),
        ("w8a16", None, ("emulator",)),
    ):
        source = calibration.stem if calibration else "own text"
        options = ("--recipe", recipe, *(("--calibration", calibration) if calibration else ()))
        package = bench.package(f"{checkpoint.name}-{recipe}-{source.replace(' ', '-')}", checkpoint, *options)
        for backend in backends:
            kl = partial(own_kl, bench, package, backend)
            add_row([f"hexlm `{recipe}`", source, f"`{backend}`"], package, kl, backend == "cpu")

    measuring = (bench.llama("imatrix"), "-t", bench.threads, "-c", 512, "--chunks", 48, "--no-ppl")
    importance = bench.made(
        f"{checkpoint.name}-{args.calibration.stem}-imatrix.gguf",
        *measuring,
        "-m",
        bench.float_gguf(checkpoint),
        "-f",
        args.calibration,
        "-o",
        ...,
    )
    for kind in PEER_FORMATS:
        gguf = bench.gguf(checkpoint, kind, "--imatrix", importance)
        kl = partial(peer_kl, bench, checkpoint, gguf)
        add_row([f"llama.cpp {kind}", args.calibration.stem, "CPU"], gguf, kl, kind == "IQ4_NL")
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
