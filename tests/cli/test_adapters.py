"""Several LoRA adapters in one package."""

import json
import os
import shutil
import struct
import sys

import hexlm as package
import numpy as np
import pytest
from harness import (
    MODELS,
    ROOT,
    TWO_CHUNKS,
    Copy,
    StandIn,
    compile_to,
    continuation,
    hexlm,
    needs_compiler,
    output_of,
    refusal,
    result,
)
from serving import asking, serving

LLAMA, OF_PEFT = MODELS / "llama", MODELS / "llama-lora"
EIGHT_BITS = ("--allow-incoherent", "--recipe", "w8a16", "--calibration-tokens", 512)


def random_adapter(model, folder, rank=3, size=0.05, **config):
    """It changes each matrix in the model's layers."""
    random = np.random.default_rng(rank)
    header, data = {}, b""
    for name, (_, shape, _) in Copy(model.name, folder / "base", model.parent).tensors.items():
        if len(shape) != 2 or ".layers." not in name or "vis" in name or "experts" in name or "gate.weight" in name:
            continue
        for factor, own_shape in (("A", [rank, shape[1]]), ("B", [shape[0], rank])):
            payload = random.normal(0, size, own_shape).astype("<f4").tobytes()
            key = f"base_model.model.{name.removesuffix('.weight')}.lora_{factor}.weight"
            header[key] = {"dtype": "F32", "shape": own_shape, "data_offsets": [len(data), len(data) + len(payload)]}
            data += payload
    text = json.dumps(header).encode()
    (folder / "adapter_model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    settings = {"peft_type": "LORA", "r": rank, "lora_alpha": 2 * rank, "base_model_name_or_path": str(model)}
    (folder / "adapter_config.json").write_text(json.dumps(settings | config))
    return folder


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return random_adapter(LLAMA, tmp_path_factory.mktemp("other"))


@pytest.fixture(scope="module")
def both(tmp_path_factory, other):
    folder = tmp_path_factory.mktemp("both") / "package"
    hexlm("quantize", LLAMA, "-o", folder, *EIGHT_BITS, "--adapter", f"other={other}", "--adapter", f"peft={OF_PEFT}")
    return folder


def divergence(model, text, *more):
    return result("eval", model, "--text", text, "--window", 64, *more)["kl"]


@pytest.fixture
def text(tmp_path):
    (path := tmp_path / "text.txt").write_text(f"{TWO_CHUNKS} The keeper of the light climbs the stairs. " * 3)
    return path


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_an_adapter_answers_as_peft_does_and_none_as_transformers(both, backend):
    for expected, choice in ((OF_PEFT, ("--adapter", "peft")), (LLAMA, ())):
        case = json.loads((expected / "expected.json").read_text())["cases"][0]
        answer = continuation(both, case["prompt"], 4, "--backend", backend, *choice)
        assert answer["ids"] == case["ids"][:4]
        assert answer["logprobs"] == pytest.approx(case["logprobs"][:4], abs=0.15)


@pytest.mark.parametrize(
    "name", ["qwen2", "phi3", "qwen3_moe", "gemma3", "gemma4", "lfm2", "qwen3_5", "../vision/qwen3_vl"]
)
def test_each_kind_of_layer_follows_the_merged_adapter(name, tmp_path, text):
    model = (MODELS / name).resolve()
    adapter = random_adapter(model, tmp_path / "tuned")
    hexlm("quantize", model, "-o", tmp_path / "out", *EIGHT_BITS, "--adapter", adapter)
    unadapted = divergence(tmp_path / "out", text, "--reference", adapter)
    for backend in ("cpu", "emulator"):
        adapted = divergence(tmp_path / "out", text, "--reference", adapter, "--adapter", "tuned", "--backend", backend)
        assert adapted < unadapted / 5


def test_a_switch_in_a_chat_keeps_nothing_of_the_other_adapter(both):
    model, greedy = package.load(both), {"temperature": 0, "max_tokens": 6}
    assert model.info()["adapters"] == ["other", "peft"]
    chat, answers = package.Chat(model, adapter="other"), []
    for name in ("peft", "", "other"):
        chat.reset()
        answers.append(chat.send("Hello", adapter=name, **greedy).logprobs)
        assert answers[-1] == package.Chat(model, adapter=name).send("Hello", **greedy).logprobs
    assert answers[0] != answers[1] != answers[2] != answers[0]


def test_a_saved_chat_keeps_its_adapter(both, tmp_path):
    model, greedy = package.load(both), {"temperature": 0, "max_tokens": 6}
    restored = package.Chat(model, adapter="other")
    for name in ("peft", "other", ""):
        package.Chat(model, "Be brief.").save(tmp_path / "chat", adapter=name)
        restored.load(tmp_path / "chat")
        expected = package.Chat(model, "Be brief.", adapter=name).send("Hello", **greedy).logprobs
        assert restored.send("Hello", **greedy).logprobs == expected
    hexlm("run", both, "--system", "Be brief.", "-p", "", "--adapter", "peft", "--save", tmp_path / "chat")
    asked = ("run", both, "--load", tmp_path / "chat", "-p", "Hello", "-n", 6, "--temperature", 0)
    assert result(*asked, "--adapter", "")["logprobs"] == expected != result(*asked)["logprobs"]


def test_an_adapter_whose_base_was_elsewhere_can_be_checked(both, tmp_path, text):
    moved = random_adapter(LLAMA, tmp_path / "moved", base_model_name_or_path="/trainer/llama")
    assert divergence(both, text, "--adapter", "other", "--reference", moved, "--base", LLAMA) < 0.01


def test_the_server_takes_an_adapter_as_a_model(both):
    with serving(both, "--name", "base") as server:
        assert [one["id"] for one in server.ask(None, "/v1/models", "GET")[1]["data"]] == ["base", "other", "peft"]
        for name, choice in (("peft", ("--adapter", "peft")), ("base", ())):
            expected = result("run", both, "-p", "Hello", "-n", 12, "--temperature", 0, *choice)["logprobs"]
            answer = server.ask(asking("Hello", model=name, logprobs=True))[1]
            assert answer["model"] == name
            assert [token["logprob"] for token in answer["choices"][0]["logprobs"]["content"]] == expected
        assert server.ask(asking("Hello", model="pfet"))[0] == 404
        short = {"input": "Hello", "max_output_tokens": 2}
        first = server.ask(short | {"model": "peft"}, "/v1/responses")[1]
        assert server.ask(short | {"previous_response_id": first["id"]}, "/v1/responses")[1]["model"] == "peft"


@needs_compiler
def test_the_npu_switches_without_loading_again(both, tmp_path):
    built = shutil.copytree(both, tmp_path / "package")
    report = compile_to(built, "--no-weight-sharing", model=built)
    assert report["verified"] and [one["name"] for one in report["adapters"]] == ["other", "peft"]
    answers = {}
    for name in ("other", "peft"):
        npu, emulator = (
            continuation(built, TWO_CHUNKS, 4, "--backend", backend, "--adapter", name)
            for backend in ("npu", "emulator")
        )
        assert npu["ids"] == emulator["ids"]
        assert npu["logprobs"] == pytest.approx(emulator["logprobs"], abs=0.05)
        answers[name] = npu["logprobs"]
    assert answers["other"] != pytest.approx(answers["peft"], abs=0.05)

    stand_in = StandIn(tmp_path)
    script = f"""import hexlm
chat = hexlm.Chat(hexlm.load({str(built)!r}, backend="npu"))
for name in ("other", "peft", ""):
    chat.complete("a", max_tokens=2, adapter=name)
    open({str(stand_in.log)!r}, "a").write("answered\\n")"""
    output_of(sys.executable, "-c", script, env=os.environ | stand_in.phone() | {"PYTHONPATH": str(ROOT / "python")})
    calls = [call[0] for call in stand_in.calls("load", "register", "execute", "answered")]
    assert "load" in calls and set(calls[calls.index("answered") :]) == {"execute", "answered"}


def test_what_cannot_be_switched_is_refused_before_any_work(both, other, tmp_path):
    def refused(*adapters, model=LLAMA, status=1):
        words = [word for adapter in adapters for word in ("--adapter", adapter)]
        message = refusal("quantize", model, "-o", tmp_path / "out", *EIGHT_BITS, *words, status=status)
        assert not (tmp_path / "out").exists()
        return message

    assert "needs a name of its own" in refused(f"a={other}", f"a={OF_PEFT}", status=2)
    assert "is no LoRA adapter" in refused(MODELS / "qwen2")
    assert "the one that the adapter was trained on" in refused(other, model=MODELS / "qwen3")
    assert "DoRA" in refused(random_adapter(LLAMA, tmp_path / "dora", use_dora=True))
    assert "changes nothing" in refused(other, random_adapter(LLAMA, tmp_path / "untrained", size=0))
    assert "NaN" in refused(random_adapter(LLAMA, tmp_path / "diverged", size=np.nan))
    assert "more than 512" in refused(random_adapter(LLAMA, tmp_path / "wide", rank=513))
    templated = random_adapter(LLAMA, tmp_path / "templated")
    (templated / "chat_template.jinja").write_text("Q: {{ messages[0].content }} A:")
    assert "another chat template" in refused(templated)
    assert "it has other, peft" in refusal("run", both, "-p", "a", "--adapter", "pfet", status=2)
