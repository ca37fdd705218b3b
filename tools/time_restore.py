#!/usr/bin/env python3
"""Prints how much faster a saved conversation is restored than read, for docs/measurements/speed.md."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import hexlm

SENTENCE = "The keeper climbs the stairs, trims the wick and writes up the log. "


def first_token_seconds(model: hexlm.Model, system: str, saved: Path | None) -> float:
    """Both ways end with a first token, so that work which a load only puts off counts too."""
    start = time.monotonic()
    chat = hexlm.Chat(model, None if saved else system)
    if saved:
        chat.load(saved)
    chat.send("Hi", max_tokens=1)
    return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package")
    parser.add_argument("--tokens", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    model = hexlm.load(args.package, backend="cpu")
    system = SENTENCE
    while (chat := hexlm.Chat(model, system)).count_tokens() < args.tokens:
        system += SENTENCE
    with tempfile.TemporaryDirectory() as folder:
        chat.save(saved := Path(folder) / "chat")
        ratios = [
            first_token_seconds(model, system, None) / first_token_seconds(model, system, saved)
            for _ in range(args.rounds)
        ]
        print(
            f"{chat.count_tokens()} tokens in {saved.stat().st_size / 1e6:.0f} MB: the first token comes "
            f"{statistics.median(ratios):.0f} ({min(ratios):.0f} to {max(ratios):.0f}) times as soon"
        )


if __name__ == "__main__":
    main()
