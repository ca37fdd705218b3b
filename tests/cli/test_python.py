"""The Python package, over the checkout's build."""

import copy
import signal
import subprocess
import sys

import hexlm
import pytest
from harness import MODELS, PACKAGE, ROOT, VISION, needs_compiler, result

GREEDY = {"temperature": 0, "max_tokens": 8}


def test_generate_and_chat_answer_as_the_command_does():
    expected = result("run", PACKAGE, "-p", "Hé", "--image", VISION / "wide.png", "-n", 8, "--temperature", 0)
    model, pieces = hexlm.load(PACKAGE), []
    reply = hexlm.generate(model, "Hé", [VISION / "wide.png"], on_text=pieces.append, **GREEDY)
    assert (reply.logprobs, "".join(pieces)) == (expected["logprobs"], expected["text"])
    messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Hé"}]}]
    assert hexlm.chat(model, messages, [(VISION / "wide.png").read_bytes()], **GREEDY).ids == expected["ids"]


def test_embeds_as_the_command_does():
    model = hexlm.load(embedder := ROOT / "tests/data/embedder")
    assert model.info()["embedding_size"] == 64
    assert model.embed(["a"], dimensions=8) == result("embed", embedder, "-p", "a", "--dimensions", 8)["embeddings"]
    with pytest.raises(hexlm.UsageError, match="gives no embeddings"):
        hexlm.load(PACKAGE).embed(["a"])


def test_a_copy_outlives_its_original():
    chat = copy.copy(hexlm.Chat(copy.copy(hexlm.load(PACKAGE))))
    assert chat.send(images=[bytearray((VISION / "wide.png").read_bytes())], **GREEDY).images_encoded == 1


def test_errors_have_their_kinds():
    with pytest.raises(hexlm.UsageError, match="the nearest are temperature"):
        hexlm.generate(PACKAGE, "a", temprature=0)
    with pytest.raises(hexlm.HexlmError, match="nowhere"):
        hexlm.load("./nowhere")
    with pytest.raises(ZeroDivisionError):
        hexlm.generate(PACKAGE, "a", on_text=lambda _: 1 / 0, **GREEDY)


@needs_compiler
def test_quantizes_and_compiles(tmp_path):
    with pytest.raises(hexlm.UnverifiedError, match="incoherent"):
        hexlm.quantize(MODELS / "llama", tmp_path / "p")
    events = []
    hexlm.quantize(MODELS / "llama", tmp_path / "p", allow_incoherent=True, on_progress=events.append)
    assert "quantizing layers" in {event["label"] for event in events}
    done = [event["job_done"] for event in events if "job_done" in event]
    assert done == sorted(done)
    assert (done[0], done[-1]) == (0, pytest.approx(1))
    assert hexlm.compile(tmp_path / "p", "SM8650", context=64, chunk=16, estimate=False, qnn_folder=ROOT / ".deps/qnn")[
        "verified"
    ]
    assert result("verify", tmp_path / "p", "--backend", "emulator")["builds"][0]["soc"] == "SM8650"


def test_ctrl_c_ends_a_call_that_would_take_hours(copy_of):
    model = copy_of("llama")
    model.config["max_position_embeddings"] = 1 << 20
    script = f"""
import sys; sys.path.insert(0, {str(ROOT / "python")!r}); import hexlm
chat = hexlm.Chat(hexlm.load({str(model.save())!r}), context=1 << 20)
try:
    chat.send("a", ignore_eos=True, on_text=lambda _: print(flush=True))
except KeyboardInterrupt:
    chat.reset()
    print("tokens", len(chat.send("a", max_tokens=3, ignore_eos=True).ids))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0].strip() == "tokens 3"


def test_each_token_comes_with_the_likeliest_ones():
    tokens = []
    chat = hexlm.Chat(hexlm.load(PACKAGE))
    reply = chat.complete("a", max_tokens=3, temperature=0, ignore_eos=True, top_logprobs=2, on_token=tokens.append)
    assert [(token["id"], token["logprob"]) for token in tokens] == list(zip(reply.ids, reply.logprobs, strict=True))
    for token in tokens:
        best, second = token.pop("top_logprobs")
        assert best == token and second["logprob"] < best["logprob"]


def test_a_picture_is_encoded_once_for_all_chats_of_a_model():
    model = hexlm.Model(VISION / "qwen2_vl")
    wide, tall = VISION / "wide.png", VISION / "tall.png"
    asked = [("a", [wide, wide]), ("b", [tall, wide]), ("a", [wide, wide])]
    replies = [hexlm.Chat(model).send(text, images=images, **GREEDY) for text, images in asked]
    assert [reply.images_encoded for reply in replies] == [1, 1, 0]
    assert (replies[2].reused_tokens, replies[2].logprobs) == (0, replies[0].logprobs)
