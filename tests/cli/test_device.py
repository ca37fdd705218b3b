"""The path that a phone takes, against the libraries of tests/stand_in."""

import itertools
import os
import shutil
import signal
import time

import pytest
from harness import (
    GREEDY,
    TWO_CHUNKS,
    StandIn,
    compile_to,
    continuation,
    hexlm,
    json_on_phone,
    needs_compiler,
    refusal,
    result_on_phone,
)

pytestmark = needs_compiler

QUESTION = ("--raw", "-p", TWO_CHUNKS, "-n", 6, *GREEDY)


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built") / "package"
    compile_to(folder, "--no-weight-sharing", "--shard-bytes", 1)
    return folder


@pytest.fixture(scope="module")
def run(package, tmp_path_factory):
    """An answer by the default backend, and the calls behind it."""
    stand_in = StandIn(tmp_path_factory.mktemp("run"))
    return result_on_phone("run", package, *QUESTION, env=stand_in.phone()), stand_in


def test_it_answers_as_the_simulator_does(package, run):
    assert run[0]["backend"] == "npu"
    assert run[0]["logprobs"] == continuation(package, TWO_CHUNKS, 6, "--backend", "npu")["logprobs"]


def test_every_tensor_is_in_memory_that_is_registered_once(run):
    stand_in = run[1]
    assert {call[1] for call in stand_in.calls("execute")} == {"0"}
    places = [tuple(call) for call in stand_in.calls("register")]
    assert len(set(places)) == len(places)
    ending = [call[0] for call in stand_in.calls("deregister", "unload")]
    assert ending == ["deregister"] * len(places) + ["unload"] * 3


def test_contexts_share_the_largest_spill_fill_buffer(run):
    first, *others = run[1].calls("load")
    assert first[2:] == ["0", str(3 * 4096)]
    assert [call[2] for call in others] == [first[1]] * 2
    assert run[1].calls("unload")[-1] == ["unload", first[1]]


def test_clocks_are_high_for_the_whole_answer_and_no_longer(run):
    calls = run[1].calls("vote", "clocks", "polling", "execute", "release")
    calls = calls[max(i for i, call in enumerate(calls) if call == ["vote"]) :]  # the probes come before
    assert sum(call[0] == "execute" for call in calls) >= 6 * 3
    vote = calls[1][1]
    assert calls[:3] == [["vote"], ["clocks", vote, vote, "16", "160", "160"], ["polling", "9999"]]
    assert {call[0] for call in calls[3:-2]} == {"execute"}
    assert calls[-2:] == [["polling", "0"], ["release", vote]]


def test_each_context_gets_its_buffers_before_the_next_is_loaded_and_all_at_high_clocks(run):
    names = [call[0] for call in run[1].calls("load", "register", "execute")]
    assert [name for name, _ in itertools.groupby(names)][:7] == ["load", "register"] * 3 + ["execute"]
    assert {call[2] for call in run[1].calls("placed")} == {"quickly"}


def test_only_errors_are_logged(run):
    assert {call[1] for call in run[1].calls("log_level")} == {"1"}


def test_a_refused_vote_is_a_note(package, run, tmp_path):
    done = hexlm("run", package, *QUESTION, "--json", env=StandIn(tmp_path).phone(fault="refused_vote"))
    assert done.stderr.count("refuses the vote") == 1
    assert json_on_phone(done)["logprobs"] == run[0]["logprobs"]


@pytest.mark.parametrize(
    "restarts", ["2", "20", "29,34"], ids=["in the probes", "in the prompt", "twice in the answer"]
)
def test_an_answer_outlives_a_restart_of_the_dsp(package, run, tmp_path, restarts):
    stand_in = StandIn(tmp_path)
    done = hexlm("run", package, *QUESTION, "--json", env=stand_in.phone(restarts=restarts))
    answer = json_on_phone(done)
    assert (answer["backend"], answer["logprobs"]) == ("npu", run[0]["logprobs"])
    assert done.stderr.count("the DSP has restarted") == len(stand_in.calls("restart")) == len(restarts.split(","))
    assert [call[3] for call in stand_in.calls("execute")] == ["quickly"] * len(run[1].calls("execute"))


@pytest.mark.parametrize(
    ("phone", "cause"),
    [({"restarts": "20,21"}, "the DSP has restarted"), ({"restarts": 20, "fault": "no_link"}, "only a new process")],
)
def test_a_dsp_that_does_not_come_back_ends_the_answer(package, tmp_path, phone, cause):
    assert cause in refusal("run", package, *QUESTION, env=StandIn(tmp_path).phone(**phone))


@pytest.mark.parametrize(
    ("phone", "cause"),
    [
        ({"soc": 69}, "not compiled for SM8750, only for SM8650"),
        ({"version": "v2.9.1.250101"}, "is v2.9.1.250101, which is older"),
    ],
)
def test_a_build_that_does_not_fit_is_refused_before_loading(package, tmp_path, phone, cause):
    stand_in = StandIn(tmp_path)
    assert cause in refusal("run", package, "--raw", "-p", "a", "--backend", "npu", env=stand_in.phone(**phone))
    notes = " ".join(hexlm("run", package, "--raw", "-p", "a", "-n", 1, env=stand_in.phone(**phone)).stderr.split())
    assert "using the CPU" in notes
    assert cause in notes
    assert not stand_in.calls("load")


def test_verify_replays_the_probes_there(package, tmp_path):
    stand_in = StandIn(tmp_path)
    assert result_on_phone("verify", package, env=stand_in.phone(version="v2.100.0.1"))["verified"]
    assert stand_in.calls("register")


def answer_on_phone(package, stand_in, *more, **phone):
    """The backend that answered, the notes, and how many graphs were executed."""
    stand_in.log.unlink(missing_ok=True)
    done = hexlm("run", package, "--raw", "-p", "a", "-n", 1, "--json", *more, env=stand_in.phone(**phone))
    backend = json_on_phone(done)["backend"]
    return backend, " ".join(done.stderr.split()), len(stand_in.calls("execute"))


def test_probes_are_replayed_once_for_each_qnn(package, tmp_path):
    stand_in = StandIn(tmp_path)
    counts = [answer_on_phone(package, stand_in, version=version)[2] for version in ("v3.0.0", "v3.0.0", "v3.1.0")]
    assert counts == [21, 3, 21]


@pytest.mark.parametrize(
    ("output", "place"),
    [("stream_1", "layer 1 of the graph"), ("new_keys_1", "layer 1"), ("logits", "the head of the graph")],
)
def test_an_npu_that_fails_the_probes_is_not_used(package, tmp_path, output, place):
    stand_in = StandIn(tmp_path)
    faulty = {"fault": "blank_output", "at": output}
    backend, notes, _ = answer_on_phone(package, stand_in, **faulty)
    assert backend == "cpu"
    assert f"wrong answers from the NPU in {place}" in notes
    backend, notes, executed = answer_on_phone(package, stand_in, **faulty)
    assert (backend, executed) == ("cpu", 0)
    assert place in notes
    assert place in refusal(
        "run", package, "--raw", "-p", "a", "--backend", "npu", status=3, env=stand_in.phone(**faulty)
    )
    assert result_on_phone("verify", package, env=stand_in.phone())["verified"]
    assert answer_on_phone(package, stand_in)[0] == "npu"


def die_in_loading(package, stand_in):
    hexlm("run", package, "--raw", "-p", "a", status=-signal.SIGKILL, env=stand_in.phone(fault="crash_in_loading"))


def age_records(stand_in, minutes):
    for record in stand_in.log.parent.glob("cache/load-*"):
        os.utime(record, (time.time() - 60 * minutes,) * 2)


def test_an_app_that_was_killed_during_a_load_gets_the_npu_next_time(package, tmp_path):
    stand_in = StandIn(tmp_path)
    for _ in range(2):
        die_in_loading(package, stand_in)
        assert answer_on_phone(package, stand_in)[0] == "npu"


def test_loads_that_keep_ending_the_process_are_tried_ever_more_rarely(package, tmp_path):
    stand_in = StandIn(tmp_path)
    die_in_loading(package, stand_in)
    die_in_loading(package, stand_in)
    backend, notes, _ = answer_on_phone(package, stand_in, fault="crash_in_loading")
    assert backend == "cpu"
    assert "the last 2 attempts to load this build crashed the program" in notes
    age_records(stand_in, 11)
    die_in_loading(package, stand_in)
    age_records(stand_in, 11)
    assert answer_on_phone(package, stand_in)[0] == "cpu"
    age_records(stand_in, 41)
    assert answer_on_phone(package, stand_in, restarts="1,2")[0] == "cpu"  # which is no crash, and starts no pause
    assert answer_on_phone(package, stand_in)[0] == "npu"


def test_there_is_no_pause_without_the_cpus_weights(package, tmp_path):
    hexlm("deploy", package, "--to", tmp_path / "parts")
    shutil.rmtree(tmp_path / "parts/cpu")
    stand_in = StandIn(tmp_path)
    die_in_loading(tmp_path / "parts", stand_in)
    die_in_loading(tmp_path / "parts", stand_in)
    assert answer_on_phone(tmp_path / "parts", stand_in)[0] == "npu"


def test_a_short_context_never_maps_the_longest_cache(tmp_path):
    compile_to(tmp_path / "package", "--no-weight-sharing", "--shorter-contexts", 32)
    stand_in = StandIn(tmp_path)
    assert answer_on_phone(tmp_path / "package", stand_in, "--context", 32)[0] == "npu"
    assert [name for name, _ in itertools.groupby(call[0] for call in stand_in.calls("register", "deregister"))] == [
        "register",
        "deregister",
    ]


def test_asking_for_the_npu_ends_the_pause(package, tmp_path):
    stand_in = StandIn(tmp_path)
    die_in_loading(package, stand_in)
    die_in_loading(package, stand_in)
    assert answer_on_phone(package, stand_in, "--backend", "npu")[0] == "npu"
    assert answer_on_phone(package, stand_in)[0] == "npu"


def test_constant_logits_stop_an_answer(package, tmp_path):
    stand_in = StandIn(tmp_path)
    answer_on_phone(package, stand_in)
    faulty = stand_in.phone(fault="blank_output", at="logits")
    assert "all of the model's logits are" in refusal("run", package, "--raw", "-p", "a", env=faulty)


def test_without_a_cache_folder_every_load_is_probed(package, tmp_path):
    stand_in = StandIn(tmp_path)
    (tmp_path / "cache").write_text("a file")
    for _ in range(2):
        backend, notes, executed = answer_on_phone(package, stand_in)
        assert (backend, executed) == ("npu", 21)
        assert "HEXLM_CACHE" in notes
