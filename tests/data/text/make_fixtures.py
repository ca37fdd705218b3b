"""Trains the small tokenizers in this folder, and records what `tokenizers` and `jinja2` answer with them.

PYTHONPATH=tools python tests/data/text/make_fixtures.py
"""

import json
import random
from pathlib import Path
from typing import Any

from compare_text import Reference, compile_template, make_cases, random_text
from jinja2 import TemplateError
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

HERE = Path(__file__).resolve().parent

WORD = r"(?i:'s|'t|'re|'ve|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+|\s*[\r\n]+|\s+(?!\S)|\s+"

ROLE_TAGS = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'tool' %}{{ raise_exception('No tools.') }}{% endif %}"
    "{{ '<|' + m.role + '|>\n' + m.content + eos_token + '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)
PLAIN = "{% for m in messages %}{{ m.role | title }}: {{ m.content }}{{ eos_token }}{% endfor %}"
PARTS_ONLY = (
    "{% for m in messages %}{{ m.role | capitalize }}: {% for part in m.content %}"
    "{% if part.type == 'text' %}{{ part.text }}{% elif part.type == 'image' %}<image>{% endif %}"
    "{% endfor %}<end>\n{% endfor %}"
)


def write(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False) + "\n", encoding="utf-8")


def write_lines(path: Path, values: list[Any]) -> None:
    lines = ",\n".join(json.dumps(value, ensure_ascii=False) for value in values)
    path.write_text(f"[\n{lines}\n]\n", encoding="utf-8")


def train(tokenizer: Tokenizer, **options: Any) -> None:
    rng = random.Random(1)
    make_trainer: Any = trainers.BpeTrainer  # the package gives it no types
    trainer = make_trainer(vocab_size=600, show_progress=False, max_token_length=12, **options)
    tokenizer.train_from_iterator([random_text(rng, []).replace("<0x41>", "") for _ in range(300)], trainer)


def add_bos(tokenizer: Tokenizer, name: str) -> None:
    special = [(name, tokenizer.token_to_id(name))]
    tokenizer.post_processor = processors.TemplateProcessing(single=f"{name} $A", special_tokens=special)


def byte_level(folder: Path) -> None:
    tokenizer = Tokenizer(models.BPE(ignore_merges=True))
    tokenizer.normalizer = normalizers.NFC()
    steps = [pre_tokenizers.Split(Regex(WORD), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()
    train(tokenizer, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    tokenizer.add_special_tokens(["<|begin|>", "<|turn|>", "<|end|>", "<|image|>"])
    tokenizer.add_tokens(
        ["<think>", "</think>", "<think></think>", AddedToken("<mask>", lstrip=True, normalized=False)]
    )
    tokenizer.add_tokens([AddedToken("zed", single_word=True)])
    add_bos(tokenizer, "<|begin|>")
    data = json.loads(tokenizer.to_str())
    del data["model"]["merges"][-40:]  # leaves tokens that only ignore_merges can reach
    write(folder / "tokenizer.json", data)
    write(folder / "tokenizer_config.json", {"bos_token": "<|begin|>", "eos_token": "<|end|>"})


def sentencepiece(folder: Path) -> None:
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    train(tokenizer, limit_alphabet=70, special_tokens=["<unk>", "<s>", "</s>", *(f"<0x{b:02X}>" for b in range(256))])
    tokenizer.add_special_tokens([AddedToken(f"<|{role}|>", rstrip=True) for role in ("system", "user", "assistant")])
    add_bos(tokenizer, "<s>")
    data = json.loads(tokenizer.to_str())
    data["added_tokens"] = [token for token in data["added_tokens"] if not token["content"].startswith("<0x")]
    data["model"]["merges"] = [" ".join(pair) for pair in data["model"]["merges"]]
    write(folder / "tokenizer.json", data)
    config = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "add_bos_token": True, "chat_template": ROLE_TAGS}
    write(folder / "tokenizer_config.json", config)


def metaspace(folder: Path) -> None:
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    tokenizer.decoder = decoders.Metaspace(prepend_scheme="first")
    train(tokenizer, limit_alphabet=120, special_tokens=["<unk>"])
    tokenizer.add_special_tokens([AddedToken("</s>", normalized=True)])
    write(folder / "tokenizer.json", json.loads(tokenizer.to_str()))
    named = [{"name": "default", "template": PLAIN}, {"name": "tool_use", "template": "{{ tools }}\n" + PLAIN}]
    write(folder / "tokenizer_config.json", {"eos_token": "</s>", "chat_template": named})


def digits(folder: Path) -> None:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(True)])
    tokenizer.decoder = decoders.ByteLevel()
    train(tokenizer, special_tokens=["<end>", "<image>"])
    write(folder / "tokenizer.json", json.loads(tokenizer.to_str()))
    write(folder / "chat_template.json", {"chat_template": PARTS_ONLY})


def render_or_none(source: str) -> str | None:
    try:
        return str(compile_template(source).render())
    except (TemplateError, ArithmeticError, SyntaxError, TypeError, ValueError):
        return None


def main() -> None:
    for make in (byte_level, sentencepiece, metaspace, digits):
        folder = HERE / make.__name__
        make(folder)
        cases = [case for case in make_cases(Reference(folder), 1, 60, []) if len(str(case)) < 1200]
        write_lines(folder / "expected.json", cases)
    lines = (HERE / "template_cases.txt").read_text(encoding="utf-8").splitlines()
    sources = [line.replace("⏎", "\n") for line in lines if not line.startswith("# ")]
    write_lines(HERE / "template_cases.json", [(source, render_or_none(source)) for source in sources])


if __name__ == "__main__":
    main()
