"""--check: the user's own conversations, answered by the float model and by the build."""

import base64
import html
import json
import shutil

import pytest
from harness import MODELS, TINY_BUILD, VISION, compile_to, hexlm, needs_compiler, refusal, result
from scripted import scripted

LLAMA = MODELS / "llama"
SHORT = ("--check-tokens", 6)


def user(content):
    return {"role": "user", "content": content}


def write_task(folder, *conversations):
    path = folder / "task.jsonl"
    path.write_text(
        "".join(json.dumps(one if "messages" in one else {"messages": one}) + "\n" for one in conversations)
    )
    return path


def answer_of(model, messages, folder, *more):
    (folder / "chat.json").write_text(json.dumps(messages))
    return result("run", model, "--chat", folder / "chat.json", "-n", 6, "--temperature", 0, *more)["text"]


@pytest.fixture
def task(tmp_path):
    return write_task(
        tmp_path, *([user(f"<b>{word}?")] for word in ["When", "Where", "Who", "Why", "How", "What", "Which", "Whose"])
    )


@pytest.fixture(scope="module")
def rough(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rough")
    hexlm("quantize", LLAMA, "-o", folder, "--method", "nearest", "--allow-incoherent")
    return folder


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_the_answers_are_those_of_run(rough, task, tmp_path, backend):
    check = result("eval", rough, "--check", task, *SHORT, "--backend", backend)["check"]
    for row in check["answers"]:
        assert row["float"] == answer_of(LLAMA, [user(row["prompt"])], tmp_path, "--weights", "float")
        assert row["build"] == answer_of(rough, [user(row["prompt"])], tmp_path, "--backend", backend)
    assert 0 < check["changed"] == sum(row["float"] != row["build"] for row in check["answers"])
    assert check["cut_off"] == len(check["answers"]) == 8


def test_eval_refuses_only_past_the_share(rough, task):
    command = ("eval", rough, "--check", task, *SHORT)
    changed = result(*command)["check"]["changed"]
    assert hexlm(*command, "--max-changed", changed / 8).stdout.count("record ") == changed
    assert f"{changed} of 8 answers changed" in refusal(*command, "--max-changed", changed / 8 - 0.01, status=3)


def test_each_turn_of_the_assistant_is_a_question_and_so_is_an_open_end(rough, tmp_path):
    reply = {"role": "assistant", "content": "Soon."}
    turns = [{"role": "system", "content": "Be brief."}, user("When?"), reply, user("Where?")]
    task = write_task(tmp_path, turns, [user("Who?"), reply])
    rows = result("eval", rough, "--check", task, *SHORT)["check"]["answers"]
    assert [(row["record"], row["prompt"]) for row in rows] == [(1, "When?"), (1, "Where?"), (2, "Who?")]
    assert rows[1]["float"] == answer_of(LLAMA, turns, tmp_path, "--weights", "float")


@pytest.mark.parametrize(
    ("pieces", "special", "changed"),
    [
        (["<think>", "Hm.", "Well.", "</think>", "Yes."], [], False),
        (["<think>", "Hm.", "</think>", "Yes, ", "indeed."], [], True),
        (["<call_1>", "<call_2>", "<call_3>"], ["<call_1>", "<call_2>", "<call_3>"], True),
    ],
    ids=["reasoning", "text", "special tokens"],
)
def test_what_counts_as_a_change(tmp_path, pieces, special, changed):
    skipped = pieces[-2] if changed else pieces[1]
    reference = scripted(tmp_path / "reference", pieces, special)
    tested = scripted(tmp_path / "tested", pieces, special, skips=skipped)
    task = write_task(tmp_path, [user("Well?")])
    [row] = result("eval", tested, "--reference", reference, "--check", task)["check"]["answers"]
    assert (row["float"], row["build"]) == ("".join(pieces), "".join(pieces).replace(skipped, ""))
    assert (row["changed"], row["cut_off"]) == (changed, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no conversations"),
        ('{"messages": [{"role": "user", "content": "Hi"}]}\n{"text": "Hi"}', "record 2 holds no messages"),
        ('[{"role": "system", "content": "Hi"}]', "record 1 has no message to answer"),
        (json.dumps([user("word " * 200)]), "record 1: it has"),
        (json.dumps([user([{"type": "image", "image": "a.png"}])]), "record 1: the model has no vision tower"),
    ],
    ids=["empty", "plain text", "no question", "too long", "image"],
)
@needs_compiler
def test_a_bad_file_is_refused_before_any_work(tmp_path, text, message):
    (tmp_path / "task.jsonl").write_text(text)
    command = ("compile", LLAMA, "--soc", "SM8650", "-o", tmp_path / "out", *TINY_BUILD)
    assert message in refusal(*command, "--check", tmp_path / "task.jsonl")
    assert [path.name for path in tmp_path.iterdir()] == ["task.jsonl"]


def test_a_check_that_could_not_fail_is_refused(rough, task):
    assert "with itself" in refusal("eval", LLAMA, "--weights", "float", "--check", task, status=2)
    assert "needs the float model" in refusal("eval", rough, "--reference", rough, "--check", task)
    assert "requires --check" in refusal("eval", rough, "--text", task, "--max-changed", 0.1, status=2)
    assert "empty" in refusal("compile", rough, "--soc", "SM8650", "--check", "", status=2)
    assert "from 0 to 1" in refusal("eval", rough, "--check", task, "--max-changed", 10, status=2)


def test_another_float_model_is_refused(rough, task):
    assert "does not answer as" in refusal("eval", rough, "--reference", MODELS / "llama3", "--check", task)


@needs_compiler
def test_compile_refuses_a_build_whose_answers_change_and_shows_them(rough, tmp_path):
    # Even 8 bits change a third of a random model's answers, so it takes many to tell the two builds apart.
    words = ["When", "Where", "Who", "Why", "How", "What", "Which"]
    task = write_task(tmp_path, *([user(f"<b>{first} {second}?")] for first in words for second in words))
    limit = ("--check", task, *SHORT, "--max-changed", 0.5)
    report = compile_to(tmp_path / "out", *limit, model=rough, status=3)
    assert report["fault"]["kind"] == "task"
    assert "The weights alone change" in report["fault"]["evidence"]
    assert "w8a16" in report["fault"]["remedy"]
    assert not (tmp_path / "out").exists()
    page = (tmp_path / "out.SM8650.failed/report.html").read_text()
    shown = page.split("answers that changed")[1].split("</table>")[0]
    assert "<b>" not in shown
    assert html.unescape(shown).count("<b>") == report["check"]["changed"] > 24

    sound = compile_to(tmp_path / "out", *limit, "--recipe", "w8a16")
    assert sound["verified"]
    on_emulator = result("eval", tmp_path / "out", "--backend", "emulator", *limit)
    assert on_emulator["check"] == sound["check"]


@needs_compiler
def test_images_go_through_both_towers(tmp_path):
    shutil.copy(VISION / "wide.png", tmp_path)
    data = "data:image/png;base64," + base64.b64encode((VISION / "wide.png").read_bytes()).decode()
    chats = [
        [user([{"type": "image", "image": name}, {"type": "text", "text": "What?"}])] for name in ("wide.png", data)
    ]
    small = ("--max-image-tokens", 8)
    model, package = VISION / "qwen2_vl", tmp_path / "out"
    report = compile_to(package, "--check", write_task(tmp_path, *chats), *SHORT, *small, "--patches", 128, model=model)
    for row in report["check"]["answers"]:
        assert row["prompt"] == "[image] What?"
        assert row["float"] == answer_of(model, chats[0], tmp_path, *small, "--weights", "float")
        assert row["build"] == answer_of(package, chats[0], tmp_path, *small, "--backend", "emulator")
