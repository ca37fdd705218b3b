#!/usr/bin/env python3
"""Prints the layout table of docs/measurements/builds.md: the default layout beside mllm's, by the estimates of Qualcomm's compiler."""

import argparse
from pathlib import Path

from peer import markdown_table, run_json

# A draft of the chunk's rows gives a head of as many, which mllm runs on every chunk.
MLLM_ROWS = 32
MLLM_LAYOUT = (
    "--context",
    1024,
    "--shorter-contexts",
    0,
    "--chunk",
    MLLM_ROWS,
    "--draft",
    MLLM_ROWS,
    "--attention",
    "heads",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    parser.add_argument("--soc", default="SM8850")
    parser.add_argument("--hexlm", type=Path, default=Path("build/hexlm"))
    args = parser.parse_args()
    command = (args.hexlm.absolute(), "plan", args.package, "--soc", args.soc, "--estimate", "--json")
    ours, theirs = (run_json(*command, *layout)["estimate"] for layout in ((), MLLM_LAYOUT))

    chunk = sum(shape["cycles"] for shape in theirs["shapes"] if shape["rows"] == MLLM_ROWS)
    figures = {
        f"A token of a prompt of {ours['prompt_tokens']}": (ours["prefill_cycles_per_token"], chunk // MLLM_ROWS),
        f"Decoding after {ours['depth']}": (ours["decode_cycles_per_token"], theirs["decode_cycles_per_token"]),
    }
    rows = [[label, f"{mine:,}", f"{peer:,}", f"{peer / mine:.3f}"] for label, (mine, peer) in figures.items()]
    print(markdown_table([[f"Cycles on {ours['cycles_soc']}", "Default", "mllm's layout", "Ratio"], *rows]))
    spilled = max(shape["spilled_bytes"] / shape["read_bytes"] for shape in ours["shapes"])
    print(f"\nA draft takes {ours['draft_cycles'] / ours['decode_cycles_per_token']:.3f} times a decode step's cycles.")
    print(f"On {args.soc}, no shape spills more than {spilled:.1%} of what it reads.")


if __name__ == "__main__":
    main()
