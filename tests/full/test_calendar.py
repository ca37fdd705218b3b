"""A real fine-tune and its task: calendar/ is a LoRA adapter of SmolLM2-135M, from make_calendar_adapter.py."""

from pathlib import Path

from harness import result

ADAPTER = Path(__file__).parent / "calendar"
BUILD = ("--soc", "SM8650", "--context", 128, "--quick", "--no-estimate")
CHECK = ("--check", ADAPTER / "check.jsonl", "--max-changed", 0.25)


def test_rounding_that_breaks_the_task_is_refused(tmp_path):
    report = result("compile", ADAPTER, "-o", tmp_path / "out", *BUILD, *CHECK, "--method", "nearest", status=3)
    assert report["kl"] <= report["max_kl"]  # built-in text does not show it
    assert report["fault"]["kind"] == "task"


def test_the_default_rounding_passes(tmp_path):
    report = result("compile", ADAPTER, "-o", tmp_path / "out", *BUILD, *CHECK)
    assert report["verified"]
    assert len(report["check"]["answers"]) == 24
