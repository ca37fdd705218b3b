"""Runs the program as a user does, and edits copies of the tiny checkpoints."""

import json
import os
import platform
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
MODELS = ROOT / "tests/data/models"
VISION = ROOT / "tests/data/vision"
PACKAGE = ROOT / "tests/data/package-v1"
PROGRAM = os.environ.get("HEXLM", str(ROOT / "build/hexlm"))
GREEDY = ("--temperature", "0", "--ignore-eos")
TINY_BUILD = ("--allow-incoherent", "--context", "64", "--chunk", "16", "--no-estimate")
TWO_CHUNKS = "A river begins as rain on high ground."

needs_compiler = pytest.mark.skipif(platform.machine() != "x86_64", reason="Qualcomm's compiler runs only on x86-64")


def hexlm(*words, status=0, stdin="", env=None):
    done = subprocess.run(
        [PROGRAM, *map(str, words)],
        input=stdin,
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        check=False,
    )
    assert done.returncode == status, done.stderr
    return done


def output_of(*words, **options):
    """Of any other program."""
    done = subprocess.run(list(map(str, words)), capture_output=True, check=False, **options)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode()


def result(*words, **options):
    return json.loads(hexlm(*words, "--json", **options).stdout)


def json_on_phone(done):
    """The simulator behind the stand-in is in the program's own process, and prints a line of its own."""
    return json.loads(next(line for line in done.stdout.splitlines() if line[:1] == "{"))


def result_on_phone(*words, env):
    return json_on_phone(hexlm(*words, "--json", env=env))


def refusal(*words, status=1, **options):
    """The one error that the command prints, on one line."""
    done = hexlm(*words, status=status, **options)
    assert done.stderr.count("error:") == 1, done.stderr
    return " ".join(done.stderr.split())


def continuation(model, prompt, count, *more):
    return result("run", model, "--raw", "-p", prompt, "-n", count, *GREEDY, *more)


def assert_answers_as(expected, model, *more):
    """`expected` holds what transformers gave."""
    for case in json.loads(expected.read_text())["cases"]:
        answer = continuation(model, case["prompt"], len(case["ids"]), "--weights", "float", *more)
        assert answer["prompt_ids"] == case["prompt_ids"]
        assert answer["ids"] == case["ids"]
        assert answer["logprobs"] == pytest.approx(case["logprobs"], abs=1e-3)


def compile_to(folder, *more, model=MODELS / "llama", soc="SM8650", **options):
    return result("compile", model, "--soc", soc, "-o", folder, *TINY_BUILD, *more, **options)


def assert_npu_follows_the_emulator(folder):
    npu, emulator = (continuation(folder, TWO_CHUNKS, 4, "--backend", backend) for backend in ("npu", "emulator"))
    assert len(npu["prompt_ids"]) > 16
    assert npu["backend"] == "npu"
    assert npu["ids"] == emulator["ids"]
    assert npu["logprobs"] == pytest.approx(emulator["logprobs"], abs=0.05)


class StandIn:
    """The libraries of tests/stand_in, in the place of Qualcomm's."""

    FOLDER = Path(PROGRAM).parent / "tests/stand_in"

    def __init__(self, folder):
        self.log = folder / "calls.txt"

    def env(self, **settings):
        real = next(Path(os.environ.get("HEXLM_QNN", ROOT / ".deps/qnn")).rglob("libQnnSystem.so")).parent
        named = {
            f"STAND_IN_{key.upper()}": str(value) for key, value in (settings | {"real": real, "log": self.log}).items()
        }
        return named | {"HEXLM_QNN": str(self.FOLDER), "HEXLM_CACHE": str(self.log.parent / "cache")}

    def phone(self, soc=57, **settings):
        return self.env(soc=soc, **settings) | {"LD_LIBRARY_PATH": str(self.FOLDER / "driver")}

    def calls(self, *names):
        lines = [line.split() for line in self.log.read_text().splitlines()] if self.log.exists() else []
        return [line for line in lines if line[0] in names]


def as_mllm_tensors(name, values, form):
    """A tensor as mllm exports it for QNN: names, type codes and arrays."""
    if form is None:
        return [(name, 0, values)]
    module = name.removesuffix(".weight")
    peaks = np.abs(values).max(axis=1)
    if form == "w8a16":
        integers = np.round(values / (peaks / 127)[:, None]).astype(np.int8)
        zeros = np.zeros(len(values), np.int32)
        return [(name, 16, integers.T), (f"{module}.scale", 0, peaks / 127), (f"{module}.zero_point", 18, zeros)]
    channel_scales = peaks / 7 / 16
    blocks = values.reshape(len(values), -1, 16) / channel_scales[:, None, None]
    block_scales = np.clip(np.ceil(np.abs(blocks).max(axis=2) / 7), 1, 16)
    nibbles = np.round(blocks / block_scales[..., None]).astype(np.int8).reshape(values.shape) & 15
    return [
        (name, 16, nibbles.T),
        (f"{module}.scale1", 129, block_scales.astype(np.uint8)),
        (f"{module}.scale2", 0, channel_scales),
    ]


def shared_data():
    if "HEXLM_SHARED_DATA" not in os.environ:
        pytest.skip("HEXLM_SHARED_DATA does not name the folder of outside test data")
    return Path(os.environ["HEXLM_SHARED_DATA"])


class Copy:
    """A checkpoint to edit. `tensors` maps a name to (dtype, shape, bytes)."""

    def __init__(self, name, folder, models=MODELS):
        self.name = name
        self.path = Path(shutil.copytree(models / name, folder / name))
        self.config = json.loads((self.path / "config.json").read_text())
        blob = (self.path / "model.safetensors").read_bytes()
        start = 8 + struct.unpack_from("<Q", blob)[0]
        self.tensors = {
            key: (
                entry["dtype"],
                entry["shape"],
                blob[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]],
            )
            for key, entry in json.loads(blob[8:start]).items()
            if key != "__metadata__"
        }

    def rename(self, change):
        self.tensors = {change(key): tensor for key, tensor in self.tensors.items()}

    def save(self):
        header, data = {}, b""
        for key, (dtype, shape, payload) in self.tensors.items():
            header[key] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + len(payload)]}
            data += payload
        text = json.dumps(header).encode()
        (self.path / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
        (self.path / "config.json").write_text(json.dumps(self.config))
        return self.path

    def save_as_mllm(self, forms=None):
        """Version 1, which has no shapes, in a folder of its own. `forms` maps a module's name to "lpbq" or "w8a16"."""
        tensors = []
        for key, (_, shape, payload) in self.tensors.items():
            values = (np.frombuffer(payload, "<u2").astype("<u4") << 16).view("<f4").reshape(shape)
            form = (forms or {}).get(key.split(".")[-2]) if key.endswith(".weight") else None
            tensors += as_mllm_tensors(key, values, form)
        sizes = sum(4 + len(key) + 20 for key, _, _ in tensors)
        index, data = b"", b""
        for key, code, array in tensors:
            index += struct.pack("<i", len(key)) + key.encode()
            index += struct.pack("<QQi", array.nbytes, 12 + sizes + len(data), code)
            data += array.tobytes()
        folder = self.path.parent / "exported"
        folder.mkdir()
        (folder / "model.mllm").write_bytes(struct.pack("<iQ", 20012, sizes) + index + data)
        shutil.copy(self.path / "tokenizer.json", folder / "words.json")
        shutil.copy(self.path / "config.json", folder / "settings.json")
        return folder

    def assert_unchanged(self):
        assert_answers_as(MODELS / self.name / "expected.json", self.save())

    def refusal(self):
        return refusal("run", self.save(), "--raw", "-p", "a")
