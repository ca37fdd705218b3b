#!/usr/bin/env python3
"""Writes the Android library: the Kotlin classes, the native code, the manifest's entries and the keep rules."""

import argparse
import subprocess
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BINDING = ROOT / "bindings/jvm"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", type=Path, nargs="+", help="the native ones")
    parser.add_argument("--abi", default="arm64-v8a")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        classes, archive = Path(name) / "classes.jar", Path(name) / "hexlm.aar"
        sources = sorted(BINDING.glob("*.kt"))
        subprocess.run([ROOT / "tools/kotlinc", *sources, "-module-name", "hexlm", "-d", classes], check=True)
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as aar:
            for file in (BINDING / "AndroidManifest.xml", BINDING / "proguard.txt", classes):
                aar.write(file, file.name)
            aar.writestr("R.txt", "")
            for library in args.libraries:
                aar.write(library, f"jni/{args.abi}/{library.name}")
        args.output.write_bytes(archive.read_bytes())
    print(args.output)


if __name__ == "__main__":
    main()
