"""Random weights try all that the constraint lets through, and the `jsonschema` package judges it."""

import json
import random

import hexlm
import jsonschema
import pytest
from harness import MODELS, PACKAGE, refusal, result

NAMES = ["a", "id", "naïve", 'say "hi"', "a b", "\\", "名"]


def bounds(chance, low, high, least, most):
    first, second = sorted(chance.sample(range(least, most), 2))
    return dict(chance.sample([(low, first), (high, second)], chance.randint(0, 2)))


def random_schema(chance, depth):
    match chance.randrange(6 if depth == 0 else 11):
        case 0:
            return {"type": chance.choice(["boolean", "null", ["integer", "null"]])}
        case 1:
            return {"type": "string", "maxLength": 6} | bounds(chance, "minLength", "maxLength", 0, 6)
        case 2:
            return {"type": "integer"} | bounds(chance, "minimum", "maximum", -1200, 1200)
        case 3:
            limits = bounds(chance, "exclusiveMinimum", chance.choice(["maximum", "exclusiveMaximum"]), -300, 300)
            return {"type": "number"} | {key: value / 8 for key, value in limits.items()}
        case 4:
            return {"enum": chance.sample([*NAMES, 1, 12, -0.5, None, True, [1], {"a": 2}], 3)}
        case 5:
            return chance.choice([{"$ref": "#/$defs/list"}, {"const": chance.choice(NAMES)}, {}])
        case 6:
            return {"type": "array", "items": random_schema(chance, depth - 1)} | bounds(
                chance, "minItems", "maxItems", 0, 4
            )
        case 7:
            return {"type": "array", "prefixItems": [random_schema(chance, 0) for _ in range(2)], "items": False}
        case 8:
            return {"anyOf": [random_schema(chance, depth - 1) for _ in range(2)]}
    names = chance.sample(NAMES, chance.randint(1, 3))
    properties = {name: random_schema(chance, depth - 1) for name in names}
    required = chance.sample(names, chance.randint(0, len(names)))
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def test_500_seeded_answers_are_valid_or_end_with_length():
    link = {"type": "object", "properties": {"next": {"$ref": "#/$defs/list"}}, "required": ["next"]}
    chat = hexlm.Chat(hexlm.load(MODELS / "qwen3", threads=1))
    whole = 0
    for seed in range(500):
        schema = random_schema(random.Random(seed), 2) | {"$defs": {"list": {"anyOf": [{"type": "null"}, link]}}}
        chat.reset()
        reply = chat.send("Go", schema=schema, seed=seed, temperature=1.5, top_k=0, top_p=1, max_tokens=200)
        if reply.finish_reason != "length":
            jsonschema.validate(json.loads(reply.text), schema)
            whole += 1
    assert whole > 400


@pytest.mark.parametrize("backend", ["cpu", "emulator", "npu", "hybrid"])
def test_run_takes_a_schema_on_every_backend(backend, tmp_path):
    (tmp_path / "schema.json").write_text('\ufeff{"enum": ["yes", "no"]}\r\n')
    answer = result(
        "run", PACKAGE, "-p", "So?", "--schema", tmp_path / "schema.json", "--backend", backend, "--seed", 1
    )
    assert json.loads(answer["text"]) in ("yes", "no")


def test_a_keyword_that_cannot_be_kept_is_refused_with_its_place():
    schema = json.dumps({"properties": {"zip": {"multipleOf": 5}}})
    assert '#/properties/zip of the schema has "multipleOf"' in refusal("run", PACKAGE, "-p", "a", "--schema", schema)


def test_an_empty_schema_is_refused(tmp_path):
    (tmp_path / "schema.json").write_text("")
    for given in (tmp_path / "schema.json", ""):
        assert "the schema is empty" in refusal("run", PACKAGE, "-p", "a", "--schema", given)
