#!/usr/bin/env python3
"""Prints a table of accuracy against size, as in docs/measurements/accuracy.md: hexlm's recipes beside llama.cpp's formats."""

import argparse
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from peer import Bench, markdown_table, run

WINDOW_OPTIONS = ("-c", 512, "-b", 512)

Scorer = Callable[[Path, int], float]


def peer_kl(bench: Bench, checkpoint: Path, gguf: Path, text: Path, windows: int) -> float:
    scoring = (bench.llama("perplexity"), "-t", bench.threads, *WINDOW_OPTIONS, "--chunks", windows, "-f", text)
    name = f"{checkpoint.name}-{text.stem}-{windows}.logits"
    logits = bench.made(name, *scoring, "-m", bench.float_gguf(checkpoint), "--save-all-logits", ...)
    done = run(*scoring, "-m", gguf, "--kl-divergence-base", logits, "--kl-divergence")
    return float(re.findall(r"Mean +KLD: +([\d.]+)", done.stdout + done.stderr)[0])


def own_kl(bench: Bench, package: Path, backend: str, text: Path, windows: int) -> float:
    return float(bench.ours("eval", package, "--text", text, "--chunks", windows, "--backend", backend)["kl"])


def importance_matrix(bench: Bench, checkpoint: Path, text: Path, windows: int) -> Path:
    measuring = (bench.llama("imatrix"), "-t", bench.threads, *WINDOW_OPTIONS, "--chunks", windows, "--no-ppl")
    name = f"{checkpoint.name}-{text.stem}-{windows}-imatrix.gguf"
    return bench.made(name, *measuring, "-m", bench.float_gguf(checkpoint), "-f", text, "-o", ...)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a folder")
    parser.add_argument("--text", type=Path, required=True, help="to score on")
    parser.add_argument("--others", type=Path, nargs="*", default=[], help="more such texts")
    parser.add_argument("--windows", type=int, default=16, help="of each")
    parser.add_argument("--recipes", nargs="*", default=["w4a16"])
    parser.add_argument("--backend", default="emulator")
    parser.add_argument("--calibrate-on", type=Path, nargs="*", default=[], help="a further row of hexlm for each")
    parser.add_argument("--formats", nargs="*", default=["IQ4_NL", "Q4_K_S"], help="of llama.cpp")
    parser.add_argument("--calibration", type=Path, required=True, help="for llama.cpp's importance matrix")
    parser.add_argument("--importance-windows", type=int, default=24)
    Bench.add_options(parser)
    return parser.parse_args()


def main() -> None:
    args = parse_options()
    bench = Bench.from_options(args)
    checkpoint = args.checkpoint.resolve()
    texts = [args.text, *args.others]
    rows = [["Weights", "Calibrated on", "Runs on", "MB", *(text.stem for text in texts)]]

    def add_row(labels: list[str], path: Path, kl: Scorer) -> None:
        size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
        rows.append([*labels, f"{size / 1e6:.1f}", *(f"{kl(text, args.windows):.4f}" for text in texts)])
        print(*rows[-1], file=sys.stderr)

    for recipe in args.recipes:
        for calibration in (None, *args.calibrate_on):
            source = calibration.stem if calibration else "own text"
            options = ("--recipe", recipe, *(("--calibration", calibration) if calibration else ()))
            package = bench.package(f"{checkpoint.name}-{recipe}-{source.replace(' ', '-')}", checkpoint, *options)
            kl = partial(own_kl, bench, package, args.backend)
            add_row([f"hexlm `{recipe}`", source, f"`{args.backend}`"], package, kl)

    for kind in args.formats:
        importance = importance_matrix(bench, checkpoint, args.calibration, args.importance_windows)
        gguf = bench.gguf(checkpoint, kind, "--imatrix", importance)
        add_row([f"llama.cpp {kind}", args.calibration.stem, "CPU"], gguf, partial(peer_kl, bench, checkpoint, gguf))
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
