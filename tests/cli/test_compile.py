"""The main job, on Qualcomm's real compiler and simulator. Without QNN these fail."""

import json
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from harness import (
    MODELS,
    PROGRAM,
    TINY_BUILD,
    TWO_CHUNKS,
    Copy,
    assert_npu_follows_the_emulator,
    compile_to,
    continuation,
    hexlm,
    needs_compiler,
    refusal,
    result,
    shared_data,
)

pytestmark = needs_compiler

LLAMA = MODELS / "llama"
DENSE = ["llama", "llama3", "llama-linear", "qwen2", "qwen3", "smollm3", "phi3"]
ILL = ["mistral", "qwen3_moe", "gemma3", "lfm2", "qwen3_5", "gemma4"]  # with the outliers of trained models


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built") / "package"
    compile_to(folder)
    return folder


@pytest.fixture
def package(built, tmp_path):
    return shutil.copytree(built, tmp_path / "package")


@pytest.mark.parametrize("name", [name for name in DENSE + ILL if name != "gemma4"])
def test_each_family_scores_on_the_simulator_as_on_the_emulator(name, tmp_path):
    """On a fixed text: with these weights, a random model's best two tokens are at times a tie."""
    assert compile_to(tmp_path / "out", model=MODELS / name)["verified"]
    (tmp_path / "text").write_text(TWO_CHUNKS * 4)
    npu, emulator = (
        result("eval", tmp_path / "out", "--text", tmp_path / "text", "--window", 50, "--backend", backend)
        for backend in ("npu", "emulator")
    )
    assert npu["perplexity"] == pytest.approx(emulator["perplexity"], rel=0.02)


def test_gemma4_is_as_near_to_float_on_the_simulator_as_on_the_emulator(tmp_path):
    """Its planted gain turns three steps of rounding into 2% of all logits, which a random text's perplexity shows."""
    assert compile_to(tmp_path / "out", model=MODELS / "gemma4")["verified"]
    (tmp_path / "text").write_text(TWO_CHUNKS * 4)
    words = ("--text", tmp_path / "text", "--window", 50, "--reference", MODELS / "gemma4")
    npu, emulator = (result("eval", tmp_path / "out", *words, "--backend", backend) for backend in ("npu", "emulator"))
    assert npu["kl"] == pytest.approx(emulator["kl"], abs=0.01)


def test_a_model_that_amplifies_the_simulators_rounding_is_refused(tmp_path):
    model = Copy("gemma4", tmp_path)
    # The first token's huge value gets wider steps, and a larger gain. In bfloat16, 0x80 more is twice as much.
    for module, more in (("mlp.down_proj", 0x100), ("post_feedforward_layernorm", 0x140)):
        dtype, shape, data = model.tensors[name := f"model.layers.0.{module}.weight"]
        bits = np.frombuffer(data, np.uint16).reshape(shape[0], -1).copy()
        bits[5, 0] += more
        model.tensors[name] = dtype, shape, bits.tobytes()
    model.save()
    assert "amplifies how the NPU rounds" in compile_to(tmp_path / "out", model=model.path, status=3)["failure"]
    assert compile_to(tmp_path / "out", "--recipe", "w8a16", model=model.path)["verified"]


def test_a_delta_rule_does_not_drift_over_4096_tokens(tmp_path):
    words = ("--allow-incoherent", "--no-estimate", "--shorter-contexts", 256, "--draft", 0, "--chunk", 32)
    report = result("compile", MODELS / "qwen3_5", "--soc", "SM8650", "-o", tmp_path / "out", *words)
    assert (report["verified"], report["context"]) == (True, 4096)
    assert report["kl_from_cpu"] < 0.01
    # The graphs without attention serve both contexts.
    assert len(report["graphs_executed"]) == 2 * (1 + 2 + 1) + 1


@pytest.mark.parametrize("name", DENSE)
def test_each_dense_family_compiles_and_runs(name, tmp_path):
    report = compile_to(tmp_path / "out", "--method", "nearest", model=MODELS / name)
    assert report["verified"]
    assert report["graphs_executed"] == ["decode64_0", "draft64_0", "head1", "head8", "prefill64_0"]
    assert 0 < report["kl_from_cpu"] < 0.01
    assert not report["binaries"][0]["executed"]
    assert_npu_follows_the_emulator(tmp_path / "out")


@pytest.mark.parametrize("name", ["llama", "qwen2"])
def test_8_bit_activations_compile_and_are_reported(name, tmp_path):
    assert compile_to(tmp_path / "out", "--recipe", "w8a8", model=MODELS / name)["verified"]
    kept = result("inspect", tmp_path / "out")["kept_at_16_bits"]
    assert "lm_head" in kept
    assert "model.layers.1.mlp.gate_proj" not in kept
    graph = json.loads((tmp_path / "out/npu/SM8650/graphs.json").read_text())[0]
    assert 8 in [graph["tensors"][node["output"]]["encoding"][0] for node in graph["nodes"] if node.get("op") == "conv"]


def test_a_package_gains_a_build_for_each_soc(package):
    for soc in ("8 Gen 1", "SM8550", "8 Elite", "SM8850"):
        assert result("compile", package, "--soc", soc, *TINY_BUILD)["verified"]
    verdict = result("verify", package)
    assert [build["soc"] for build in verdict["builds"]] == ["SM8450", "SM8550", "SM8650", "SM8750", "SM8850"]
    binary = result("inspect", package / "npu/SM8750/context0.bin")
    assert (binary["soc"], binary["htp"], len(binary["graphs"])) == ("SM8750", 79, 5)


def test_an_unshared_binary_loads_in_a_fresh_process(tmp_path):
    assert compile_to(tmp_path / "out", "--no-weight-sharing")["binaries"][0]["executed"]
    assert_npu_follows_the_emulator(tmp_path / "out")
    (tmp_path / "out/weights.safetensors").unlink()
    (tmp_path / "out/npu/SM8650/graphs.json").unlink()
    assert len(continuation(tmp_path / "out", TWO_CHUNKS, 2, "--backend", "npu")["ids"]) == 2


def test_verify_finds_a_flipped_byte(package):
    binary = package / "npu/SM8650/context0.bin"
    data = bytearray(binary.read_bytes())
    data[len(data) // 2] ^= 1
    binary.write_bytes(data)
    assert "context0.bin has changed" in result("verify", package, status=3)["failure"]


def test_a_cut_off_package_is_refused(package):
    weights = package / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "weights.safetensors is cut off" in refusal("run", package, "-p", "a")


def test_refusals_name_the_way_forward(built, tmp_path):
    assert "SM8750 HTP v79 Snapdragon 8 Elite" in refusal("compile", built, "--soc", "SM1234", status=2)
    assert "make qnn" in refusal("compile", built, "--soc", "SM8650", env={"HEXLM_QNN": str(tmp_path)})
    assert "context holds 64" in refusal("run", built, "--backend", "npu", "-p", "~" * 80)
    assert f"hexlm compile {built} --soc SM8550" in refusal(
        "run", built, "--backend", "npu", "--soc", "SM8550", "-p", "a"
    )
    assert "hexlm inspect" in refusal("run", built / "npu/SM8650/context0.bin", "-p", "a")


def test_libraries_that_do_not_load_are_refused(built, tmp_path):
    for name in ("libQnnHtp.so", "libQnnSystem.so"):
        (tmp_path / name).write_text("not a library")
    assert "cannot load" in refusal("compile", built, "--soc", "SM8650", "--qnn", tmp_path)


def test_a_folder_that_is_no_package_is_left_alone(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my web app"}')
    assert "is not a package and not empty" in refusal("quantize", LLAMA, "-o", tmp_path, "--allow-incoherent")
    assert [path.name for path in tmp_path.iterdir()] == ["manifest.json"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_compile_leaves_no_package(tmp_path, stop):
    out = tmp_path / "out"
    process = subprocess.Popen([PROGRAM, "compile", LLAMA, "--soc", "SM8650", "-o", out, "--allow-incoherent"])
    while not any(out.glob("*/graph.json")):
        assert process.poll() is None
        time.sleep(0.002)
    process.send_signal(stop)
    assert process.wait() == (1 if stop == signal.SIGINT else -stop)
    assert "not a package" in refusal("verify", out)
    assert compile_to(out)["verified"]


def test_auto_says_why_it_takes_the_cpu(built):
    assert "using the CPU" in hexlm("run", built, "-p", "a", "-n", 1).stderr


@pytest.mark.parametrize("sharing", [(), ("--no-weight-sharing",)])
def test_a_build_of_several_binaries(tmp_path, sharing):
    assert len(compile_to(tmp_path / "out", "--shard-bytes", 1, *sharing)["binaries"]) == 3
    assert result("verify", tmp_path / "out")["verified"]
    assert_npu_follows_the_emulator(tmp_path / "out")


def test_ranges_hold_ordinary_text_however_poor_the_calibration(tmp_path):
    file = shared_data() / "mllm/lpbq.mllm"
    (tmp_path / "spaces.txt").write_text(" " * 3000)
    report = compile_to(tmp_path / "out", "--calibration", tmp_path / "spaces.txt", model=file)
    assert max(op["clipped"] for op in report["ops"]) < 0.01 and report["workarounds"] == []


def test_a_damaged_build_is_made_again_or_dropped(package):
    (package / "npu/SM8650/context0.bin").write_bytes(b"cut")
    assert result("compile", package, "--soc", "SM8650", *TINY_BUILD)["verified"]
    (package / "npu/SM8650/report.html").unlink()
    assert "removed the build for SM8650" in hexlm("compile", package, "--soc", "SM8550", *TINY_BUILD).stderr
    assert [build["soc"] for build in result("verify", package)["builds"]] == ["SM8550"]


def test_a_stray_template_is_refused(package):
    (package / "chat_template.jinja").write_text("other")
    assert "not in the package's manifest" in refusal("run", package, "-p", "a")
