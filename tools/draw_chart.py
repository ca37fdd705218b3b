#!/usr/bin/env python3
"""Draws the README's chart from the benchmarks' tables in docs/measurements."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

DOCS = Path(__file__).resolve().parents[1] / "docs"
COLOURS = {"hexlm": "#2463b4", "llama.cpp": "#b8b8b8"}
TEXTS = ("WikiText-2", "Chat", "Code")

Table = list[dict[str, str]]
Bars = dict[str, tuple[str, str]]  # under each label, hexlm's figure and the peer's, as the table writes them


def table_after(page: str, words: str) -> Table:
    text = (DOCS / "measurements" / page).read_text()
    lines = re.findall(r"(?:^\|.*\n)+", text[text.index(words) :], re.MULTILINE)[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def speeds(phase: str) -> Bars:
    bars, shape = {}, ""
    for row in table_after("speed.md", "## Beside llama.cpp"):
        shape = row["Shape"] or shape
        if row["Phase"].startswith(f"{phase} of"):
            bars[shape] = (row["hexlm"], row["llama.cpp"].split()[0])
    return bars


def divergences(model: str) -> Bars:
    ours, theirs = table_after("accuracy.md", model)
    return {f"{model}\n{text}": (ours[text], theirs[text]) for text in TEXTS}


def panels() -> dict[str, Bars]:
    return {
        "Prefill on a CPU, tokens a second": speeds("Prefill"),
        "Decode on a CPU, tokens a second": speeds("Decode"),
        "KL divergence, less is better": divergences("SmolLM2-1.7B") | divergences("SmolLM3-3B"),
    }


def draw(axes: Axes, title: str, bars: Bars) -> None:
    for side, (name, colour) in enumerate(COLOURS.items()):
        figures = [pair[side] for pair in bars.values()]
        places = [place + 0.4 * side - 0.2 for place in range(len(bars))]
        drawn = axes.barh(places, list(map(float, figures)), 0.38, color=colour, label=name)
        axes.bar_label(drawn, figures, padding=3)
    axes.set_yticks(range(len(bars)), list(bars))
    axes.set(title=title, xticks=[], xmargin=0.2, frame_on=False)
    axes.tick_params(length=0)
    axes.invert_yaxis()


def main() -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hexlm", "font.size": 9, "axes.titlesize": 10})
    figure, all_axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
    for axes, (title, bars) in zip(all_axes, panels().items(), strict=True):
        draw(axes, title, bars)
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(DOCS / "chart.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
