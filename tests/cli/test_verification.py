"""What a user sees of verification. tests/verify plants the faults."""

import json
import shlex
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from harness import MODELS, PROGRAM, TINY_BUILD, StandIn, compile_to, hexlm, needs_compiler, refusal, result

LLAMA = MODELS / "llama"
LADDER = ("--shorter-contexts", 32)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@needs_compiler
def test_a_refused_build_leaves_its_report_and_the_remedy_helps(tmp_path):
    refused = compile_to(tmp_path / "out", "--max-kl", "0.001", status=3)
    assert not (tmp_path / "out").exists()
    assert json.loads((tmp_path / "out.SM8650.failed/report.json").read_text()) == refused
    assert refused["fault"]["kind"] == "weights"
    assert "the weights alone cause" in Page(tmp_path / "out.SM8650.failed/report.html").text
    mended = compile_to(tmp_path / "out", *shlex.split(refused["fault"]["remedy"].splitlines()[-1]))
    assert mended["kl"] < 0.8 * refused["kl"]
    assert not (tmp_path / "out.SM8650.failed").exists()


def compile_llama(folder, *more, model=LLAMA, soc="SM8650", **options):
    return hexlm("compile", model, "--soc", soc, "-o", folder, *TINY_BUILD, *more, **options)


@needs_compiler
def test_the_next_try_takes_the_quantization_of_a_refused_build(tmp_path):
    assert "is kept in" in compile_llama(tmp_path / "out", "--max-kl", "0.001", status=3).stderr
    kept = (tmp_path / "out.SM8650.failed/quantized/weights.safetensors").read_bytes()
    assert result("verify", tmp_path / "out.SM8650.failed/quantized", "--backend", "cpu")["verified"]
    assert "taking the quantization" in compile_llama(tmp_path / "out").stderr
    assert (tmp_path / "out/weights.safetensors").read_bytes() == kept
    assert not (tmp_path / "out.SM8650.failed").exists()


@needs_compiler
def test_a_kept_quantization_is_taken_for_a_model_that_has_moved(tmp_path, copy_of):
    compile_llama(tmp_path / "out", "--max-kl", "0.001", status=3)
    moved = copy_of("llama").path.rename(tmp_path / "moved")
    assert "taking the quantization" in compile_llama(tmp_path / "out", model=moved).stderr
    assert json.loads((tmp_path / "out/manifest.json").read_text())["source"]["model"] == "moved"


@needs_compiler
@pytest.mark.parametrize("change", ["weights", "template", "damage"])
def test_a_kept_quantization_that_no_longer_fits_is_not_taken(tmp_path, copy_of, change):
    model = copy_of("llama")
    compile_llama(tmp_path / "out", "--max-kl", "0.001", model=model.path, status=3)
    if change == "weights":
        model.tensors["model.layers.1.mlp.up_proj.weight"] = model.tensors["model.layers.0.mlp.up_proj.weight"]
    elif change == "template":
        (model.path / "chat_template.jinja").write_text("{{ messages[0].content }}")
    else:
        kept = tmp_path / "out.SM8650.failed/quantized/weights.safetensors"
        kept.write_bytes(kept.read_bytes()[:-4] + b"torn")
    notes = " ".join(compile_llama(tmp_path / "out", model=model.save()).stderr.split())
    assert "taking the quantization" not in notes
    assert ("cannot be used" if change == "damage" else "is not used") in notes


@needs_compiler
def test_a_verified_build_of_a_package_removes_what_a_refusal_kept(tmp_path):
    compile_llama(tmp_path / "out", "--max-kl", "0.001", status=3)
    hexlm("quantize", LLAMA, "-o", tmp_path / "out", "--allow-incoherent")
    compile_llama(tmp_path / "out", model=tmp_path / "out")
    assert not (tmp_path / "out.SM8650.failed").exists()


@needs_compiler
@pytest.mark.parametrize("kilobytes", [300_000, 512_000])
def test_too_little_memory_is_called_that(tmp_path, kilobytes):
    words = [PROGRAM, "compile", LLAMA, "--soc", "SM8650", "-o", tmp_path / "out", "--threads", "2", *TINY_BUILD]
    done = subprocess.run(
        ["sh", "-c", f'ulimit -v {kilobytes}; exec "$@"', "sh", *words], capture_output=True, text=True, check=False
    )
    assert done.returncode == 1
    assert "too little memory" in done.stderr and "ulimit" in done.stderr
    assert "a fault in" not in done.stderr and "Snapdragon" not in done.stderr


@needs_compiler
@pytest.mark.parametrize(
    ("fault", "cause"), [("killed_in_load", "too little memory"), ("ended_in_load", "from outside")]
)
def test_a_process_that_is_killed_while_it_loads_a_binary_is_no_fault_of_the_build(tmp_path, fault, cause):
    env = StandIn(tmp_path).env(fault=fault)
    message = compile_llama(tmp_path / "out", "--no-weight-sharing", env=env, status=1).stderr
    assert cause in message and "a fault in" not in message


@needs_compiler
def test_the_work_before_a_crash_of_the_compiler_serves_the_next_try(tmp_path):
    env = StandIn(tmp_path).env(fault="crash", at="model.layers.1.input_layernorm")
    assert "crashed" in compile_llama(tmp_path / "out", env=env, status=3).stderr
    assert "resuming the unfinished run" in compile_llama(tmp_path / "out").stderr
    assert not list((tmp_path / "out").glob(".*"))


@needs_compiler
def test_a_model_that_talks_nonsense_is_flagged_with_a_cause(tmp_path):
    assert "scrambled" in refusal("quantize", LLAMA, "-o", tmp_path / "out", status=3)
    assert (
        result("compile", LLAMA, "--soc", "SM8650", "-o", tmp_path / "out", status=3)["fault"]["kind"] == "float_model"
    )
    assert "--allow-incoherent" in Page(tmp_path / "out.SM8650.failed/report.html").text


@needs_compiler
def test_names_and_answers_stay_text_in_the_page(tmp_path):
    name = "<img src=x onerror='a()'>&amp;\""
    report = compile_to(tmp_path / "out", model=shutil.copytree(LLAMA, tmp_path / name))
    page = Page(tmp_path / "out/npu/SM8650/report.html")
    assert name in page.text
    assert page.tags.count("svg") == 4
    assert not {"img", "script", "link"} & set(page.tags)
    assert not {"src", "href", "onerror"} & page.attributes
    assert all(answer[side] in page.text for answer in report["answers"] for side in ("float", "emulator"))


@needs_compiler
def test_quick_says_what_it_left_out(tmp_path):
    whole = compile_to(tmp_path / "whole", *LADDER)
    quick = compile_to(tmp_path / "quick", *LADDER, "--quick")
    assert whole["left_out"] == []
    assert len(whole["graphs_executed"]) == 8
    idle = set(whole["graphs_executed"]) - set(quick["graphs_executed"])
    assert idle == {"prefill64_0", "draft64_0", "decode64_0"}
    assert all(name in Page(tmp_path / "quick/npu/SM8650/report.html").text.split("Left out")[1] for name in idle)
    assert result("verify", tmp_path / "quick")["verified"]


@needs_compiler
def test_the_probes_reach_every_graph(tmp_path):
    report = compile_to(tmp_path / "out", *LADDER)
    stand_in = StandIn(tmp_path)
    assert result("verify", tmp_path / "out", env=stand_in.env())["builds"][0]["drift"] == 0
    assert len({call[2] for call in stand_in.calls("execute")}) == len(report["graphs_executed"])
    assert 0 < result("verify", tmp_path / "out", "--backend", "emulator")["builds"][0]["drift"] < 0.1


@needs_compiler
def test_a_compiler_that_crashes_in_the_layout_trials_is_worked_around(tmp_path):
    env = StandIn(tmp_path).env(fault="crash", at="model.layers.0.self_attn:scores1")
    options = [word for word in TINY_BUILD if word != "--no-estimate"]
    done = hexlm("compile", LLAMA, "--soc", "SM8650", "-o", tmp_path / "out", *options, env=env)
    assert "So all graphs have --attention groups" in done.stderr
    assert "worked around" in done.stdout


def test_the_graph_is_printed_after_any_pass():
    passes = ("import", "rotate", "balance", "round", "calibrate", "narrow", "select", "pad-inputs", "expose", "lower")
    graphs = {
        name: result("inspect", LLAMA, "--graph", "--after", name, "--recipe", "w8a8")["graph"] for name in passes
    }
    marks = {
        "rotated_gain": "rotate",
        "int8[": "round",
        "u16(scale": "calibrate",
        "in 8 bits": "narrow",
        "conv(": "select",
        "the output added_": "expose",
        "launch": "lower",
    }
    assert {mark: next(name for name in passes if mark in graphs[name]) for mark in marks} == marks


@needs_compiler
def test_a_packages_own_static_graphs_are_printed(tmp_path):
    compile_to(tmp_path / "out")
    assert "keys as u8 by" in hexlm("inspect", tmp_path / "out", "--graph").stdout
    assert "graph prefill64_0, in context0.bin" in hexlm("inspect", tmp_path / "out", "--after", "lower").stdout
    assert "name its checkpoint" in refusal("inspect", tmp_path / "out", "--after", "rotate", status=2)
    assert "--after lower" in refusal("inspect", tmp_path / "out", "--after", "select", "--soc", "SM8650", status=2)


@pytest.mark.parametrize(("bits", "words"), [(b"\x7f\x7f", "not finite"), (b"\0\0", "all of the model's logits are 0")])
def test_logits_that_mean_nothing_stop_an_answer(copy_of, bits, words):
    model = copy_of("llama")
    dtype, shape, data = model.tensors["model.norm.weight"]
    model.tensors["model.norm.weight"] = (dtype, shape, bits * (len(data) // 2))
    assert words in refusal("run", model.save(), "--raw", "-p", "a", "--weights", "float")
