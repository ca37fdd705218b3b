#!/usr/bin/env python3
"""Prints llvm-mca's cycles for the inner loops of the Arm kernels, for docs/measurements/speed.md. `make test-arm` builds them.

It needs a recent LLVM: Debian 12's has no model of these cores. Memory is taken to cost nothing.
"""

import argparse
import re
import subprocess
from pathlib import Path

from peer import markdown_table, run

# A pattern for the function, its multiplying instruction, and how many of those its loop has.
LOOPS = {
    "`dotprod`, one row": (r"Dotprod.*, float>::stream<16, 1>", "sdot", 64),
    "`dotprod`, four rows": (r"Dotprod.*, float>::stream<16, 4>", "sdot", 256),
    "`dotprod`, prefill": (r"Dotprod.*, float>::pass_rows<4", "sdot", 256),
    "`i8mm`, prefill": (r"I8mm, float>::pass_rows<4", "smmla", 128),
    "`dotprod`, attention": (r"DotprodArithmetic>::run_tile<3, 2, false>", "sdot", 24),
    "`i8mm`, attention": (r"I8mmArithmetic>::run_tile<6, 2, false>", "smmla", 24),
}
ROUNDS = 200


def shortest_loop(listing: str, function: str, mnemonic: str, count: int) -> list[str]:
    loops = []
    for body in re.findall(rf"^[0-9a-f]+ <.*{function}.*>:\n((?:.+\n)+)", listing, re.MULTILINE):
        lines = re.findall(r"^ *([0-9a-f]+):\t(.+?)(?:\s*//.*)?$", body, re.MULTILINE)
        places = {address: index for index, (address, _) in enumerate(lines)}
        for end, (_, text) in enumerate(lines):
            branch = re.match(r"b\.\w+\t([0-9a-f]+) ", text)
            loop = [own for _, own in lines[places.get(branch[1], end) : end]] if branch else []
            if sum(own.startswith(mnemonic) for own in loop) == count:
                loops.append([own for own in loop if "<" not in own])
    if not loops:
        raise SystemExit(f"error: no loop of {function} has {count} of {mnemonic}")
    return min(loops, key=len)


def cycles(mca: str, cpu: str, loop: list[str]) -> float:
    words = [mca, "-mtriple=aarch64", f"-mcpu={cpu}", f"-iterations={ROUNDS}"]
    report = subprocess.run(words, input="\n".join(loop), capture_output=True, text=True, check=True).stdout
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / ROUNDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=Path("build-arm/src/cpu/libhexlm_cpu.a"))
    parser.add_argument("--mca", default="llvm-mca")
    parser.add_argument("--cpu", default="cortex-x3")
    args = parser.parse_args()
    listing = run("aarch64-linux-gnu-objdump", "--disassemble", "--demangle", "--no-show-raw-insn", args.library).stdout
    rows = [["Loop", "Instructions", "Cycles", "Multiplying instructions a cycle"]]
    for name, (function, mnemonic, count) in LOOPS.items():
        loop = shortest_loop(listing, function, mnemonic, count)
        taken = cycles(args.mca, args.cpu, loop)
        rows.append([name, str(len(loop)), f"{taken:.1f}", f"{count / taken:.2f}"])
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
