"""A trained model through the main job, in the smallest layout that still has each kind of graph."""

import pytest
from harness import needs_compiler, result

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@needs_compiler
def test_smollm2_is_verified_and_names_paris_on_the_simulator(tmp_path):
    few = ("--calibration-tokens", 768)  # the default would take minutes
    options = (*few, "--context", 64, "--chunk", 32, "--draft", 0, "--no-estimate")
    assert result("compile", MODEL, "--soc", "SM8650", "-o", tmp_path / "out", *options)["verified"]
    question = ("-p", "What is the capital of France?", "--temperature", 0, "-n", 8)
    assert "Paris" in result("run", tmp_path / "out", "--backend", "npu", *question)["text"]

    def on_cpu(*more):
        return [
            result("run", tmp_path / "out", "-p", "Invent a name.", "-n", 24, "--seed", 1, *more, *head)
            for head in ((), ("--full-head",))
        ]

    shortlisted, full = on_cpu()
    assert shortlisted["ids"] == full["ids"]
    assert shortlisted["logprobs"] != full["logprobs"] == pytest.approx(shortlisted["logprobs"], abs=0.02)
    without_top_k, full = on_cpu("--top-k", 0)
    assert without_top_k["logprobs"] == full["logprobs"]
