#!/usr/bin/env python3
"""Compiles real models of the size that users ship, checks each build further, and gives its figures.

The packages stay in --folder, and one that is there is only checked again. HEXLM_SHARED_DATA must name the folder with
the evaluation text. Exits with 1 if a build is refused or misses a mark.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

Report = dict[str, Any]

MOST_EXTRA_KL = 0.1  # of the emulator, as a share of the CPU's
SAMPLE_SECONDS = 5


@dataclass(frozen=True)
class Job:
    options: tuple[str, ...]
    is_scored: bool = True
    takes_faults: bool = False


JOBS = {
    "SmolLM2-1.7B-Instruct": Job(("--soc", "SM8650"), takes_faults=True),
    "SmolVLM-500M-Instruct": Job(("--soc", "SM8750"), is_scored=False),
    "SmolLM3-3B": Job(("--soc", "SM8850", "--context", "1024")),
}


def memory_of(process: psutil.Process) -> int:
    """With its children. Pages that they share count once."""
    total = 0
    for member in [process, *process.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += member.memory_full_info().pss
    return total


def compile_model(hexlm: Path, name: str, package: Path) -> None:
    words = [hexlm, "compile", f"HuggingFaceTB/{name}", "-o", package, *JOBS[name].options]
    start, peak = time.monotonic(), 0
    with psutil.Popen(words, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, memory_of(process))
            time.sleep(SAMPLE_SECONDS)
        if process.returncode != 0:
            sys.exit(f"{name} was not compiled")
    print(f"  {(time.monotonic() - start) / 60:.0f} min, and {peak / 1e9:.1f} GB of memory at the peak")


def print_worst_values(report: Report) -> None:
    for limit in sorted({op["limit"] for op in report["weights"]}):
        worst = max(op["error"] for op in report["weights"] if op["limit"] == limit)
        print(f"    weights with the limit {limit:.0%}: {worst:.2%}")
    for part in ("clipped", "coarse", "lowering"):
        print(f"    {part}: {max(op[part] for op in report['ops']):.2%}")
    print(f"    layer: {report['layer_error']:.2%}")
    print(f"    binaries: {sum(binary['bytes'] for binary in report['binaries']) / 1e6:.0f} MB")


def result_of(*words: object) -> Any:
    return json.loads(subprocess.check_output([*map(str, words), "--json"]))


def emulator_follows_cpu(hexlm: Path, package: Path, text: Path, window: int, windows: int) -> bool:
    command = (hexlm, "eval", package, "--text", text, "--window", window, "--chunks", windows)
    cpu, emulator = (float(result_of(*command, "--backend", backend)["kl"]) for backend in ("cpu", "emulator"))
    print(f"  KL over {windows} x {window} tokens: {cpu:.4f} on the CPU, {emulator:.4f} on the emulator")
    return emulator <= (1 + MOST_EXTRA_KL) * cpu


def check(hexlm: Path, job: Job, package: Path, text: Path) -> list[str]:
    """The marks that the build misses."""
    report = json.loads(next(package.glob("npu/*/report.json")).read_text())
    print(f"  KL {report['kl']:.4f} from the float model, and {report['kl_from_cpu']:.4f} from the CPU")
    print_worst_values(report)
    if tower := report["vision"]:
        print(f"  the tower, with a cosine of {tower['cosine']:.4f}")
        print_worst_values(tower)
    probes = result_of(hexlm, "verify", package, "--backend", "emulator")["builds"][0]
    print(
        "  probes on the emulator:",
        ", ".join(f"{key} {probes[key]:.4f}" for key in ("kl", "drift", "cache_drift", "share_of_limit")),
    )

    marks = {"no layer over half of its limit": report["layer_error"] <= report["max_layer_error"] / 2}
    if job.is_scored:
        marks["the CPU's KL"] = emulator_follows_cpu(hexlm, package, text, 512, 4)
        marks["the CPU's KL at the context's end"] = emulator_follows_cpu(hexlm, package, text, report["context"], 1)
    if job.takes_faults:
        tests = [str(hexlm.parent / "tests/toolchain_test"), "--gtest_filter=LargeFaultTest.*"]
        done = subprocess.run(tests, env=os.environ | {"HEXLM_LARGE_PACKAGE": str(package)}, check=False)
        marks["the planted faults"] = done.returncode == 0
    return [mark for mark, is_met in marks.items() if not is_met]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"default: {' '.join(JOBS)}")
    parser.add_argument("--folder", type=Path, default=Path("build-large"))
    parser.add_argument("--hexlm", type=Path, default=Path("build/hexlm"))
    args = parser.parse_args()
    if unknown := set(args.models) - set(JOBS):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    text = Path(os.environ.get("HEXLM_SHARED_DATA", "")) / "text/wikitext2-eval.txt"
    if not text.exists():
        parser.error("HEXLM_SHARED_DATA must name a folder with text/wikitext2-eval.txt: see CONTRIBUTING.md")

    args.folder.mkdir(parents=True, exist_ok=True)
    misses = []
    for name in args.models or JOBS:
        print(name, flush=True)
        package = args.folder / name
        if not (package / "manifest.json").exists():
            compile_model(args.hexlm, name, package)
        misses += [f"{name} misses a mark: {mark}" for mark in check(args.hexlm, JOBS[name], package, text)]
    sys.exit("\n".join(misses) or None)


if __name__ == "__main__":
    main()
