import json

import pytest
from harness import (
    MODELS,
    TINY_BUILD,
    assert_answers_as,
    assert_npu_follows_the_emulator,
    continuation,
    hexlm,
    needs_compiler,
    refusal,
    result,
    shared_data,
)


@pytest.fixture
def typed(copy_of):
    """The arguments as mllm's users give them."""
    folder = copy_of("qwen3").save_as_mllm()
    return folder / "model.mllm", "-t", folder / "words.json", "-c", folder / "settings.json"


def test_answers_as_the_checkpoint_does(typed):
    assert_answers_as(MODELS / "qwen3/expected.json", *typed)


def test_chat_needs_a_template_from_somewhere(typed, copy_of):
    assert "--like" in refusal("run", "-m", *typed, "--ar_len", 32, stdin="hi\n")
    lender = copy_of("llama")
    done = hexlm("run", "-m", *typed, "--ar_len", 32, "-n", 1, "--like", lender.path, "--json", stdin="hi\n")
    assert json.loads(done.stdout)["prompt_ids"] == result("run", lender.path, "-p", "hi", "-n", 1)["prompt_ids"]
    assert "model_type" in done.stderr


def test_a_missing_config_is_asked_for(typed):
    assert "-c config.json" in refusal("run", *typed[:3], "--raw", "-p", "a", status=2)


@needs_compiler
def test_the_soc_comes_from_an_aot_config(typed, tmp_path):
    settings = tmp_path / "aot.json"
    settings.write_text('{"target_machine": {"htp_chipset": "SM8750", "htp_arch": "V79"}}')
    assert (
        result("compile", "-m", *typed, "--aot_config", settings, "-o", tmp_path / "out", *TINY_BUILD)["soc"]
        == "SM8750"
    )
    settings.write_text('{"target_machine": {"htp_chipset": "SM8750", "htp_arch": "V75"}}')
    assert "SM8750 has V79" in refusal("compile", "-m", *typed, "--aot_config", settings, "-o", tmp_path / "out")


@pytest.mark.parametrize("name", ["float.mllm", "lpbq.mllm"])
def test_files_that_mllm_wrote(name):
    folder = shared_data() / "mllm"
    expected = json.loads((folder / "expected.json").read_text())
    answer = continuation(folder / name, expected["prompt"], 8, "--weights", "float")
    assert answer["ids"] == expected[name]["ids"]
    assert answer["logprobs"] == pytest.approx(expected[name]["logprobs"], abs=1e-3)


def test_a_block_size_that_the_config_gets_wrong(tmp_path):
    folder = shared_data() / "mllm"
    (tmp_path / "c.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | {"linear_block_size": 32})
    )
    error = refusal("run", folder / "lpbq.mllm", "-c", tmp_path / "c.json", "--raw", "-p", "a")
    assert "block size is 16" in error
    assert "linear_block_size = 32" in error


@needs_compiler
def test_mllms_own_integers_go_to_the_npu(tmp_path):
    file = shared_data() / "mllm/lpbq.mllm"
    report = result("compile", file, "--soc", "SM8650", "-o", tmp_path / "out", *TINY_BUILD)
    assert (report["verified"], report["kl"]) == (True, None)
    assert continuation(tmp_path / "out", "A boat", 4)["logprobs"] == continuation(file, "A boat", 4)["logprobs"]


@needs_compiler
@pytest.mark.parametrize("attention", ["heads", "whole"])
def test_a_phimoe_export_of_mixed_formats_compiles(copy_of, tmp_path, attention):
    folder = copy_of("phimoe").save_as_mllm({"q_proj": "lpbq", "k_proj": "lpbq", "o_proj": "lpbq", "v_proj": "w8a16"})
    typed = (folder / "model.mllm", "-t", folder / "words.json", "-c", folder / "settings.json")
    assert result("inspect", *typed)["tensors"].items() >= {"LPBQ16": 6, "W8A16": 2}.items()
    # Where rounding tips a tie between experts, a random model's answer changes altogether.
    options = ("--attention", attention, "--max-kl", 1, *TINY_BUILD)
    report = result("compile", *typed, "--soc", "SM8650", "-o", tmp_path / "out", *options)
    assert report["verified"]
    assert report["estimate"]["shapes"][0]["heads_at_once"] == {"heads": 1, "whole": 4}[attention]
    assert_npu_follows_the_emulator(tmp_path / "out")
