"""A package is whole, or it says that it is not. It tells nothing of the machine that made it."""

import itertools
import json
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from harness import MODELS, PROGRAM, TINY_BUILD, StandIn, compile_to, hexlm, needs_compiler, refusal, result

QUICKLY = ("--method", "nearest", "--allow-incoherent")


def files_of(package):
    hexlm("verify", package, "--backend", "cpu")
    return json.loads((package / "manifest.json").read_text())["files"]


def states_after_kills(old, work, *command):
    """Runs the command on a copy of the old package, and kills it at each rename and removal in turn."""
    for call in itertools.count(1):
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(old, work)
        killer = {"LD_PRELOAD": str(StandIn.FOLDER / "libkiller.so"), "KILL_WITHIN": str(work), "KILL_AT": str(call)}
        done = subprocess.run([PROGRAM, *map(str, command)], env=os.environ | killer, capture_output=True, check=False)
        assert done.returncode in (0, -signal.SIGKILL), done.stderr
        yield files_of(work)
        if done.returncode == 0:
            return


def assert_old_then_new(states, old):
    new = states[-1]
    assert new != old
    assert [state for state, _ in itertools.groupby(states)] == [old, new]
    assert states.count(new) > 6, "no kill came while the files moved"


def test_quantize_killed_at_any_step_of_its_commit(tmp_path):
    old, work = tmp_path / "old", tmp_path / "work"
    hexlm("quantize", MODELS / "qwen3", "-o", old, *QUICKLY)
    states = list(states_after_kills(old, work, "quantize", MODELS / "llama", "-o", work, *QUICKLY))
    assert_old_then_new(states, files_of(old))


@needs_compiler
def test_compile_killed_at_any_step_of_its_commit(tmp_path):
    old, work = tmp_path / "old", tmp_path / "work"
    compile_to(old, "--method", "nearest")
    again = ("compile", work, "--soc", "SM8650", *TINY_BUILD, "--quick", "--draft", 0)
    assert_old_then_new(list(states_after_kills(old, work, *again)), files_of(old))


def test_a_flipped_bit_in_large_weights_is_found(tmp_path, copy_of):
    model = copy_of("llama")
    model.config["vocab_size"] = rows = 2**25 // model.config["hidden_size"]
    for name, (kind, shape, _) in model.tensors.items():
        if "embed_tokens" in name or "lm_head" in name:
            values = np.random.default_rng(0).normal(0, 0.1, (rows, shape[1])).astype("<f4")
            model.tensors[name] = (kind, [rows, shape[1]], (values.view("<u4") >> 16).astype("<u2").tobytes())
    (tmp_path / "text.txt").write_text("A river begins as rain on high ground. " * 8)
    hexlm("quantize", model.save(), "-o", tmp_path / "out", *QUICKLY, "--calibration", tmp_path / "text.txt")
    largest = max((tmp_path / "out").iterdir(), key=lambda file: file.stat().st_size)
    before = largest.stat()
    assert before.st_size > 16 << 20

    run = ("run", tmp_path / "out", "--raw", "-p", "a", "-n", 1)
    hexlm(*run)
    with largest.open("r+b") as file:
        flipped = os.pread(file.fileno(), 1, before.st_size // 2)[0] ^ 1
        os.pwrite(file.fileno(), bytes([flipped]), before.st_size // 2)
    os.utime(largest, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert f"{largest.name} has changed" in refusal(*run)


@needs_compiler
def test_a_package_has_no_path_of_its_checkpoint_and_eval_still_finds_that(tmp_path, copy_of):
    package = tmp_path / "out"
    model = copy_of("llama").path
    settings = json.loads((model / "tokenizer_config.json").read_text())
    settings |= {"name_or_path": str(model), "tokenizer_file": str(model / "tokenizer.json")}
    (model / "tokenizer_config.json").write_text(json.dumps(settings))
    compile_to(package, "--method", "nearest", model=model)
    for file in package.rglob("*.*"):
        assert str(tmp_path).encode() not in file.read_bytes(), file
    assert result("inspect", package)["source"] == "llama"

    (tmp_path / "text.txt").write_text("A river begins as rain on high ground. " * 8)
    score = ("eval", package.rename(tmp_path / "moved"), "--text", tmp_path / "text.txt", "--window", 32)
    assert result(*score)["kl"] > 0
    elsewhere = hexlm(*score, env={"HEXLM_CACHE": str(tmp_path / "another machine's")})
    assert "without --reference" in elsewhere.stderr


@pytest.mark.parametrize("template", ["{% if %}", "{{ raise_exception('no') }}"])
def test_an_error_of_the_template_names_its_file_and_no_path(tmp_path, copy_of, template):
    model = copy_of("llama").path
    (model / "chat_template.jinja").write_text(template)
    message = refusal("run", model, "-p", "a")
    assert "chat_template.jinja" in message and str(tmp_path) not in message
