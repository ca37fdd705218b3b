"""Every SoC that is listed, and several at once."""

import re

import pytest
from harness import MODELS, StandIn, hexlm, needs_compiler, refusal, result, result_on_phone

pytestmark = needs_compiler

TINY = ("--allow-incoherent", "--context", 32, "--chunk", 8, "--draft", 0, "--no-estimate")


def listed_socs():
    listing = hexlm("plan", MODELS / "llama", "--soc", "none", status=2).stderr
    return re.findall(r"^ +(\w+).* HTP v", listing, re.MULTILINE)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    package = tmp_path_factory.mktemp("socs") / "package"
    first, *others = listed_socs()
    socs = ("--soc", first, "--soc", ",".join(others))
    return package, result("compile", MODELS / "llama", "-o", package, *socs, *TINY, "--no-weight-sharing")


def test_one_command_verifies_a_build_for_each(built):
    package, reports = built
    assert len(listed_socs()) == 20
    assert [(report["soc"], report["verified"]) for report in reports["builds"]] == [(s, True) for s in listed_socs()]
    assert result("verify", package, "--hashes-only")["files"] > 20 * 4


@pytest.mark.parametrize(
    ("soc", "threads", "vtcm"), [("SM8650", 4, 8), ("SM8750", 6, 8), ("SM8850", 8, 8), ("SM8735", 4, 4)]
)
def test_graphs_take_all_of_the_chip(built, soc, threads, vtcm):
    graphs = result("inspect", built[0] / "npu" / soc / "context0.bin")["graphs"]
    assert {(graph["hvx_threads"], graph["vtcm_megabytes"]) for graph in graphs} == {(threads, vtcm)}


@pytest.mark.parametrize("number", [85, 91])
def test_an_sm8735_is_known_by_either_number(built, tmp_path, number):
    verdict = result_on_phone("verify", built[0], env=StandIn(tmp_path).phone(soc=number))
    assert [build["soc"] for build in verdict["builds"]] == ["SM8735"]


def test_names_as_devices_report_them():
    names = "SM8750P, sm8650-ab,QCS8300,QCS9075,Snapdragon 8s Gen 3,8 Elite"
    plans = result("plan", MODELS / "llama", "--soc", names)["plans"]
    assert [plan["soc"] for plan in plans] == ["SM8750", "SM8650", "QCS8275", "QCS9100", "SM8635"]
    for wrong in ("SM86500", "SM8650,x", "SM8650 SM8750"):
        assert "is not a known SoC" in refusal("plan", MODELS / "llama", "--soc", wrong, status=2)


def test_what_one_soc_cannot_take_is_refused_before_any_work(tmp_path):
    message = refusal("compile", MODELS / "phimoe", "-o", tmp_path / "out", "--soc", "SM8650,SM8450", *TINY)
    assert "for SM8450" in message
    assert not (tmp_path / "out").exists()


def test_a_stream_of_floats_is_refused_where_the_npu_has_none():
    assert "16-bit floats" in refusal("plan", MODELS / "gemma3", "--soc", "8s Gen 4")


def test_a_failure_names_each_soc_that_has_no_build(tmp_path):
    words = ("compile", MODELS / "llama", "-o", tmp_path / "out", "--soc", "SM8650,SM8750", *TINY)
    assert "No build was written for SM8650, SM8750" in hexlm(*words, "--max-kl", 0, status=3).stderr


def test_a_width_that_is_padded_is_no_fault_on_v69_and_v85(tmp_path):
    reports = result("compile", MODELS / "qwen2", "-o", tmp_path / "out", "--soc", "SM8450,SM8950", *TINY)["builds"]
    assert max(report["layer_error"] for report in reports) < 0.01
