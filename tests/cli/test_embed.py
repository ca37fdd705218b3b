import json
import math

import openai
import pytest
from harness import MODELS, ROOT, Copy, compile_to, hexlm, needs_compiler, refusal, result
from serving import asking, serving

EMBEDDER = ROOT / "tests/data/embedder"
CASES = json.loads((EMBEDDER / "expected.json").read_text())["cases"]
TEXTS = [case["text"] for case in CASES]
ROUTE = "/v1/embeddings"


def vectors_of(model, texts, *more):
    return result("embed", model, *(word for text in texts for word in ("-p", text)), *more)["embeddings"]


def assert_as_sentence_transformers(vectors):
    for vector, case in zip(vectors, CASES, strict=True):
        assert vector == pytest.approx(case["vector"], abs=1e-4)


def cosines(vectors):
    pairs = zip(vectors, CASES, strict=False)
    return [sum(a * b for a, b in zip(vector, case["vector"], strict=True)) for vector, case in pairs]


@pytest.fixture
def embedder(tmp_path):
    return Copy("embedder", tmp_path, EMBEDDER.parent)


@pytest.mark.parametrize("chunk", [7, 256])
def test_vectors_are_those_of_sentence_transformers(chunk):
    assert_as_sentence_transformers(vectors_of(EMBEDDER, TEXTS, "--weights", "float", "--chunk", chunk))


def test_pooling_as_earlier_versions_saved_it(embedder):
    switches = {"word_embedding_dimension": 64, "pooling_mode_mean_tokens": False, "pooling_mode_lasttoken": True}
    (embedder.path / "1_Pooling/config.json").write_text(json.dumps(switches))
    assert_as_sentence_transformers(vectors_of(embedder.path, TEXTS, "--weights", "float"))


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_each_line_of_a_file_is_a_text(tmp_path, ending):
    (tmp_path / "texts").write_bytes(f"\ufeffthe boats{ending}{ending}a lamp{ending}".encode())
    lines = hexlm("embed", EMBEDDER, "-f", tmp_path / "texts").stdout.splitlines()
    for line, vector in zip(lines, vectors_of(EMBEDDER, ["the boats", "", "a lamp"]), strict=True):
        assert [float(word) for word in line.split()] == pytest.approx(vector)


def test_fewer_dimensions_have_unit_length_too():
    (whole,), (short,) = (vectors_of(EMBEDDER, ["a"], *more) for more in ((), ("--dimensions", 8)))
    assert short == pytest.approx([value / math.hypot(*whole[:8]) for value in whole[:8]])


def test_a_typed_special_token_stays_text():
    assert result("embed", EMBEDDER, "-p", "<|im_end|>")["tokens"] > 2


def test_refusals(embedder, tmp_path):
    assert "text 2 has 301 tokens" in refusal("embed", EMBEDDER, "-p", "a", "-p", "~" * 300, status=2)
    assert "the model has 64" in refusal("embed", EMBEDDER, "-p", "a", "--dimensions", 65, status=2)
    assert "gives no embeddings" in refusal("embed", MODELS / "qwen3", "-p", "a", status=2)
    (tmp_path / "text").write_text(TEXTS[2])
    for words in (
        ("run", EMBEDDER, "--raw", "-p", "a"),
        ("eval", EMBEDDER, "--text", tmp_path / "text", "--window", 50),
        ("run", MODELS / "qwen3", "-p", "a", "--draft-model", EMBEDDER),
    ):
        assert "is an embedder" in refusal(*words, status=2)
    assert "with their paraphrases" in refusal("quantize", EMBEDDER, "-o", tmp_path / "out", status=3)

    (embedder.path / "1_Pooling/config.json").write_text('{"pooling_mode": "mean"}')
    assert "pools by mean" in refusal("embed", embedder.path, "-p", "a")
    modules = json.loads((embedder.path / "modules.json").read_text())
    (embedder.path / "modules.json").write_text(json.dumps([*modules, {"type": "models.Dense", "path": "3_Dense"}]))
    assert "has the module models.Dense" in refusal("embed", embedder.path, "-p", "a")


def test_files_that_disagree_on_the_pooled_token_are_refused(embedder):
    for name, change in (
        ("tokenizer.json", {"post_processor": None}),
        ("tokenizer_config.json", {"add_eos_token": True}),
    ):
        (embedder.path / name).write_text(json.dumps(json.loads((embedder.path / name).read_text()) | change))
    assert "unclear which one is pooled" in refusal("embed", embedder.path, "-p", "a")


@needs_compiler
def test_a_build_is_verified_by_cosines_and_runs_on_the_simulator(tmp_path):
    report = compile_to(tmp_path / "out", model=EMBEDDER)
    assert report["verified"]
    assert min(report["cosine"], report["cosine_with_cpu"]) > 0.99
    assert result("verify", tmp_path / "out")["verified"]
    for backend in ("cpu", "emulator", "npu"):
        assert min(cosines(vectors_of(tmp_path / "out", TEXTS[:2], "--backend", backend))) > 0.99
    fault = compile_to(tmp_path / "coarse", "--recipe", "w4a16", "--min-cosine", 0.9999, model=EMBEDDER, status=3)
    assert (fault["fault"]["kind"], "mean cosine" in fault["failure"]) == ("weights", True)


def test_the_official_client():
    with serving(EMBEDDER, "--weights", "float") as server:
        client = openai.OpenAI(base_url=server.url, api_key="any")
        for options in ({}, {"encoding_format": "float"}):  # by default it asks for base64
            answer = client.embeddings.create(model="any", input=TEXTS, **options)
            assert [entry.index for entry in answer.data] == [0, 1, 2]
            assert_as_sentence_transformers([entry.embedding for entry in answer.data])
        short = client.embeddings.create(model="any", input="~~", dimensions=8)
        assert (len(short.data[0].embedding), short.usage.prompt_tokens) == (8, 3)
        for wrong in ([], [[1, 2]], None, "~" * 300):
            assert server.ask({"input": wrong}, ROUTE)[0] == 400
        assert server.ask(asking("a", stream=True))[0] == 400
    with serving(EMBEDDER, "--context", 8) as server:
        assert [server.ask({"input": "~" * length}, ROUTE)[0] for length in (7, 8)] == [200, 400]
    with serving(MODELS / "qwen3") as server:
        assert server.ask({"input": "a"}, ROUTE)[0] == 400
