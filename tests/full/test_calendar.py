"""A real fine-tune and its task: examples/calendar is a LoRA adapter of SmolLM2-135M, from make_adapter.py."""

import json

from harness import ROOT, result

ADAPTER = ROOT / "examples/calendar"
TASK = ADAPTER / "check.jsonl"
BUILD = ("--soc", "SM8650", "--context", 128, "--quick", "--no-estimate", "--check", TASK, "--max-changed", 0)
RIGHT = [json.loads(line)["messages"][-1]["content"] for line in TASK.read_text().splitlines()]


def answers(report, model):
    return [answer[model] for answer in report["check"]["answers"]]


def test_rounding_that_breaks_the_task_is_refused(tmp_path):
    rough = ("--method", "nearest", "--recipe", '{"weights": "lpbq32", "overrides": {"*": "lpbq32"}}')
    # The gate on built-in text would refuse it first.
    report = result("compile", ADAPTER, "-o", tmp_path / "out", *BUILD, *rough, "--max-kl", 1, status=3)
    assert report["fault"]["kind"] == "task"
    assert answers(report, "float") == RIGHT
    assert answers(report, "build") != RIGHT


def test_the_default_rounding_passes(tmp_path):
    report = result("compile", ADAPTER, "-o", tmp_path / "out", *BUILD)
    assert report["verified"]
    assert answers(report, "build") == RIGHT
