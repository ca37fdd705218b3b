"""Real weights: about twenty minutes on two cores."""

from pathlib import Path

import pytest
from harness import assert_answers_as, result, shared_data

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def score(model, *more):
    return result("eval", model, "--text", shared_data() / "text/wikitext2-eval.txt", *more)


def test_float_answers_as_transformers_does():
    assert_answers_as(Path(__file__).parent / "expected.json", MODEL)


def test_perplexity_is_llama_cpps_and_w8_is_near_lossless():
    assert score(MODEL, "--chunks", 8, "--weights", "float")["perplexity"] == pytest.approx(18.958, rel=1e-3)
    w8 = score(MODEL, "--chunks", 32, "--weights", "w8")
    assert w8["reference_perplexity"] == pytest.approx(16.634, rel=1e-3)
    assert w8["kl"] <= 0.010


def test_the_simulator_names_paris(tmp_path):
    assert result("compile", MODEL, "--soc", "8 Gen 3", "-o", tmp_path)["verified"]
    question = ("-p", "What is the capital of France?", "--temperature", 0, "-n", 8)
    assert "Paris" in result("run", tmp_path, "--backend", "npu", *question)["text"]
