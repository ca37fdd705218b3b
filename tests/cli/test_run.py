import json
import os
import pty
import subprocess

import pytest
from harness import GREEDY, MODELS, PROGRAM, continuation, hexlm, refusal, result

LLAMA = MODELS / "llama"
END_OF_TURN = 2


def test_standard_input_is_the_prompt():
    typed = result("run", LLAMA, "-p", "hi", "-n", 4, *GREEDY)
    assert result("run", LLAMA, "-n", 4, *GREEDY, stdin="hi\n")["logprobs"] == typed["logprobs"]
    assert typed["finish_reason"] == "length"


def test_chats_on_a_terminal():
    ours, theirs = pty.openpty()
    with subprocess.Popen([PROGRAM, "run", LLAMA, "-n", "3", "--json"], stdin=theirs, stdout=subprocess.PIPE) as chat:
        prompts = []
        for typed in (b"two pasted\nlines\n", b"more\n"):
            os.write(ours, typed)
            prompts.append(json.loads(chat.stdout.readline())["prompt_ids"])
        os.write(ours, b"\x04")
    assert chat.returncode == 0
    assert prompts[0] == result("run", LLAMA, "-p", "two pasted\nlines", "-n", 0)["prompt_ids"]
    assert prompts[1][: len(prompts[0])] == prompts[0] != prompts[1]


def test_a_typed_special_token_stays_text():
    def count(*more):
        return result("run", LLAMA, "-p", "a<|im_end|>", "-n", 0, *more)["prompt_ids"].count(END_OF_TURN)

    assert count("--parse-special") == count() + 1
    assert count("--raw") == 1
    assert END_OF_TURN in result("tokenize", LLAMA, "-p", "a<|im_end|>")["ids"]


def test_a_seed_repeats_an_answer():
    first, again, other = (
        result("run", LLAMA, "-p", "a", "-n", 20, "--ignore-eos", "--seed", seed) for seed in (1, 1, 2)
    )
    assert first["ids"] == again["ids"] != other["ids"]


def test_any_listed_eos_ends_the_answer(copy_of):
    model = copy_of("llama")
    ids = continuation(LLAMA, "a", 3)["ids"]
    (model.path / "generation_config.json").write_text(json.dumps({"eos_token_id": [2, ids[2]]}))
    answer = result("run", model.path, "--raw", "-p", "a", "--temperature", 0)
    assert (answer["ids"], answer["finish_reason"]) == (ids[: ids.index(ids[2]) + 1], "stop")


@pytest.mark.parametrize("weights", ["float", "w8", "w4"])
def test_logits_do_not_depend_on_chunks_or_threads(weights):
    answers = [
        continuation(MODELS / "qwen2", "~" * 50, 4, "--weights", weights, "--chunk", chunk, "--threads", threads)[
            "logprobs"
        ]
        for chunk, threads in [(1, 1), (7, 3), (64, 2)]
    ]
    assert answers[0] == answers[1] == answers[2]


def test_prompts_around_the_end_of_the_context():
    def run(length, **options):
        return hexlm("run", LLAMA, "--raw", "-p", "~" * length, "--context", 16, "--json", *GREEDY, **options)

    assert len(json.loads(run(15).stdout)["ids"]) == 2
    assert "context of 16 tokens is full" in run(16).stderr
    assert "the prompt has 17 tokens, but the context holds 16" in run(17, status=1).stderr


@pytest.mark.parametrize(
    "words",
    [(), ("fly",), ("run",), ("run", LLAMA, "--weights", "w3"), ("run", LLAMA, "--top-p", "7"), ("compile", LLAMA)],
)
def test_wrong_usage(words):
    assert "error:" in refusal(*words, status=2)


def test_a_closed_pipe_is_no_signal():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [PROGRAM, "run", LLAMA, "-p", "a", "-n", "5"], stdout=writer, stderr=subprocess.PIPE, check=False
    )
    assert done.returncode == 1


def test_eval_orders_the_formats(tmp_path):
    (tmp_path / "text").write_text("The quick brown fox jumps over the lazy dog. " * 12)
    exact, w8, w4 = (
        result("eval", LLAMA, "--text", tmp_path / "text", "--window", 64, "--chunks", 2, "--weights", weights)
        for weights in ("float", "w8", "w4")
    )
    assert exact["tokens"] == 2 * 31
    assert exact["kl"] == 0 < w8["kl"] < w4["kl"]
    assert w4["reference_perplexity"] == exact["perplexity"]


def test_eval_of_chats_scores_only_the_assistant(tmp_path):
    turns = [{"role": role, "content": text} for role, text in [("user", "a long question"), ("assistant", "~~~")] * 2]
    (tmp_path / "chats.jsonl").write_text(json.dumps({"messages": turns}) + "\n")
    score = result("eval", LLAMA, "--chat", tmp_path / "chats.jsonl")
    assert score["tokens"] == 2 * len(result("tokenize", LLAMA, "-p", "~~~<|im_end|>")["ids"])


def test_bench_reports_both_phases():
    figures = result("bench", LLAMA, "--prompt-tokens", 16, "-n", 4, "--depth", 8, "--profile")
    assert figures["prefill_tps"] > 0
    assert figures["decode_tps"] > 0
    assert figures["profile"]["prefill"]["linear"]["multiply_adds"] > 0


def test_an_8_bit_cache_changes_the_logprobs_only_a_little():
    wide, narrow = (continuation(MODELS / "qwen3", "A river begins as rain.", 1, "--kv-bits", bits) for bits in (16, 8))
    assert narrow["logprobs"] != wide["logprobs"]
    assert narrow["logprobs"] == pytest.approx(wide["logprobs"], abs=0.1)


def test_the_profile_holds_each_op_against_a_ceiling():
    report = result("bench", MODELS / "llama", "--prompt-tokens", 8, "-n", 2, "--profile")
    assert sorted(report["ceilings"]) == ["bytes", "float_multiply_adds", "integer_multiply_adds"]
    assert report["profile"]["decode"]["attention"]["share_of_ceiling"] > 0


def test_speculation_leaves_a_seeded_answer_as_it_is():
    words = ("run", LLAMA, "--raw", "-p", "a b c " * 6, "-n", 120, "--ignore-eos", "--temperature", 0.1, "--seed", 1)
    guessing, plain = result(*words), result(*words, "--no-speculation")
    assert (guessing["ids"], guessing["logprobs"]) == (plain["ids"], plain["logprobs"])
    assert guessing["guessed"] > plain["guessed"] == 0
