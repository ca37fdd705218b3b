"""The packages in tests/data stay as a release wrote them: later versions must open them whole."""

import json

import pytest
from harness import PACKAGE, VISION, continuation, needs_compiler, result

WITH_EXPERTS = PACKAGE.with_name("package-v1-experts")  # and with a sliding window, which its prompt passes
BACKENDS = ["cpu", "emulator", pytest.param("npu", marks=needs_compiler)]


def expected_of(package):
    return json.loads(package.with_suffix(".json").read_text())


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_tower_answers_as_it_did(backend):
    expected = expected_of(PACKAGE)
    question = ("-p", expected["prompt"], "--image", VISION / "wide.png", "--max-image-tokens", 8)
    answer = result("run", PACKAGE, *question, "-n", 4, "--temperature", 0, "--backend", backend)
    assert answer["ids"] == expected["ids"]
    assert answer["logprobs"] == pytest.approx(expected["logprobs"], abs=0.05)


@pytest.mark.parametrize("backend", BACKENDS)
def test_experts_answer_as_they_did(backend):
    expected = expected_of(WITH_EXPERTS)
    answer = continuation(WITH_EXPERTS, expected["prompt"], 4, "--backend", backend)
    assert answer["ids"] == expected["ids"]
    assert answer["logprobs"] == pytest.approx(expected["logprobs"][backend], abs=0.05)


@needs_compiler
@pytest.mark.parametrize("package", [PACKAGE, WITH_EXPERTS], ids=["tower", "experts"])
def test_hashes_probes_and_binaries_pass(package):
    [build] = result("verify", package)["builds"]
    assert build["probes"] > 0
    assert build["binaries_executed"] == (package == PACKAGE)  # a PC cannot load those of experts
