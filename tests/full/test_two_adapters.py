"""Two real adapters, from make_adapter.py, in one package of SmolLM2-135M."""

import json

import pytest
from harness import ROOT, result

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASKS = ("calendar", "timer")
BUILD = ("--soc", "SM8650", "--context", 128, "--chunk", 32, "--draft", 0, "--no-estimate")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapters") / "package"
    adapters = [word for task in TASKS for word in ("--adapter", ROOT / "examples" / task)]
    assert result("compile", BASE, "-o", folder, *BUILD, *adapters)["verified"]
    return folder


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("backend", "count"), [("cpu", 24), ("emulator", 24), ("npu", 1)])
def test_each_does_its_task(package, task, backend, count):
    for line in (ROOT / "examples" / task / "check.jsonl").read_text().splitlines()[:count]:
        system, question, right = (message["content"] for message in json.loads(line)["messages"])
        asked = ("run", package, "--system", system, "-p", question, "-n", 16, "--temperature", 0)
        assert result(*asked, "--adapter", task, "--backend", backend)["text"] == right
    assert result(*asked)["text"] != right
