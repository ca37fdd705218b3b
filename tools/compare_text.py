#!/usr/bin/env python3
"""Compares hexlm's tokenizer and chat templates with the `tokenizers` and `jinja2` packages.

Without folders it takes the fixtures in tests/data/text, and variants of their pipelines.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import jinja2.sandbox
from tokenizers import AddedToken, Tokenizer

Json = dict[str, Any]

FIXTURES = Path(__file__).resolve().parents[1] / "tests" / "data" / "text"

PHRASES = [
    "The quick brown fox doesn't jump; I'LL say we've, they'Re",
    "naïve café, cafe\u0301 Ångström \u212b ﬁn ½ ² q\u0323\u0307 q\u0307\u0323 straße",
    "Съешь ещё этих булок, Ξεσκεπάζω την ψυχή",
    "今天天气很好。日本語のテキスト、ｶﾞ 한국어 \u1112\u1161\u11ab",
    "مرحبا بالعالم ٣٤٥ שלום עולם नमस्ते दुनिया สวัสดีชาวโลก",
    "😀 👩\u200d👩\u200d👧 🇳🇴 ❤\ufe0f 𝒳 ▁ ▁▁a Ġ",
    "def f(x): return {\"a\": [1, 2.5e-3], 'b': x << 3} # \\n <0x41> </ <| |> &",
    "3.14159 1000000 12,345 2024-01-02 $9.99 ... !!! ?",
]
WORDS = [word for phrase in PHRASES for word in phrase.split(" ")]
GAPS = [" "] * 12 + [
    "",
    "",
    "  ",
    "    ",
    "\n",
    "\n\n",
    "\r\n",
    "\t",
    " \n ",
    *"\0\4\x1c\x7f\x85\xa0\u180e\u2028\u3000",
]

# Letters that no other text holds. They mark a special token as typed in a message, or written by the template.
TYPED, WRITTEN = "\ua000", "\ua001"


def random_text(rng: random.Random, extras: list[str]) -> str:
    parts = [rng.choice(GAPS) if rng.random() < 0.3 else ""]
    for _ in range(rng.choice([0, 1, 3, 10, 40])):
        word = rng.choice(extras if extras and rng.random() < 0.15 else WORDS)
        parts += [word * rng.choice([1] * 19 + [9]), rng.choice(GAPS)]
    return "".join(parts)


def random_conversation(rng: random.Random, extras: list[str]) -> Json:
    def text() -> str:
        return random_text(rng, extras)

    def turn(role: str) -> list[Json]:
        kind = rng.randrange(8)
        if role == "user" and kind == 0:
            return [{"role": role, "content": [{"type": "image"}, {"type": "text", "text": text()}]}]
        if role == "assistant" and kind in (0, 1):
            arguments = {"query": text(), "limit": rng.choice([3, -0.5, 1e20, None, True]), "in": [[], {}, text()]}
            call = {"type": "function", "function": {"name": "search", "arguments": arguments}}
            calls = [call] * rng.choice([1, 1, 2])
            return [{"role": role, "content": text(), "tool_calls": calls}, {"role": "tool", "content": text()}]
        if role == "assistant" and kind == 2:
            return [{"role": role, "content": f"<think>\n{text()}\n</think>\n\n{text()}"}]
        if role == "assistant" and kind == 3:
            return [{"role": role, "content": text(), "reasoning_content": text()}]
        return [{"role": role, "content": text()}]

    roles = ["system"] * rng.randrange(2) + (["user", "assistant"] * 3)[: rng.randint(1, 6)]
    request: Json = {"messages": [m for role in roles for m in turn(role)], "add_generation_prompt": rng.random() < 0.8}
    if rng.random() < 0.4:
        schema = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
        tool = {"type": "function", "function": {"name": "search", "description": text(), "parameters": schema}}
        request["tools"] = [tool] * rng.randint(1, 2)
    if rng.random() < 0.6:
        request["enable_thinking"] = rng.random() < 0.5
    return request


def compile_template(source: str) -> jinja2.Template:
    """With the settings, functions and tojson that transformers gives a chat template."""

    def refuse(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    def tojson(value: Any, ensure_ascii: bool = False, **style: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, **style)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = tojson
    environment.globals.update(raise_exception=refuse, strftime_now=time.strftime)
    for tag, plain in (("endgeneration", "endwith"), ("generation", "with")):
        source = source.replace(f" {tag} %}}", f" {plain} %}}").replace(f" {tag} -%}}", f" {plain} -%}}")
    return environment.from_string(source)


def read_object(path: Path) -> Json:
    return dict(json.loads(path.read_text(encoding="utf-8-sig"))) if path.exists() else {}


class Reference:
    """What the Python packages make of a folder."""

    def __init__(self, folder: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        added = [token for _, token in sorted(self.tokenizer.get_added_tokens_decoder().items())]
        self.special = [token.content for token in added if token.special]
        self.ordinary = [token.content for token in added if not token.special]

        # This one takes special tokens for text, but has a twin of each that it does parse.
        self.guarded = Tokenizer.from_str(self.tokenizer.to_str())
        self.guarded.encode_special_tokens = True
        self.originals = {}
        for token in (token for token in added if token.special):
            flags = {flag: getattr(token, flag) for flag in ("lstrip", "rstrip", "single_word", "normalized")}
            self.guarded.add_tokens([AddedToken(WRITTEN + token.content, **flags)])
            self.originals[self.guarded.token_to_id(WRITTEN + token.content)] = self.tokenizer.token_to_id(
                token.content
            )

        config = read_object(folder / "special_tokens_map.json") | read_object(folder / "tokenizer_config.json")
        self.names = {
            name: value["content"] if isinstance(value, dict) else value
            for name, value in config.items()
            if name.endswith("_token") and isinstance(value, str | dict)
        }
        sources = (config | read_object(folder / "chat_template.json")).get("chat_template") or []
        if (folder / "chat_template.jinja").exists():
            sources = (folder / "chat_template.jinja").read_text(encoding="utf-8-sig")
        named = [{"name": "default", "template": sources}] if isinstance(sources, str) else sources
        self.templates = {entry["name"]: compile_template(entry["template"]) for entry in named}
        self.needs_parts = bool(self.templates) and "probe" not in self.templates["default"].render(
            messages=[{"role": "user", "content": "probe"}], tools=None, **self.names
        )

    def encode(self, request: Json) -> Json:
        self.tokenizer.encode_special_tokens = not request.get("parse_special", True)
        return {"ids": self.tokenizer.encode(request["text"], add_special_tokens=request.get("add_special", True)).ids}

    def decode(self, request: Json) -> Json:
        text = self.tokenizer.decode(request["ids"])
        return {"text": text, "streamed": text, "with_special": self.tokenizer.decode(request["ids"], False)}

    def render(self, request: Json) -> str:
        messages = [
            message | {"content": [{"type": "text", "text": message["content"]}]}
            if self.needs_parts and isinstance(message["content"], str)
            else message
            for message in request["messages"]
        ]
        template = self.templates.get("tool_use" if "tools" in request else "default", self.templates["default"])
        return str(template.render({"tools": None, "documents": None} | self.names | request | {"messages": messages}))

    def chat(self, request: Json) -> Json:
        try:
            text = self.render(request)
        except (jinja2.TemplateError, TypeError):
            return {"error": True}
        typed = [token for token in self.special if token in json.dumps(request, ensure_ascii=False)]
        if request.get("parse_special") or not typed:
            return {"text": text} | self.encode({"text": text, "add_special": False})

        hidden = json.dumps(request, ensure_ascii=False)
        for token in typed:
            hidden = hidden.replace(token, token[0] + TYPED + token[1:])
        marked = self.render(json.loads(hidden))
        for token in self.special:
            marked = marked.replace(token, WRITTEN + token)
        ids = self.guarded.encode(marked.replace(TYPED, ""), add_special_tokens=False).ids
        return {"text": text, "ids": [self.originals.get(token, token) for token in ids]}


def make_cases(reference: Reference, seed: int, count: int, texts: list[str]) -> Iterator[tuple[Json, Json]]:
    """Requests for the driver, each with the answer that is expected."""
    rng = random.Random(seed)
    added = reference.special[:12] + reference.ordinary[-12:]
    requests: list[Json] = [{"text": text} for text in texts] + [
        {"text": random_text(rng, added), "parse_special": rng.random() < 0.7, "add_special": rng.random() < 0.5}
        for _ in range(count)
    ]
    for request in requests:
        encoded = reference.encode(request)
        yield request, encoded
        yield encoded, reference.decode(encoded)
    for _ in range(count if reference.templates else 0):
        request = random_conversation(rng, rng.choice([added, reference.ordinary[-12:]]))
        request["parse_special"] = rng.random() < 0.2
        yield request, reference.chat(request)


def ask(driver: Path, folder: Path, requests: list[Json]) -> list[Json]:
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    output = subprocess.run([driver.resolve(), folder], input=lines.encode(), stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def count_differences(driver: Path, folder: Path, cases: list[tuple[Json, Json]]) -> int:
    differences = []
    for (request, expected), answer in zip(cases, ask(driver, folder, [case[0] for case in cases]), strict=True):
        got = {"error": True} if "error" in answer else {key: answer.get(key) for key in expected}
        if got != expected:
            differences.append((request, expected, answer))
    if differences:
        shortest = min(differences, key=lambda difference: len(str(difference)))
        for label, value in zip(("request", "expected", "got"), shortest, strict=True):
            print(f"  {label}: {json.dumps(value)[:2000]}")
    return len(differences)


def compare(driver: Path, folder: Path, seed: int, count: int, texts: list[str]) -> bool:
    """Checks the folder, and both sides' reading of what TextCodec::save makes of it."""
    cases = list(make_cases(Reference(folder), seed, count, texts))
    differences = count_differences(driver, folder, cases)
    with tempfile.TemporaryDirectory() as saved:
        ask(driver, folder, [{"save": saved}])
        differences += count_differences(driver, Path(saved), cases)
        differences += list(make_cases(Reference(Path(saved)), seed, count, texts)) != cases
    refusals = sum("error" in expected for _, expected in cases)
    print(f"{folder.name}: {len(cases)} cases, {refusals} of them refusals; {differences} differ")
    return differences == 0


def write_variants(parent: Path) -> Iterator[Path]:
    """Pipelines with the steps and settings that the fixtures lack."""
    changes: dict[str, Json] = {form: {"normalizer": {"type": form}} for form in ("NFD", "NFKD")}
    changes["replace"] = {"normalizer": {"type": "Replace", "pattern": {"Regex": r"\s+$| {2,}"}, "content": "_"}}
    changes["digit-runs"] = {"pre_tokenizer": {"type": "Digits", "individual_digits": False}}
    changes["no-decoder"] = {"decoder": None}
    for behavior in ("Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"):
        for name, pattern, invert in (
            ("string", {"String": "e"}, False),
            ("inverse", {"Regex": r"[aeo]|\p{N}*"}, True),
        ):
            split = {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": invert}
            changes[f"{behavior}-{name}"] = {"pre_tokenizer": split}
    for scheme in ("always", "first", "never"):
        metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": scheme == "always"}
        changes[f"metaspace-{scheme}"] = {"normalizer": None, "pre_tokenizer": metaspace}

    base = read_object(FIXTURES / "sentencepiece" / "tokenizer.json")
    for token in base["added_tokens"]:
        token["normalized"] = False  # else `tokenizers` decodes a token as its normalized text
    for name, change in changes.items():
        (parent / name).mkdir()
        (parent / name / "tokenizer.json").write_text(json.dumps(base | change))
        yield parent / name


def compare_speed(driver: Path, folder: Path, text: str) -> bool:
    """By CPU time on one thread, the best of three. The package takes its fastest path, which skips offsets."""
    tokenizer = Reference(folder).tokenizer

    def ours(request: Json) -> float:
        return float(min(answer["seconds"] for answer in ask(driver, folder, [request] * 3)))

    def theirs() -> float:
        start = time.process_time()
        tokenizer.encode_batch_fast([text])
        return time.process_time() - start

    own, other = ours({"text": text}), min(theirs() for _ in range(3))
    run = max(ours({"text": letter * (1_000_000 // len(letter.encode()))}) for letter in "a 1\n!é\u0301語")
    megabytes = len(text.encode()) / 1e6
    print(
        f"{folder.name}: {megabytes / own:.1f} MB/s against {megabytes / other:.1f}, {other / own:.1f} times as fast; "
        f"loading {ours({}):.2f} s; a megabyte of one character {run:.2f} s"
    )
    return own <= other and run < 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", type=Path, help="the text_driver program, built from tests/text/driver")
    parser.add_argument("folders", type=Path, nargs="*", help="folders with a tokenizer.json")
    parser.add_argument("--text", type=Path, action="append", default=[], help="also compare on all of this file")
    parser.add_argument("--cases", type=int, default=300, help="random texts and conversations for each folder")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--speed", action="store_true", help="compare the speed of encoding instead")
    options = parser.parse_args()
    texts = [path.read_text(encoding="utf-8") for path in options.text]

    with tempfile.TemporaryDirectory() as scratch:
        fixtures = sorted(path.parent for path in FIXTURES.glob("*/tokenizer.json"))
        if options.speed:
            rng = random.Random(options.seed)
            text = "".join(texts or [random_text(rng, []) for _ in range(3000)])
            passed = [compare_speed(options.driver, folder, text) for folder in options.folders or fixtures]
        else:
            folders = options.folders or [*fixtures, *write_variants(Path(scratch))]
            passed = [compare(options.driver, folder, options.seed, options.cases, texts) for folder in folders]
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
