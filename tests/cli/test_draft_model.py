"""A small model that guesses tokens: given at run time, or carried by a package."""

import json
import shutil

import pytest
from harness import (
    MODELS,
    TWO_CHUNKS,
    VISION,
    StandIn,
    compile_to,
    continuation,
    hexlm,
    needs_compiler,
    refusal,
    result,
    result_on_phone,
)

LARGE = MODELS / "llama"
QUICK = ("--allow-incoherent", "--method", "nearest")


def assert_guesses_change_nothing(model, *options, given=(), count=24):
    plain = continuation(model, TWO_CHUNKS, count, *options, "--no-speculation")
    drafted = continuation(model, TWO_CHUNKS, count, *options, *given)
    assert (drafted["ids"], drafted["logprobs"]) == (plain["ids"], plain["logprobs"])
    assert plain["draft_steps"] == 0 < drafted["draft_steps"]


def draft_files(package):
    return {name for name in json.loads((package / "manifest.json").read_text())["files"] if "draft." in name}


@pytest.mark.parametrize("draft", ["llama", "qwen3", "llama3", "phi3"])
def test_any_model_with_the_vocabulary_may_guess(draft):
    assert_guesses_change_nothing(LARGE, given=("--draft-model", MODELS / draft), count=200)


def test_a_text_model_guesses_for_one_that_sees():
    words = ("run", VISION / "qwen2_vl", "--image", VISION / "wide.png", "-p", "a", "-n", 12, "--seed", 1)
    drafted = result(*words, "--ignore-eos", "--draft-model", VISION / "qwen2_5_vl")
    assert drafted["draft_steps"] > 0
    assert drafted["ids"] == result(*words, "--ignore-eos")["ids"]


def test_another_vocabulary_or_no_model_is_refused_by_name(copy_of, tmp_path):
    other = copy_of("llama").path
    tokenizer = json.loads((other / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    (other / "tokenizer.json").write_text(json.dumps(tokenizer))
    for words in (("run", LARGE, "-p", "a"), ("quantize", LARGE, "-o", tmp_path / "package", *QUICK)):
        message = refusal(*words, "--draft-model", other)
        assert f'another vocabulary: its token {vocabulary["b"]} is "b", but the model\'s is "a"' in message
        assert "the draft model: " in refusal(*words, "--draft-model", tmp_path / "absent")


def test_a_package_carries_its_draft_model_until_it_is_made_without(tmp_path):
    package = tmp_path / "package"
    hexlm("quantize", LARGE, "-o", package, *QUICK, "--draft-model", MODELS / "qwen3")
    assert result("inspect", package)["draft_model"]["family"] == "qwen3"
    assert_guesses_change_nothing(package)
    assert continuation(package, TWO_CHUNKS, 8, "--draft-model", "none")["draft_steps"] == 0
    assert not list(package.glob(".hexlm*"))

    (package / "draft.weights.safetensors").write_text("damaged")
    done = hexlm("run", package, "--raw", "-p", "a", "-n", 4, "--json")
    assert "going on without the package's draft model" in done.stderr
    assert json.loads(done.stdout)["draft_steps"] == 0

    assert "removed the draft model" in hexlm("quantize", LARGE, "-o", package, *QUICK).stderr
    assert not draft_files(package)
    assert not list(package.glob("draft.*"))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    package = tmp_path_factory.mktemp("draft") / "package"
    return package, compile_to(package, "--no-weight-sharing", "--draft-model", MODELS / "qwen3")


@needs_compiler
def test_its_build_is_verified_planned_and_run(built):
    package, report = built
    assert report["draft_model"]["verified"]
    assert result("verify", package)["builds"][0]["draft_share_of_limit"] < 1
    assert result("plan", package, "--soc", "SM8650", "--context", 64)["domains"][0]["draft_binaries"] == [0]
    for backend in ("emulator", "npu"):
        assert_guesses_change_nothing(package, "--backend", backend, count=6)


@needs_compiler
def test_a_phone_runs_both_on_its_npu_without_the_cpus_weights(built, tmp_path):
    hexlm("deploy", built[0], "--to", tmp_path / "parts")
    shutil.rmtree(tmp_path / "parts/cpu")
    words = ("run", tmp_path / "parts", "--raw", "-p", TWO_CHUNKS, "-n", 6, "--ignore-eos")
    answer = result_on_phone(*words, env=StandIn(tmp_path).phone())
    assert answer["backend"] == "npu"
    assert answer["draft_steps"] > 0


@needs_compiler
def test_a_new_draft_model_takes_the_old_ones_builds_with_it(built, tmp_path):
    package = shutil.copytree(built[0], tmp_path / "package")
    small = tmp_path / "small"
    hexlm("quantize", MODELS / "qwen2", "-o", small, *QUICK)
    layout = ("--context", 64, "--chunk", 16, "--no-estimate")
    notes = hexlm("compile", package, "--soc", "SM8750", *layout, "--draft-model", small).stderr
    assert "removed the earlier draft model's build for SM8650" in notes
    described = result("inspect", package)
    assert [build["soc"] for build in described["builds"]] == ["SM8650", "SM8750"]
    assert (described["draft_model"]["family"], described["draft_model"]["builds"]) == ("qwen2", ["SM8750"])
    done = hexlm("run", package, "--raw", "-p", "a", "-n", 4, "--backend", "emulator", "--soc", "SM8650")
    assert "the draft model runs on the CPU" in done.stderr

    hexlm("compile", package, "--soc", "SM8650", *layout)
    assert result("inspect", package)["draft_model"]["builds"] == ["SM8650", "SM8750"]
    hexlm("compile", package, "--soc", "SM8650", *layout, "--draft-model", "none")
    assert not draft_files(package)
    assert len(result("verify", package, "--backend", "emulator")["builds"]) == 2


@needs_compiler
def test_a_fault_in_it_is_named_as_its_own(tmp_path):
    small = tmp_path / "small"
    hexlm("quantize", MODELS / "qwen2", "-o", small, *QUICK)
    report = compile_to(tmp_path / "package", "--draft-model", small, "--max-kl", 1e-6, status=3)
    assert report["fault"]["part"] == "draft"
    assert "the draft model" in report["failure"]
