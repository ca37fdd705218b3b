#!/usr/bin/env python3
"""Compiles sound tiny models of every family, recipe and seed, the SoCs taking turns, and gives the noise of each check.

A seed shuffles the values within each tensor of a test model. Where outliers are planted in one, which must stay in
their places, it flips the signs of the ordinary weights instead. Exits with 1 if any build is refused.
"""

import argparse
import itertools
import json
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

DATA = Path(__file__).resolve().parents[1] / "tests/data"
MODELS = {
    file.parent.name: file.parent
    for group in ("models", "vision")
    for file in DATA.glob(f"{group}/*/model.safetensors")
}
ILL = ("mistral", "qwen3_moe", "gemma3", "lfm2", "qwen3_5", "gemma4")
SOCS_WITHOUT_FP16 = ("SM8635", "SM8735", "SM7675", "SM7750")
BFLOAT16_SIGN, BFLOAT16_ONE = 0x8000, 0x3F80
RECIPES = ("w4a16", "w8a16", "w8a8")
LAYOUT = ("--context", "64", "--chunk", "16", "--no-estimate")


def known_socs(hexlm: Path) -> dict[str, int]:
    """With the versions of their HTPs, from the list that a wrong name gets."""
    words = [str(hexlm), "plan", str(MODELS["llama"]), "--soc", "none"]
    listing = subprocess.run(words, capture_output=True, text=True, check=False).stderr
    return {name: int(htp) for name, htp in re.findall(r"^ +(\w+).* HTP v(\d+)", listing, re.MULTILINE)}


def write_shuffled(model: Path, seed: int, folder: Path) -> None:
    shutil.copytree(model, folder)
    blob = bytearray((folder / "model.safetensors").read_bytes())
    start = 8 + struct.unpack_from("<Q", blob)[0]
    random = np.random.default_rng(seed)
    for name, entry in json.loads(blob[8:start]).items():
        if name == "__metadata__":
            continue
        first, end = entry["data_offsets"]
        values = np.frombuffer(blob, "<u2", (end - first) // 2, start + first)
        if model.name not in ILL:
            random.shuffle(values)
        elif len(entry["shape"]) > 1:
            values[(values % BFLOAT16_SIGN < BFLOAT16_ONE) & (random.random(values.size) < 0.5)] ^= BFLOAT16_SIGN
    (folder / "model.safetensors").write_bytes(blob)


def measures_of(report: dict[str, Any], probes: dict[str, Any]) -> dict[str, float]:
    found = {
        f"weights with the limit {op['limit']}": op["error"]
        for op in sorted(report["weights"], key=lambda op: op["error"])
    }
    found |= {part: max(op[part] for op in report["ops"]) for part in ("clipped", "coarse", "lowering")}
    found |= {key: report[key] for key in ("layer_error", "kl", "kl_from_cpu")}
    if tower := report["vision"]:
        found |= {f"tower, {part}": max(op[part] for op in tower["ops"]) for part in ("clipped", "coarse", "lowering")}
        found |= {"tower, layer_error": tower["layer_error"], "tower, 1 - cosine": 1 - tower["cosine"]}
    keys = ("kl", "drift", "cache_drift", "share_of_limit", "vision_share_of_limit")
    return found | {f"probes on the emulator, {key}": probes[key] for key in keys if key in probes}


def check(hexlm: Path, model: Path, seed: int, recipe: str, soc: str) -> dict[str, float] | str:
    """The measures, or why the build was refused."""
    with tempfile.TemporaryDirectory() as name:
        checkpoint, package = Path(name) / "checkpoint", Path(name) / "package"
        write_shuffled(model, seed, checkpoint)
        results = []
        for words in (
            ["compile", checkpoint, "-o", package, "--soc", soc, "--recipe", recipe, "--allow-incoherent", *LAYOUT],
            ["verify", package, "--backend", "emulator"],
        ):
            done = subprocess.run(
                [hexlm, *map(str, words), "--threads", "1", "--json"], capture_output=True, text=True, check=False
            )
            if done.returncode != 0:
                return f"{model.name}, seed {seed}, {recipe}, {soc}, {words[0]}: {done.stderr[done.stderr.find('error:') :]}"
            results.append(json.loads(done.stdout))
    return measures_of(results[0], results[1]["builds"][0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=sorted(MODELS))
    parser.add_argument("--hexlm", type=Path, default=Path("build/hexlm"))
    args = parser.parse_args()
    cases: list[tuple[Path, Path, int, str, str]] = []
    versions = known_socs(args.hexlm)
    for name, seed, recipe in itertools.product(args.models, range(args.seeds), RECIPES):
        has_layer_norm = name in ("phimoe", "qwen2_vl", "idefics3")
        socs = [soc for soc, htp in versions.items() if htp >= 73 or not has_layer_norm]
        socs = [soc for soc in socs if name != "gemma3" or soc not in SOCS_WITHOUT_FP16]
        cases.append((args.hexlm, MODELS[name], seed, recipe, socs[len(cases) % len(socs)]))

    worst: dict[str, dict[str, float]] = {}
    alarms = 0
    with ThreadPoolExecutor(args.jobs) as pool:
        for case, outcome in zip(cases, pool.map(lambda case: check(*case), cases), strict=True):
            if isinstance(outcome, str):
                alarms += 1
                print(outcome, flush=True)
                continue
            for key, value in outcome.items():
                by_recipe = worst.setdefault(key, dict.fromkeys(RECIPES, 0.0))
                by_recipe[case[3]] = max(by_recipe[case[3]], value)
    print(f"{alarms} of {len(cases)} builds were refused. The worst of the others, for {', '.join(RECIPES)}:")
    for key, by_recipe in sorted(worst.items()):
        print(f"  {key:46}", *(f"{value:8.4f}" for value in by_recipe.values()))
    sys.exit(1 if alarms else 0)


if __name__ == "__main__":
    main()
