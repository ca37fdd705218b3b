#!/usr/bin/env python3
"""Prints the speed of decoding under a schema against that without. Strings of bounded length cost the most."""

import argparse
from typing import Any

import hexlm
from time_options import QUESTION, ratio

SCHEMA = {"items": {"type": "string", "minLength": 20, "maxLength": 100}, "minItems": 100}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    chat = hexlm.Chat(hexlm.load(args.checkpoint, weights="w4"))

    def speed(**options: Any) -> float:
        chat.reset()
        reply = chat.send(QUESTION, max_tokens=100, seed=1, thinking=False, speculate=False, **options)
        return len(reply.ids) / reply.decode_seconds

    speed(schema=SCHEMA)  # builds the vocabulary's trie
    print(ratio(lambda: speed(schema=SCHEMA), lambda: speed(ignore_eos=True), args.rounds))


if __name__ == "__main__":
    main()
