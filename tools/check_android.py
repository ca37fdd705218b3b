#!/usr/bin/env python3
"""Compiles the runtime, the program and the JNI code for Android without an NDK, and checks the C symbols they need.

BIONIC is a folder with Bionic's headers in usr/include, and its libc.map.txt, libm.map.txt and libdl.map.txt in symbols.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build-bionic"
API_LEVEL = 31
LEVELS_BY_LETTER = {"O": 26, "P": 28, "Q": 29, "R": 30, "S": 31}
NOT_FOR_APPS = {"apex", "llndk", "systemapi", "platform-only", "future"}
ARCHITECTURES = {"arm", "arm64", "riscv64", "x86", "x86_64"}

# What the NDK links in by itself: the C++ runtime, the unwinder, the compiler's helpers and the start files.
FROM_THE_NDK = re.compile(r"_Z|_Unwind_|atexit|__(cxa_|gxx_|dynamic_cast|aarch64_|dso_handle|[a-z]+[sdt][fi][23]?$)")
OTHER_LIBRARIES = ("fmt", "jpeg", "pcre2-8", "png16", "utf8proc", "webp", "webpdemux", "xxhash")


def is_available(tags: list[str]) -> bool:
    values = dict(tag.split("=", 1) for tag in tags if "=" in tag)
    introduced = values.get("introduced-arm64", values.get("introduced", "0"))
    level = int(introduced) if introduced.isdigit() else LEVELS_BY_LETTER.get(introduced, API_LEVEL + 1)
    architectures = ARCHITECTURES.intersection(tags) or {"arm64"}
    return level <= API_LEVEL and "arm64" in architectures and NOT_FOR_APPS.isdisjoint(tags)


def available_symbols(version_script: Path) -> set[str]:
    symbols = set()
    is_open = False
    for line in version_script.read_text().splitlines():
        code, _, comment = line.partition("#")
        if version := re.match(r"(\w+) *\{", code):
            is_open = is_available(comment.split()) and not version[1].endswith(("_PRIVATE", "_PLATFORM"))
        elif (symbol := re.match(r"\s+(\w+);", code)) and is_open and is_available(comment.split()):
            symbols.add(symbol[1])
    return symbols


def symbols_in(files: list[Path], *options: str) -> set[str]:
    words = ["aarch64-linux-gnu-nm", "--just-symbols", "--without-symbol-versions", *options, *map(str, files)]
    return set(subprocess.run(words, capture_output=True, text=True, check=True).stdout.split())


def compile_objects(bionic: Path) -> list[Path]:
    subprocess.run(["cmake", "--preset", "bionic", f"-DHEXLM_BIONIC={bionic}"], cwd=ROOT, check=True)
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    objects = [re.findall(r" -o (\S+)", unit["command"])[0] for unit in commands]
    subprocess.run(["cmake", "--build", BUILD, "--target", *objects], check=True)
    return [BUILD / name for name in objects]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bionic", type=Path, metavar="BIONIC")
    bionic = parser.parse_args().bionic.resolve()
    scripts = [bionic / f"symbols/lib{name}.map.txt" for name in ("c", "m", "dl")]
    for path in (bionic / "usr/include", *scripts):
        if not path.exists():
            sys.exit(f"error: {path} does not exist")
    objects = compile_objects(bionic)
    others = [ROOT / f".deps/arm64/root/usr/lib/aarch64-linux-gnu/lib{name}.so" for name in OTHER_LIBRARIES]
    needed = symbols_in(objects, "--undefined-only") - symbols_in(objects, "--defined-only")
    needed -= symbols_in(others, "--dynamic", "--defined-only")
    needed = {symbol for symbol in needed if not FROM_THE_NDK.match(symbol)}
    if missing := needed.difference(*map(available_symbols, scripts)):
        sys.exit(f"error: API level {API_LEVEL} lacks {', '.join(sorted(missing))}")
    print(
        f"{len(objects)} objects compile without warnings, and API level {API_LEVEL} has their {len(needed)} C symbols"
    )


if __name__ == "__main__":
    main()
