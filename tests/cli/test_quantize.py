import json
import signal
import subprocess
import time

import numpy as np
import pytest
from harness import MODELS, PROGRAM, ROOT, TWO_CHUNKS, compile_to, continuation, hexlm, needs_compiler, refusal, result

LLAMA = MODELS / "llama"
CHATS = [
    [{"role": "user", "content": f"What is {n} squared?"}, {"role": "assistant", "content": str(n * n)}]
    for n in range(9)
]


def quantize(folder, *more, model=LLAMA):
    return result("quantize", model, "-o", folder, "--allow-incoherent", *more)


def hashes(folder):
    return json.loads((folder / "manifest.json").read_text())["files"]


@pytest.mark.parametrize("name", ["llama", "qwen2", "phi3", "phimoe"])
def test_gptq_beats_nearest_rounding(name, tmp_path):
    fitted, nearest = (quantize(tmp_path, "--method", method, model=MODELS / name) for method in ("gptq", "nearest"))
    assert fitted["kl"] < nearest["kl"]


def test_the_same_inputs_give_the_same_bytes(tmp_path):
    quantize(tmp_path / "a", "--threads", 1)
    quantize(tmp_path / "b", "--threads", 3)
    assert hashes(tmp_path / "a") == hashes(tmp_path / "b")


def test_conversations_are_known_by_their_content(tmp_path):
    (tmp_path / "list.json").write_text(json.dumps(CHATS, indent=2))
    (tmp_path / "LINES.TXT").write_text("".join(json.dumps({"messages": chat}) + "\r\n" for chat in CHATS))
    quantize(tmp_path / "a", "--calibration", tmp_path / "list.json")
    quantize(tmp_path / "b", "--calibration", tmp_path / "LINES.TXT")
    assert hashes(tmp_path / "a") == hashes(tmp_path / "b")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "gives 0 tokens"),
        ('{"text": "a"}\n{"text": ', "record 2"),
        ('# mine\n{"text": "a"}', "record 1"),
        ("a\0" * 99, "no text"),
    ],
)
def test_calibration_that_cannot_serve_is_refused(tmp_path, text, words):
    (tmp_path / "c.jsonl").write_text(text)
    assert words in refusal("quantize", LLAMA, "-o", tmp_path / "out", "--calibration", tmp_path / "c.jsonl")


def test_eval_finds_the_base_that_an_adapter_was_given(copy_of, tmp_path):
    base = copy_of("llama")
    base.config["rope_parameters"]["rope_theta"] = 10
    quantize(tmp_path / "out", "--recipe", "w8a16", "--base", base.save(), model=MODELS / "llama-lora")
    (tmp_path / "text").write_text("The quick brown fox jumps over the lazy dog. " * 12)
    assert result("eval", tmp_path / "out", "--text", tmp_path / "text", "--window", 64)["kl"] < 0.02


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes(tmp_path, how):
    quantize(tmp_path / "whole")
    out = tmp_path / "out"
    words = ["quantize", LLAMA, "-o", out, "--allow-incoherent"]
    with subprocess.Popen([PROGRAM, *words], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(out.glob(".hexlm-resume/weights/*/text.safetensors")):
            time.sleep(0.001)
        process.send_signal(how)
    assert not (out / "manifest.json").exists()
    assert "never finished" in refusal("inspect", out)
    assert "resuming" in hexlm(*words).stderr
    assert hashes(out) == hashes(tmp_path / "whole")
    assert not list(out.glob(".*"))


def test_eval_names_the_tensors_that_the_error_comes_from(tmp_path):
    (tmp_path / "recipe.json").write_text('{"base": "w8a16", "overrides": {"layers.1.mlp.down_proj": "lpbq16"}}')
    quantize(tmp_path / "out", "--recipe", tmp_path / "recipe.json")
    (tmp_path / "chats.jsonl").write_text("".join(json.dumps(chat) + "\n" for chat in CHATS))
    worst = result("eval", tmp_path / "out", "--chat", tmp_path / "chats.jsonl", "--tensors")["tensors"][0]
    assert (worst["name"], worst["format"]) == ("model.layers.1.mlp.down_proj.weight", "lpbq16")


def test_a_config_alone_gives_the_shapes_of_a_checkpoint(copy_of):
    model = copy_of("phi3")
    shapes = result("inspect", model.path / "config.json")["shapes"]
    assert shapes == {name: shape for name, (_, shape, _) in model.tensors.items()}


def test_one_long_record_serves_as_well_as_its_plain_text(tmp_path):
    text = (ROOT / "LICENSE").read_text()
    (tmp_path / "plain.txt").write_text("[1]\n" + text)
    (tmp_path / "record.jsonl").write_text(json.dumps({"text": text}))
    plain, record = (
        quantize(tmp_path / "out", "--calibration", tmp_path / name)["kl"] for name in ("plain.txt", "record.jsonl")
    )
    assert record < 1.25 * plain


def test_calibration_may_come_through_a_pipe(tmp_path):
    words = ("quantize", LLAMA, "--allow-incoherent", "--calibration")
    piped = result(*words, "/dev/stdin", "-o", tmp_path / "piped", stdin=(ROOT / "LICENSE").read_text())
    assert piped["kl"] == result(*words, ROOT / "LICENSE", "-o", tmp_path / "named")["kl"]


def test_poor_calibration_text_does_not_hurt(tmp_path):
    (tmp_path / "text").write_text("a b " * 5000)
    assert (
        quantize(tmp_path / "poor", "--calibration", tmp_path / "text")["kl"] < 1.2 * quantize(tmp_path / "own")["kl"]
    )


def test_fewer_calibration_tokens_are_less_accurate(tmp_path):
    assert quantize(tmp_path / "few", "--calibration-tokens", 256)["kl"] > quantize(tmp_path / "usual")["kl"]
    assert "must be 256 to" in refusal("quantize", LLAMA, "-o", tmp_path / "none", "--calibration-tokens", 0, status=2)


def test_calibration_that_repeats_itself_gets_a_note(tmp_path):
    (tmp_path / "text").write_text("a b " * 5000)
    words = ("quantize", LLAMA, "-o", tmp_path / "out", "--allow-incoherent", "--calibration", tmp_path / "text")
    assert "repeats itself" in hexlm(*words).stderr


def test_eval_does_not_compare_with_a_source_that_has_changed(copy_of, tmp_path):
    source = copy_of("llama")
    quantize(tmp_path / "out", "--method", "nearest", model=source.save())
    source.config["rope_parameters"]["rope_theta"] = 10
    source.save()
    done = hexlm("eval", tmp_path / "out", "--text", ROOT / "LICENSE", "--window", 64, "--chunks", 1, "--json")
    assert json.loads(done.stdout)["kl"] is None
    assert "does not answer as" in done.stderr


def test_the_cpu_gets_an_8_bit_cache_only_if_the_keys_bear_it(copy_of, tmp_path):
    def cache_bits(model, package):
        hexlm("quantize", model, "-o", package, "--allow-incoherent", "--method", "nearest")
        found = {bits: continuation(package, TWO_CHUNKS, 4, "--kv-bits", bits)["logprobs"] for bits in (8, 16)}
        bits = result("inspect", package)["cpu_kv_bits"]
        assert found[8] != found[16]
        assert continuation(package, TWO_CHUNKS, 4)["logprobs"] == found[bits]
        return bits

    # As Qwen2.5 has it: a huge bias on one channel of the keys, which RoPE hardly turns.
    spiky = copy_of("qwen2")
    for name, (dtype, shape, payload) in spiky.tensors.items():
        if name.endswith("k_proj.bias"):
            spiky.tensors[name] = (dtype, shape, payload[:-2] + b"\x00\x44")
    assert cache_bits(MODELS / "qwen2", tmp_path / "plain") == 8
    assert cache_bits(spiky.save(), tmp_path / "spiky") == 16


@needs_compiler
def test_an_expert_that_few_rows_reach_stays_near_its_float_weights(copy_of, tmp_path):
    """Shuffled, the model's outliers meet weights of full size, and decide the routing."""
    model = copy_of("qwen3_moe")
    random = np.random.default_rng(0)
    for name, (kind, shape, data) in model.tensors.items():
        model.tensors[name] = (kind, shape, random.permutation(np.frombuffer(data, "<u2")).tobytes())
    report = compile_to(tmp_path / "out", "--recipe", "w8a16", "--quick", model=model.save())
    assert max(op["error"] for op in report["weights"]) < 0.05
