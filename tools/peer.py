"""What the benchmarks beside llama.cpp have in common. Files are made once, and kept in a work folder."""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self


def run(*words: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        sys.exit(f"{done.stderr[-2000:]}\nerror: {' '.join(done.args)} ended with status {done.returncode}")
    return done


def run_json(*words: object) -> Any:
    return json.loads(run(*words).stdout)


def markdown_table(rows: list[list[str]]) -> str:
    """The first row is the header."""
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


@dataclass
class Bench:
    hexlm: Path
    llama_source: Path
    llama_build: Path
    converter_python: str
    work: Path
    threads: int

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--llama-source", type=Path, required=True, help="llama.cpp's source, for its converter")
        parser.add_argument("--llama-build", type=Path, help="built with -DGGML_NATIVE=ON; by default SOURCE/build")
        parser.add_argument("--converter-python", default="python3", help="one with torch and transformers")
        parser.add_argument("--hexlm", type=Path, default=Path("build/hexlm"))
        parser.add_argument(
            "--work", type=Path, default=Path("build-bench"), help="remove it when hexlm or a text changes"
        )
        parser.add_argument("--threads", type=int, default=2)

    @classmethod
    def from_options(cls, args: argparse.Namespace) -> Self:
        args.work.mkdir(parents=True, exist_ok=True)
        build = args.llama_build or args.llama_source / "build"
        for needed in (args.llama_source / "convert_hf_to_gguf.py", build / "bin/llama-quantize"):
            if not needed.exists():
                sys.exit(f"error: {needed} is missing; check --llama-source and --llama-build")
        return cls(args.hexlm.absolute(), args.llama_source, build, args.converter_python, args.work, args.threads)

    def ours(self, *words: object) -> Any:
        return run_json(self.hexlm, *words, "--threads", self.threads, "--json")

    def llama(self, tool: str) -> Path:
        return self.llama_build / "bin" / f"llama-{tool}"

    def made(self, name: str, *command: object) -> Path:
        """The file that the command writes to where `...` stands."""
        path = self.work / name
        if not path.exists():
            print(f"making {path}", file=sys.stderr)
            partial = path.with_name(f"partial-{name}")
            run(*(partial if word is ... else word for word in command))
            partial.rename(path)
        return path

    def package(self, name: str, checkpoint: Path, *options: object) -> Path:
        return self.made(name, self.hexlm, "quantize", checkpoint, "-o", ..., *options)

    def float_gguf(self, checkpoint: Path) -> Path:
        converter = (self.converter_python, self.llama_source / "convert_hf_to_gguf.py")
        return self.made(f"{checkpoint.name}-F16.gguf", *converter, checkpoint, "--outtype", "f16", "--outfile", ...)

    def gguf(self, checkpoint: Path, kind: str, *options: object) -> Path:
        source = self.float_gguf(checkpoint)
        return self.made(f"{checkpoint.name}-{kind}.gguf", self.llama("quantize"), *options, source, ..., kind)
