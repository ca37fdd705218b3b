"""Real weights, and photos that calibration does not see."""

import json
from pathlib import Path

import pytest
from harness import result, shared_data

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


def photos(*names):
    return [word for name in names for word in ("--image", shared_data() / "images" / name)]


def test_float_answers_as_transformers_does():
    for case in json.loads((Path(__file__).parent / "smolvlm_expected.json").read_text())["cases"]:
        answer = result(
            "run",
            MODEL,
            "-p",
            case["prompt"],
            *photos(*case["images"]),
            "--weights",
            "float",
            "--temperature",
            0,
            "-n",
            20,
        )
        assert len(answer["prompt_ids"]) == case["prompt_tokens"]
        assert answer["ids"] == case["ids"]
        assert answer["logprobs"] == pytest.approx(case["logprobs"], abs=0.02)


def test_each_backend_sees_a_cat(tmp_path):
    question = ("-p", "What animal is this?", *photos("chelsea.png"), "--temperature", 0, "-n", 8)
    assert result("compile", MODEL, "--soc", "SM8650", "-o", tmp_path, "--context", 1024, "--no-estimate")["verified"]
    for more in (("--backend", "cpu"), ("--backend", "emulator"), ("--backend", "npu", "--max-image-tokens", 64)):
        assert "cat" in result("run", tmp_path, *question, *more)["text"].lower()
    assert result("eval", tmp_path, "--backend", "emulator", *photos("chelsea.png", "rocket.jpg"))["cosine"] >= 0.995
