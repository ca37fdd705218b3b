"""Plans, shards, layouts and experts, on tiny models with lowered limits."""

import json
import os
import subprocess

import pytest
from harness import (
    MODELS,
    PROGRAM,
    TINY_BUILD,
    TWO_CHUNKS,
    StandIn,
    assert_npu_follows_the_emulator,
    compile_to,
    continuation,
    hexlm,
    needs_compiler,
    refusal,
    result,
)

LARGE = {
    "hidden_size": 4096,
    "intermediate_size": 960,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 16384,
    "vocab_size": 32064,
}


def config_file(folder, **settings):
    (folder / "config.json").write_text(json.dumps(LARGE | settings))
    return folder / "config.json"


def test_a_plan_needs_only_the_config(tmp_path):
    config_file(tmp_path, model_type="llama", intermediate_size=8192)
    plan = result("plan", tmp_path, "--soc", "8 Gen 3", "--compiler-memory", "8GB")
    assert sum(context["layers"] for context in plan["contexts"]) == 32
    assert all(0 < context["bytes"] < 1.5e9 and context["compiler_bytes"] < 8e9 for context in plan["contexts"])
    assert [(length["context"], length["rows"]) for length in plan["lengths"]] == [
        (context, [1, 8, 128]) for context in (256, 1024, 4096)
    ]
    assert plan["lengths"][-1]["kv_bytes"] == 32 * 2 * 1024 * 4096
    longer = result("plan", tmp_path / "config.json", "--soc", "SM8650", "--context", 16384, "--shorter-contexts", 2048)
    assert [length["rows"] for length in longer["lengths"]] == [[1, 8, 128], [1, 8, 32]]


def test_a_plan_says_what_a_soc_lacks_and_what_cannot_be_split(tmp_path):
    config = config_file(tmp_path, model_type="phimoe")
    assert "LayerNorm, which needs HTP v73" in refusal("plan", config, "--soc", "SM8450")
    assert "layer 0 cannot be split" in hexlm("plan", config, "--soc", "SM8650", "--shard-bytes", "10MB").stderr


def test_a_plan_keeps_experts_within_the_loaders_budget(tmp_path):
    done = hexlm("plan", config_file(tmp_path, model_type="phimoe"), "--soc", "SM8650", "--json")
    assert all(context["graphs"] <= 64 for context in json.loads(done.stdout)["contexts"])
    assert "leave no room" in done.stderr


@pytest.mark.parametrize(
    ("settings", "options", "remedy"),
    [
        ({"model_type": "phimoe", "num_local_experts": 32}, (), "on the CPU"),
        ({"model_type": "phimoe", "num_local_experts": 64, "num_hidden_layers": 2}, (), "--no-weight-sharing"),
        ({"model_type": "phimoe"}, ("--shorter-contexts", "256,512,1024"), "fewer graphs"),
        ({"model_type": "llama", "intermediate_size": 262144}, ("--recipe", "w8a16"), "4 bits"),
        ({"model_type": "llama"}, ("--context", 8192, "--chunk", 128), "from 2 to 64"),
    ],
)
def test_a_plan_refuses_with_the_remedy(tmp_path, settings, options, remedy):
    assert remedy in refusal("plan", config_file(tmp_path, **settings), "--soc", "SM8650", *options)


@needs_compiler
def test_the_best_layout_is_kept_and_estimated(tmp_path):
    options = ("--soc", "SM8850", "--context", 64, "--shorter-contexts", 32)
    report = result("compile", MODELS / "llama", "-o", tmp_path / "out", "--allow-incoherent", *options)
    estimate = report["estimate"]
    assert estimate["cycles_soc"] == "SA8797"
    assert 0 < estimate["prefill_cycles_per_token"] < estimate["decode_cycles_per_token"]
    assert 0 < estimate["draft_cycles"] < 8 * estimate["decode_cycles_per_token"]
    assert estimate["decode_read_bytes"] > 0
    decodes = [trial for trial in estimate["trials"] if (trial["rows"], trial["context"]) == (1, 64)]
    assert {trial["attention"] for trial in decodes} == {"heads", "groups"}
    (best,) = (trial for trial in decodes if trial["chosen"])
    assert 0.97 * best["cycles"] <= min(trial["cycles"] for trial in decodes)
    assert any(
        shape.items() >= {key: best[key] for key in ("rows", "context", "attention")}.items()
        for shape in estimate["shapes"]
    )
    assert len(report["graphs_executed"]) == 8
    assert (
        result("plan", tmp_path / "out", "--estimate", *options)["estimate"]["decode_cycles_per_token"]
        == estimate["decode_cycles_per_token"]
    )


@needs_compiler
@pytest.mark.parametrize("sharing", [(), ("--no-weight-sharing",)])
def test_experts_compile_in_several_binaries(tmp_path, sharing):
    report = compile_to(tmp_path / "out", "--shard-bytes", 1, *sharing, model=MODELS / "phimoe")
    assert len(report["binaries"]) == 3
    assert sum(name.startswith("expert") for name in report["graphs_executed"]) == 8
    assert not report["binaries"][0]["executed"]
    assert report["estimate"]["decode_launches_per_token"] == 2 * (1 + 2) + 1
    assert result("verify", tmp_path / "out")["verified"]
    assert_npu_follows_the_emulator(tmp_path / "out")


@needs_compiler
@pytest.mark.parametrize("weight", ["self_attn.v_proj", "block_sparse_moe.experts.3.up"])
def test_a_wrong_scale_fails_its_layer(tmp_path, weight):
    env = StandIn(tmp_path).env(fault="scale", at=f"model.layers.1.{weight}")
    report = compile_to(tmp_path / "out", "--shard-bytes", 1, model=MODELS / "phimoe", env=env, status=3)
    assert (report["fault"]["layer"], report["fault"]["op"]) == (1, f"model.layers.1.{weight} (conv)")
    assert not (tmp_path / "out").exists()


@needs_compiler
def test_a_killed_compile_goes_on_behind_its_last_binary(tmp_path):
    words = ["compile", MODELS / "llama", "--soc", "SM8650", "-o", tmp_path / "out", "--shard-bytes", "1", *TINY_BUILD]
    stand_in = StandIn(tmp_path)
    env = os.environ | stand_in.env(hang="decode64_1")
    with subprocess.Popen([PROGRAM, *words], env=env, stderr=subprocess.PIPE, text=True) as process:
        assert any("context binary 2 of 3" in line for line in process.stderr)
        process.kill()
    stand_in.log.unlink()
    report = result(*words, env=stand_in.env())
    assert not any(name.endswith("_0") for _, name in stand_in.calls("compile"))
    assert report["layers"] == compile_to(tmp_path / "whole", "--shard-bytes", 1)["layers"]
    assert result("verify", tmp_path / "out")["verified"]
    assert not (tmp_path / "out/.hexlm-resume").exists()


@needs_compiler
def test_hybrid_reads_on_the_npu_and_writes_on_the_cpu(tmp_path):
    compile_to(tmp_path / "out", "--method", "nearest")
    hybrid, cpu = (continuation(tmp_path / "out", TWO_CHUNKS, 4, "--backend", name) for name in ("hybrid", "cpu"))
    assert (hybrid["backend"], hybrid["ids"]) == ("hybrid", cpu["ids"])
    profile = result(
        "bench", tmp_path / "out", "--backend", "hybrid", "--prompt-tokens", 32, "-n", 2, "--repeats", 1, "--profile"
    )["profile"]
    assert profile["prefill"].keys() == {"prefill64", "head1"}
    assert profile["prefill"]["prefill64"].pop("launches") == 2
    assert any(label.endswith("microseconds") for label in profile["prefill"]["prefill64"])
    assert "linear" in profile["decode"]
    assert "decode64" not in profile["decode"]


@needs_compiler
def test_compiling_side_by_side_changes_no_choice_or_figure(tmp_path):
    options = [word for word in TINY_BUILD if word != "--no-estimate"]
    words = ["compile", MODELS / "llama", "--soc", "SM8650", "--shard-bytes", 1, *options]
    alone, together = (result(*words, "-o", tmp_path / str(threads), "--threads", threads) for threads in (1, 3))
    assert len(alone["binaries"]) == 3 and alone["estimate"]["trials"]
    assert (together["estimate"], together["layers"]) == (alone["estimate"], alone["layers"])
