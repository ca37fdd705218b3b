#!/usr/bin/env python3
"""Measures how far the delta rule drifts when its memory is rounded behind each token, in each format that the HTP has.

Only the memory is rounded, and an integer format gets the head's own range. A real graph would lose more.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

ROWS, SIZE = 4096, 128
JUDGED_ROWS = 256  # the last ones
HEADROOM = 1.5  # as the NPU's encodings have it


@dataclasses.dataclass
class Head:
    decay: float
    rate: float
    repeats_keys: bool = False
    loudest: float = 1  # one channel of the values, as a multiple of the others


HEADS = {
    "decay 0.9": Head(0.9, 0.5),
    "decay 0.9999": Head(0.9999, 0.5),
    "decay 0.9999, rate 0.01": Head(0.9999, 0.01),
    "decay 0.9999, repeated keys": Head(0.9999, 0.5, repeats_keys=True),
    "decay 0.9999, repeated keys, a channel of 100": Head(0.9999, 0.5, repeats_keys=True, loudest=100),
}


def unit(rows: Array) -> Array:
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(min=1e-30))


def run(head: Head, rounded: Callable[[Array], Array]) -> tuple[Array, float]:
    """The directions of the last results, without the loud channel; and the memory's peak."""
    random = np.random.default_rng(0)
    queries, keys, values = random.standard_normal((3, ROWS, SIZE))
    if head.repeats_keys:
        keys[SIZE:] = keys[SIZE + random.integers(0, 4, ROWS - SIZE)]
    values[:, 0] *= head.loudest
    memory, peak, results = np.zeros((SIZE, SIZE)), 0.0, []
    for query, key, value in zip(unit(queries), unit(keys), values, strict=True):
        memory = memory * head.decay
        memory = rounded(memory + np.outer(key, head.rate * (value - key @ memory)))
        peak = max(peak, np.abs(memory).max())
        results.append(query @ memory)
    return unit(np.array(results)[-JUDGED_ROWS:, 1:]), peak


def in_steps(bits: int, peak: float) -> Callable[[Array], Array]:
    step = HEADROOM * peak / 2 ** (bits - 1)
    return lambda memory: np.round(memory / step) * step


def in_floats(kind: type[np.floating]) -> Callable[[Array], Array]:
    return lambda memory: memory.astype(kind).astype(np.float64)


def main() -> None:
    print("| Head | 8-bit | 16-bit | fp16 | The host's fp32 |\n|---|---|---|---|---|")
    for name, head in HEADS.items():
        exact, peak = run(head, lambda memory: memory)
        formats = (in_steps(8, peak), in_steps(16, peak), in_floats(np.float16), in_floats(np.float32))
        errors = (np.linalg.norm(run(head, rounded)[0] - exact, axis=1).mean() for rounded in formats)
        print(f"| {name} | {' | '.join(f'{error:.2%}' for error in errors)} |")


if __name__ == "__main__":
    main()
