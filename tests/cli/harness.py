"""Runs the program as a user does, and edits copies of the tiny checkpoints."""

import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MODELS = ROOT / "tests/data/models"
PROGRAM = os.environ.get("HEXLM", str(ROOT / "build/hexlm"))
GREEDY = ("--temperature", "0", "--ignore-eos")
TINY_BUILD = ("--allow-incoherent", "--context", "64", "--chunk", "16", "--no-estimate")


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


def result(*words, **options):
    return json.loads(hexlm(*words, "--json", **options).stdout)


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


def shared_data():
    if "HEXLM_SHARED_DATA" not in os.environ:
        pytest.skip("HEXLM_SHARED_DATA does not name the folder of outside test data")
    return Path(os.environ["HEXLM_SHARED_DATA"])


class Copy:
    """A checkpoint to edit. `tensors` maps a name to (dtype, shape, bytes)."""

    def __init__(self, name, folder):
        self.name = name
        self.path = Path(shutil.copytree(MODELS / name, folder / name))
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

    def save_as_mllm(self):
        """Version 1, which has no shapes, in a folder of its own."""
        sizes = sum(4 + len(key) + 20 for key in self.tensors)
        index, data = b"", b""
        for key, (_, _, payload) in self.tensors.items():
            floats = b"".join(b"\0\0" + payload[i : i + 2] for i in range(0, len(payload), 2))
            index += (
                struct.pack("<i", len(key)) + key.encode() + struct.pack("<QQi", len(floats), 12 + sizes + len(data), 0)
            )
            data += floats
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
