"""Real weights: about twenty minutes on two cores."""

import json
import os
import shutil
from pathlib import Path

import pytest
from harness import ROOT, assert_answers_as, output_of, result, shared_data

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = ("-p", "What is the capital of France?", "--temperature", 0, "-n", 8)


def score(model, *more):
    return result("eval", model, "--text", shared_data() / "text/wikitext2-eval.txt", *more)


def test_float_answers_as_transformers_does():
    assert_answers_as(Path(__file__).parent / "expected.json", MODEL)


def test_perplexity_is_llama_cpps_and_w8_is_near_lossless():
    assert score(MODEL, "--chunks", 8, "--weights", "float")["perplexity"] == pytest.approx(18.958, rel=1e-3)
    w8 = score(MODEL, "--chunks", 32, "--weights", "w8")
    assert w8["reference_perplexity"] == pytest.approx(16.634, rel=1e-3)
    assert w8["kl"] <= 0.010


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smol")
    assert result("compile", MODEL, "--soc", "8 Gen 3", "-o", folder)["verified"]
    return folder


def test_the_probes_name_the_layer_of_a_devices_fault(package):
    probed = os.environ | {"HEXLM_PROBED_PACKAGE": str(package)}
    assert "[  PASSED  ]" in output_of(ROOT / "build/tests/toolchain_test", "--gtest_filter=*ProbeTest*", env=probed)


def test_the_simulator_names_paris(package):
    assert "Paris" in result("run", package, "--backend", "npu", *QUESTION)["text"]


@pytest.fixture
def checkpoint(tmp_path):
    """A copy to edit, from the cache that `hexlm` shares with the hub's own tools."""
    result("inspect", MODEL)
    cache = Path(os.environ.get("HF_HUB_CACHE") or Path(os.environ.get("HF_HOME", "~/.cache/huggingface")) / "hub")
    weights = next(cache.expanduser().glob(f"models--{MODEL.replace('/', '--')}/snapshots/*/model.safetensors"))
    return shutil.copytree(weights.parent, tmp_path / "checkpoint")


def flagged(checkpoint):
    return result("quantize", checkpoint, "-o", checkpoint.parent / "out", status=3)["fault"]["evidence"]


def test_a_wrong_rope_base_is_flagged(checkpoint):
    config = json.loads((checkpoint / "config.json").read_text())
    (checkpoint / "config.json").write_text(json.dumps(config | {"rope_theta": 100}))
    assert "the likely cause is a wrong rope_theta" in flagged(checkpoint)


def test_another_models_tokenizer_is_flagged(checkpoint):
    shutil.copytree(shared_data() / "tokenizers/phi3", checkpoint, dirs_exist_ok=True)
    assert "the likely cause is the tokenizer" in flagged(checkpoint)


def test_the_aarch64_runtime_answers_on_the_cpu_and_says_why(package):
    runner = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", ROOT / "build-arm/sdk/bin/hexlm")
    said = output_of("sh", "-c", '"$@" 2>&1', "sh", *runner, "run", package, *QUESTION)
    assert "using the CPU" in said and "no Hexagon DSP" in said and "Paris" in said
