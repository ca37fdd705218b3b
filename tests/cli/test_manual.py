"""The manual's links, and the commands of the README and the guides on a tiny model."""

import json
import re
import runpy
import shlex
import shutil

import pytest
from harness import MODELS, ROOT, hexlm, needs_compiler, output_of
from serving import asking, serving

PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
TINY = str(MODELS / "llama")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for target, anchor in links_of(page):
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), f"{target}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert {target for target, _ in links_of(ROOT / "README.md")} >= set(PAGES) - {ROOT / "README.md"}


def test_the_code_names_only_pages_that_exist():
    sources = [
        file for folder in ("include", "src", "tools", "python", "bindings") for file in (ROOT / folder).rglob("*.*")
    ]
    named = {
        name
        for file in sources
        if file.suffix != ".pyc" and file.is_file()
        for name in re.findall(rb"docs/[\w/-]+\.md", file.read_bytes())
    }
    assert named and all((ROOT / name.decode()).exists() for name in named)


def test_the_chart_shows_the_tables_figures():
    panels = runpy.run_path(ROOT / "tools/draw_chart.py")["panels"]()
    figures = [figure for bars in panels.values() for pair in bars.values() for figure in pair]
    assert sorted(re.findall(r">([\d.]+)</text>", (ROOT / "docs/chart.svg").read_text())) == sorted(figures)


def run_tiny(words, shown):
    """A random model has no task to lose, but any rounding changes its answers."""
    command, *words = (TINY if word.startswith("HuggingFaceTB/") else word for word in words)
    if command in ("quantize", "compile"):
        words.append("--allow-incoherent")
    if command in ("compile", "eval") and "--max-changed" in words and "error:" not in shown:
        words[words.index("--max-changed") + 1] = "1"
    if command == "run" and "-n" not in words:
        words += ["-n", "4"]
    if command == "serve":
        with serving(*words) as server:
            assert server.ask(asking("Hello"))[0] == 200
    elif command == "deploy" and "--to" not in words:  # it needs a phone, but must be understood
        hexlm(command, *words, status=1, env={"ADB": "false"})
    else:
        hexlm(command, *words, status=3 if "error:" in shown else 0)


@needs_compiler
@pytest.mark.parametrize("page", [ROOT / "README.md", *(ROOT / "docs/guides").glob("*.md")], ids=lambda page: page.stem)
def test_the_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for task in ("calendar", "timer"):
        adapter = shutil.copytree(MODELS / "llama-lora", tmp_path / "examples" / task)
        config = json.loads((adapter / "adapter_config.json").read_text()) | {"base_model_name_or_path": TINY}
        (adapter / "adapter_config.json").write_text(json.dumps(config))
        shutil.copy(ROOT / "examples" / task / "check.jsonl", adapter)
    ran = 0
    for _, text in BLOCK.findall(page.read_text()):
        for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text.replace("\\\n", ""), re.MULTILINE):
            program, *words = shlex.split(line, comments=True)
            ran += 1
            if program.endswith("hexlm"):
                run_tiny(words, shown)
            elif program == "make":
                output_of("make", "--dry-run", *words, cwd=ROOT)
            elif program != "adb":  # tests/device has those
                output_of("bash", "-c", line)
    assert ran > 0 or page.stem == "from-mllm"  # test_mllm.py has that page's
