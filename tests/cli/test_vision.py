import base64
import json
import os
import pty
import subprocess

import pytest
from harness import GREEDY, PROGRAM, VISION, Copy, StandIn, compile_to, hexlm, needs_compiler, refusal, result

FAMILIES = ("qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_5", "idefics3")
WIDE = VISION / "wide.png"


def about(model, *images, more=(), prompt="the boats stayed in the harbour", **options):
    shown = [word for image in images for word in ("--image", image)]
    return result("run", model, "-p", prompt, *shown, "-n", 8, *GREEDY, *more, **options)


def assert_answers_as_transformers(name, model, *more):
    for case in json.loads((VISION / name / "expected.json").read_text())["cases"]:
        answer = about(model, *(VISION / image for image in case["images"]), more=("--weights", "float", *more))
        assert answer["prompt_ids"] == case["prompt_ids"]
        assert answer["ids"] == case["ids"]
        assert answer["logprobs"] == pytest.approx(case["logprobs"], abs=0.02)


@pytest.mark.parametrize("name", FAMILIES)
def test_float_answers_as_transformers_does(name):
    assert_answers_as_transformers(name, VISION / name)


@pytest.mark.parametrize(
    ("text", "tower", "head"),
    [
        ("model.", "visual.", "lm_head."),
        ("model.language_model.", "model.visual.", "lm_head."),
        ("language_model.model.", "visual.", "language_model.lm_head."),
        ("", "visual.", "lm_head."),
    ],
)
def test_each_naming_loads_from_safetensors_and_mllm(tmp_path, text, tower, head):
    copy = Copy("qwen2_vl", tmp_path, VISION)
    prefixes = {"model.": text, "visual.": tower, "lm_head.": head}
    copy.rename(lambda key: prefixes[key[: key.index(".") + 1]] + key[key.index(".") + 1 :])
    assert_answers_as_transformers("qwen2_vl", copy.save())
    assert_answers_as_transformers("qwen2_vl", copy.save_as_mllm() / "model.mllm", "--like", copy.path)


def test_qwen3_vl_without_its_tower(tmp_path):
    copy = Copy("qwen3_vl", tmp_path, VISION)
    copy.config = copy.config["text_config"] | {"tie_word_embeddings": False}
    case = json.loads((copy.path / "expected.json").read_text())["cases"][-1]
    assert about(copy.save(), more=("--weights", "float"))["logprobs"] == pytest.approx(case["logprobs"], abs=1e-3)


def test_a_file_without_vision_tensors_is_refused_in_one_message(tmp_path):
    copy = Copy("qwen2_vl", tmp_path, VISION)
    copy.tensors = {key: tensor for key, tensor in copy.tensors.items() if "visual" not in key}
    for words in (("run", "-p", "a", "--image", WIDE), ("quantize", "-o", tmp_path / "out")):
        assert "lacks all 31 vision tensors" in refusal(words[0], copy.save(), *words[1:])


def test_an_unknown_tower_and_missing_image_settings_are_noted(tmp_path):
    copy = Copy("idefics3", tmp_path, VISION)
    copy.config["model_type"] = "other"
    assert "is not supported" in refusal("run", copy.save(), "-p", "a", "--image", WIDE)
    copy = Copy("qwen2_vl", tmp_path, VISION)
    (copy.path / "processor_config.json").unlink()
    assert "no preprocessor_config.json" in hexlm("tokenize", copy.path, "-p", "a", "--image", WIDE).stderr


def test_a_text_model_refuses_images():
    assert "has no vision tower" in refusal("run", VISION.parent / "models/llama", "-p", "a", "--image", WIDE)


@pytest.mark.parametrize(("name", "most", "taken"), [("qwen2_vl", 8, 6), ("idefics3", 50, 45), ("idefics3", 9, 9)])
def test_image_tokens_are_capped(name, most, taken):
    token = json.loads((VISION / name / "config.json").read_text())["image_token_id"]
    ids = [
        result("tokenize", VISION / name, "-p", "a", "--image", WIDE, *cap)["ids"].count(token)
        for cap in ((), ("--max-image-tokens", most))
    ]
    assert ids[0] > most >= ids[1] == taken


def test_a_chat_file_names_images_in_each_way(tmp_path):
    (tmp_path / "a.png").write_bytes(WIDE.read_bytes())
    url = "data:image/png;base64," + base64.b64encode(WIDE.read_bytes()).decode()
    model = VISION / "qwen2_vl"

    def words(part):
        parts = [part, {"type": "text", "text": "the boats stayed in the harbour"}]
        (tmp_path / "chat.json").write_text(json.dumps([{"role": "user", "content": parts}]))
        return "run", model, "--chat", tmp_path / "chat.json", "-n", 8, *GREEDY

    expected = about(model, WIDE)["logprobs"]
    assert result(*words({"type": "image", "image": "a.png"}))["logprobs"] == expected
    assert result(*words({"type": "image_url", "image_url": {"url": url}}))["logprobs"] == expected
    assert result(*words({"type": "image"}), "--image", WIDE)["logprobs"] == expected
    assert "--image gives 0" in refusal(*words({"type": "image"}), status=2)
    assert "opens no URLs" in refusal(*words({"type": "image", "url": "https://example.invalid/a.png"}))


def test_each_image_of_a_chat_is_encoded_once():
    keyboard, terminal = pty.openpty()
    words = [PROGRAM, "run", VISION / "qwen2_vl", "--image", WIDE, "-n", "3", "--json", *GREEDY]
    with subprocess.Popen(words, stdin=terminal, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as chat:
        for line in ("one\n", "two\n", f"/image {VISION / 'tall.png'}\n", "three\n", "\x04"):
            seen = b""
            while not seen.endswith(b"> "):
                seen += chat.stderr.read(1)
                assert chat.poll() is None, seen
            os.write(keyboard, line.encode())
        answers = [json.loads(line) for line in chat.stdout]
    os.close(keyboard)
    os.close(terminal)
    assert [answer["images_encoded"] for answer in answers] == [1, 0, 1]


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vision") / "package"
    hexlm("quantize", VISION / "qwen2_5_vl", "-o", folder, "--allow-incoherent", "--calibration", VISION)
    return folder


def test_a_quantized_tower_stays_near_the_float_one(package):
    for backend in ("cpu", "emulator"):
        assert 0.995 < result("eval", package, "--image", WIDE, "--backend", backend)["cosine"] < 1
    assert "the pictures in vision" in result("inspect", package)["calibration"]


def test_a_text_prompt_does_not_load_the_tower(package):
    hidden = (package / "vision.weights.safetensors").rename(package / "hidden")
    try:
        assert about(package)["images_encoded"] == 0
        assert "vision.weights.safetensors is missing" in refusal("run", package, "-p", "a", "--image", WIDE)
    finally:
        hidden.rename(package / "vision.weights.safetensors")


@needs_compiler
@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("qwen2_vl", ("--patches", "128,256", "--recipe", "w8a8", "--no-weight-sharing")),
        ("qwen2_5_vl", ("--patches", "192", "--shard-bytes", "1")),
        ("qwen3_vl", ("--patches", "128")),
        ("qwen3_5", ("--patches", "128", "--no-weight-sharing")),
        ("idefics3", ()),
    ],
)
def test_the_tower_runs_on_the_simulator(tmp_path, name, more):
    folder = tmp_path / "package"
    report = compile_to(folder, *more, "--draft", 0, model=VISION / name)
    assert report["verified"]
    assert report["vision"]["cosine"] > 0.99
    plan = result("plan", VISION / name / "config.json", "--soc", "SM8650", *more)
    assert len(plan["vision"]["contexts"]) == len(report["vision"]["binaries"])
    assert result("verify", folder)["builds"][0]["vision_drift"] == 0

    def first_logprob(backend, prompt):
        answer = about(folder, WIDE, more=("--max-image-tokens", 12, "--backend", backend), prompt=prompt)
        assert answer["backend"] == backend
        return answer["logprobs"][0]

    # With 8-bit activations, one value that is rounded the other way can move a single logprob by 0.3.
    emulated = {text: first_logprob("emulator", text) for text in ("the boats stayed in the harbour", "a", "a river")}
    for backend in ("cpu", "npu", "hybrid"):
        assert sum(abs(first_logprob(backend, text) - own) for text, own in emulated.items()) / len(emulated) < 0.15
    if "--no-weight-sharing" in more:  # the stand-in for a phone can load no other binaries
        done = hexlm("run", folder, "-p", "a", "--image", WIDE, "-n", 1, "--json", env=StandIn(tmp_path).phone())
        assert json.loads(done.stdout.splitlines()[-1])["backend"] == "npu"
        assert "using the CPU" not in done.stderr


@needs_compiler
def test_a_fault_in_the_tower_is_named(package, tmp_path):
    env = StandIn(tmp_path).env(fault="scale", at="visual.blocks.1.mlp.up_proj")
    words = ("compile", package, "-o", tmp_path / "out", "--soc", "SM8650", "--patches", 128, "--no-estimate")
    fault = result(*words, status=3, env=env)["fault"]
    assert (fault["part"], fault["layer"], fault["kind"]) == ("vision", 1, "compiler")
    assert "up_proj" in fault["op"]
