"""A conversation on its way through a file."""

import shutil

import hexlm as package
import pytest
from harness import MODELS, PACKAGE, ROOT, VISION, compile_to, continuation, hexlm, needs_compiler, refusal, result

GREEDY = {"temperature": 0, "max_tokens": 8, "ignore_eos": True}
SYSTEM = "You keep the light."
SHORT = ("-n", 4, "--temperature", 0)


def assert_goes_on_as_if_never_saved(model, file, first, **message):
    kept, restored = package.Chat(model), package.Chat(model)
    kept.send(first, **message, **GREEDY)
    kept.save(file)
    restored.send("Something else.", **GREEDY)
    restored.load(file)
    expected, found = (chat.send("Go on.", **GREEDY) for chat in (kept, restored))
    assert (found.prompt_ids, found.ids, found.logprobs) == (expected.prompt_ids, expected.ids, expected.logprobs)
    assert found.reused_tokens == expected.reused_tokens > 0
    return found


@pytest.mark.parametrize("name", ["llama", "phi3", "gemma3", "gemma4", "lfm2", "qwen3_5"])
def test_each_kind_of_state_comes_back(name, tmp_path):
    hexlm("quantize", MODELS / name, "-o", tmp_path / "out", "--allow-incoherent", "--calibration-tokens", 512)
    for backend in ("cpu", "emulator"):
        model = package.load(tmp_path / "out", backend=backend)
        assert_goes_on_as_if_never_saved(model, tmp_path / "chat", "A river begins as rain.")


@needs_compiler
def test_so_does_the_npus(tmp_path):
    compile_to(tmp_path / "out", "--quick", "--draft", 0)
    assert_goes_on_as_if_never_saved(
        package.load(tmp_path / "out", backend="npu", qnn_folder=ROOT / ".deps/qnn"), tmp_path / "chat", "a"
    )


@pytest.mark.parametrize("model", [PACKAGE, VISION / "qwen3_vl"])
def test_a_picture_is_not_encoded_again(model, tmp_path):
    images = [VISION / "wide.png"]
    assert (
        assert_goes_on_as_if_never_saved(package.load(model), tmp_path / "chat", "What?", images=images).images_encoded
        == 0
    )


@pytest.fixture
def saved(tmp_path):
    hexlm("run", PACKAGE, "--system", SYSTEM, "-p", "", "--save", tmp_path / "chat")
    return tmp_path / "chat"


def test_a_system_prompt_is_read_once(saved, tmp_path):
    expected = result("run", PACKAGE, "--system", SYSTEM, "-p", "Hello", *SHORT)
    found = result("run", shutil.copytree(PACKAGE, tmp_path / "moved"), "--load", saved, "-p", "Hello", *SHORT)
    assert (found["prompt_ids"], found["logprobs"]) == (expected["prompt_ids"], expected["logprobs"])
    assert found["reused_tokens"] >= len(continuation(PACKAGE, SYSTEM, 1)["prompt_ids"])


def test_another_backend_reads_the_messages_again_and_says_so(saved):
    asked = ("-p", "Hello", "--backend", "emulator", *SHORT)
    assert "again" in hexlm("run", PACKAGE, "--load", saved, *asked).stderr
    found, expected = (result("run", PACKAGE, *start, *asked) for start in (("--load", saved), ("--system", SYSTEM)))
    assert (found["logprobs"], found["reused_tokens"]) == (expected["logprobs"], 0)


def test_a_model_that_differs_in_one_weight_refuses_the_file(copy_of, tmp_path):
    hexlm("run", MODELS / "llama", "-p", "Hello", *SHORT, "--save", tmp_path / "chat")
    model = copy_of("llama")
    dtype, shape, payload = model.tensors[name := "model.layers.1.mlp.up_proj.weight"]
    model.tensors[name] = (dtype, shape, payload[:1001] + bytes([payload[1001] ^ 128]) + payload[1002:])
    assert "saved with another model" in refusal("run", model.save(), "--load", tmp_path / "chat", "-p", "a")


def test_any_damage_is_refused_and_the_chat_stays_as_it_was(saved, tmp_path):
    whole, chat, untouched = saved.read_bytes(), package.Chat(PACKAGE, "Be brief."), package.Chat(PACKAGE, "Be brief.")
    for at in range(0, len(whole), len(whole) // 200):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            (tmp_path / "damaged").write_bytes(damaged)
            with pytest.raises(package.HexlmError, match="damaged"):
                chat.load(tmp_path / "damaged")
    assert chat.send("Hello", **GREEDY).logprobs == untouched.send("Hello", **GREEDY).logprobs


def test_saving_replaces_only_a_conversation(saved, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    assert "not replaced" in refusal("run", PACKAGE, "-p", "Hello", *SHORT, "--save", notes)
    assert notes.read_text() == "mine"
    assert "nothing to save" in refusal("run", PACKAGE, "-p", "", "--save", saved, status=2)
    for wrong in (("--raw", "--save", saved), ("--raw", "--load", saved), ("--save", ""), ("--load", "")):
        refusal("run", PACKAGE, "-p", "Hello", *wrong, status=2)

    before = saved.read_bytes()
    (link := tmp_path / "link").symlink_to(saved)
    hexlm("run", PACKAGE, "--load", link, "-p", "Hello", *SHORT, "--save", link)
    assert link.is_symlink() and saved.read_bytes() != before and saved.stat().st_mode & 0o777 == 0o600
