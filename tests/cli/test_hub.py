"""What the config and the tokenizer can show is refused before any weights are asked for."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import MODELS, needs_compiler, refusal, result

MODEL = "acme/tiny"
COMMIT = "a" * 40


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.respond()

    def do_GET(self):
        self.wfile.write(self.respond())

    def respond(self):
        files = self.server.files
        if self.path.startswith("/api/"):
            body = json.dumps({"sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}).encode()
        else:
            self.server.asked.add(name := self.path.split("/", 5)[5])
            body = files[name]
        self.send_response(200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.asked = set()
        self.publish("llama")

    def publish(self, name):
        folder = MODELS / name
        self.files = {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*.*")}

    def edit(self, name, **changes):
        self.files[name] = json.dumps(json.loads(self.files[name]) | changes).encode()

    def gave_weights(self):
        return any(name.endswith(".safetensors") for name in self.asked)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.chdir(tmp_path)
        (tmp_path / "text.txt").write_text("The keeper lit the lamp. " * 200)
        yield server
        server.shutdown()


RUN = ("run", MODEL, "-p", "a", "-n", 1)
QUANTIZE = ("quantize", MODEL, "-o", "out")
EVAL = ("eval", MODEL, "--text", "text.txt")
COMPILE = ("compile", MODEL, "--soc", "SM8650", "-o", "out")
COMMANDS = [RUN, QUANTIZE, (*EVAL, "--window", 64), pytest.param(COMPILE, marks=needs_compiler)]


def test_a_sound_model_is_downloaded(hub):
    assert len(result(*RUN)["ids"]) == 1
    assert hub.gave_weights()


def test_text_from_a_pipe_is_both_checked_and_scored(hub, tmp_path):
    options = ("--window", 64, "--chunks", 2)
    piped = result("eval", MODEL, "--text", "/dev/stdin", *options, stdin=(tmp_path / "text.txt").read_text())
    assert piped["kl"] == result(*EVAL, *options)["kl"] > 0


@pytest.mark.parametrize("command", [*COMMANDS, ("bench", MODEL), ("serve", MODEL, "--port", 0)])
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "mamba"}, "mamba"),
        ({"rope_parameters": {"rope_type": "spiral"}}, "spiral"),
        ({"quantization_config": {"quant_method": "awq"}}, "awq"),
    ],
)
def test_a_config_that_cannot_run(hub, command, changes, words):
    hub.edit("config.json", **changes)
    assert words in refusal(*command)
    assert not hub.gave_weights()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_tokenizer_that_cannot_be_read(hub, command):
    hub.edit("tokenizer.json", model={"type": "Riddle"})
    assert "Riddle" in refusal(*command)
    assert not hub.gave_weights()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ((*RUN, "--context", 300), "the model has 256"),
        (("serve", MODEL, "--port", 0, "--context", 300), "the model has 256"),
        (("run", MODEL, "-f", "text.txt"), "256"),
        ((*EVAL, "--window", 300), "the context holds 256"),
        ((*QUANTIZE, "--recipe", '{"overrides": {"nowhere": "int8"}}'), "nowhere"),
        pytest.param((*COMPILE, "--context", 512), "256", marks=needs_compiler),
    ],
)
def test_options_that_do_not_fit_the_model(hub, command, words):
    assert words in refusal(*command)
    assert not hub.gave_weights()


def test_an_adapter_that_cannot_be_merged(hub):
    hub.publish("llama-lora")
    hub.edit("adapter_config.json", peft_type="PREFIX_TUNING")
    assert "PREFIX_TUNING" in refusal(*RUN, "--base", MODELS / "llama")
    assert not hub.gave_weights()


@needs_compiler
def test_an_adapter_whose_base_lacks_the_context(hub):
    hub.publish("llama-lora")
    assert "256" in refusal(*COMPILE, "--base", MODELS / "llama", "--context", 512)
    assert not hub.gave_weights()


def test_an_embedder_comes_with_its_pooling(hub):
    hub.publish("../embedder")
    expected = result("embed", MODELS / "../embedder", "-p", "a")
    assert result("embed", MODEL, "-p", "a") == expected
    assert result("embed", MODEL, "-p", "a", env={"HF_HUB_OFFLINE": "1"}) == expected
