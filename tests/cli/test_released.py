"""tests/data/package-v1 stays as it was written: later versions must open it whole."""

import json

import pytest
from harness import PACKAGE, VISION, needs_compiler, result

EXPECTED = json.loads((PACKAGE.parent / "package-v1.json").read_text())


@pytest.mark.parametrize("backend", ["cpu", "emulator", pytest.param("npu", marks=needs_compiler)])
def test_it_answers_as_it_did(backend):
    question = ("-p", EXPECTED["prompt"], "--image", VISION / "wide.png", "--max-image-tokens", 8)
    answer = result("run", PACKAGE, *question, "-n", 4, "--temperature", 0, "--backend", backend)
    assert answer["ids"] == EXPECTED["ids"]
    assert answer["logprobs"] == pytest.approx(EXPECTED["logprobs"], abs=0.05)


@needs_compiler
def test_its_hashes_probes_and_binaries_pass():
    [build] = result("verify", PACKAGE)["builds"]
    assert build["binaries_executed"] and build["probes"] > 0
