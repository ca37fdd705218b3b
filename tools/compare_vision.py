#!/usr/bin/env python3
"""Prints the table on images in docs/measurements/speed.md: hexlm's and llama.cpp's vision towers on one picture, in turns."""

import argparse
import re
import statistics
import sys
from pathlib import Path

from peer import Bench, markdown_table, run


def time_peer(bench: Bench, model: Path, projector: Path, image: Path) -> tuple[float, int]:
    """The seconds in its encoder, and the tiles that went through that."""
    files = ("-m", model, "--mmproj", projector, "--image", image)
    log = run(bench.llama("mtmd-cli"), *files, "-p", "?", "-n", 1, "-t", bench.threads, "-lv", 4).stderr
    times = re.findall(r"mtmd batch encoding done in (\d+) ms", log)
    if not times:
        sys.exit("error: llama-mtmd-cli does not say how long its encoder took")
    return sum(map(int, times)) / 1000, sum(map(int, re.findall(r"encoding mtmd batch, n_chunks = (\d+)", log)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="SmolVLM's folder")
    parser.add_argument("image", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    Bench.add_options(parser)
    args = parser.parse_args()
    bench = Bench.from_options(args)
    converter = (bench.converter_python, bench.llama_source / "convert_hf_to_gguf.py", args.checkpoint)
    projector = bench.made(
        f"mmproj-{args.checkpoint.name}-Q8_0.gguf", *converter, "--mmproj", "--outtype", "q8_0", "--outfile", ...
    )
    model = bench.gguf(args.checkpoint, "Q8_0")

    rounds = []
    for _ in range(args.rounds):
        only_image = ("--image", args.image, "--prompt-tokens", 0, "-n", 0, "--repeats", 1)
        [ours] = bench.ours("bench", args.checkpoint, *only_image)["images"]
        seconds, tiles = time_peer(bench, model, projector, args.image)
        if tiles != ours["tiles"]:
            sys.exit(f"error: hexlm cuts {args.image} into {ours['tiles']} tiles, and llama.cpp into {tiles}")
        rounds.append((ours["seconds"], seconds, seconds / ours["seconds"]))
    mine, peer, ratios = zip(*rounds, strict=True)
    row = [
        str(tiles),
        *(f"{statistics.median(times):.1f} s" for times in (mine, peer)),
        f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
    ]
    print(markdown_table([["Tiles", "hexlm", "llama.cpp", "Ratio (lowest to highest)"], row]))


if __name__ == "__main__":
    main()
