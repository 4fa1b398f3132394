"""The layers of Whisper, on matrices of int8."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rtarray.acoustic.layers import NO_FLOOR, dense, normalise, product
from rtarray.simd.cache import helper, kernel
from rtarray.simd.integer import GROUP
from rtarray.simd.math import exp
from rtarray.simd.vector import LANES, fill, larger, load, peak, smaller, store, total

HEAD = 64  # channels
AT_ONCE = 12  # queries
_NONE = np.zeros((0, 0), bool)

type Layer = tuple[np.ndarray, np.ndarray]  # as `layers.laid_out` gives them, in int8 and float32


def stored_layer(arrays: Mapping[str, np.ndarray], name: str, *shape: int) -> Layer:
    """`shape` ends with the inputs and the outputs. Kernels check no bounds, so this does."""
    *blocks, inputs, outputs = shape
    panels, line = arrays[name], arrays[f"{name}_line"]
    if inputs % GROUP or (panels.shape, line.shape) != (
        (*blocks, outputs / LANES, inputs, LANES),
        (*blocks, 2, outputs),
    ):
        raise ValueError(f"the arrays of {name} do not fit together")
    return np.ascontiguousarray(panels, np.int8), np.ascontiguousarray(line, np.float32)


def positions(steps: int, channels: int) -> np.ndarray:
    """Whisper's sinusoids."""
    turns = np.outer(np.arange(steps), np.geomspace(1, 1e-4, channels // 2))
    return np.hstack([np.sin(turns), np.cos(turns)], dtype=np.float32)


def through(layer: Layer, x: np.ndarray) -> np.ndarray:
    out = np.empty((len(x), layer[1].shape[1]), np.float32)
    dense(x, *layer, NO_FLOOR, out)
    return out


def with_neighbours(x: np.ndarray, stride: int) -> np.ndarray:
    """Every `stride`th row, between the one before and the one after."""
    rows = np.arange(0, len(x), stride)[:, None] + np.arange(-1, 2)
    return x.take(rows, axis=0, mode="clip").reshape(len(rows), -1)


class Memory(NamedTuple):
    """What is attended to."""

    keys: np.ndarray  # (channels, steps, and zeros up to a multiple of LANES)
    rows: np.ndarray  # (steps, any), which end with the values


def memory_of(rows: np.ndarray, channels: int) -> Memory:
    """Of rows that end with keys and values."""
    return Memory(_keys(rows, channels), rows)


@kernel
def _keys(rows: np.ndarray, channels: int) -> np.ndarray:
    steps, first = len(rows), rows.shape[1] - 2 * channels
    keys = np.zeros((channels, steps + -steps % LANES), np.float32)
    for start in range(0, steps, LANES):
        span = rows[start : start + LANES]
        for c in range(np.uint64(channels)):
            for step in range(np.uint64(len(span))):
                keys[c, np.uint64(start) + step] = span[step, np.uint64(first) + c]
    return keys


def attended(queries: np.ndarray, memory: Memory, hidden: np.ndarray = _NONE) -> np.ndarray:
    """The rows begin with the queries, already scaled. `hidden` is (queries, steps)."""
    return np.asarray(_attended(queries, *memory, hidden))


def self_attended(rows: np.ndarray) -> np.ndarray:
    """Of queries, keys and values side by side."""
    return attended(rows, memory_of(rows, rows.shape[1] // 3))


@kernel
def _attended(
    queries: np.ndarray, keys: np.ndarray, values: np.ndarray, hidden: np.ndarray
) -> np.ndarray:
    (channels, width), steps = keys.shape, len(values)
    out = np.empty((len(queries), channels), np.float32)
    fits, mixed = np.empty((AT_ONCE, width), np.float32), np.empty((AT_ONCE, HEAD), np.float32)
    for head in range(0, channels, HEAD):
        for first in range(0, len(queries), AT_ONCE):
            asked = queries[first : first + AT_ONCE, head : head + HEAD]
            product(asked, keys[head:], 0, fits)
            for row in range(len(asked)):
                for step in range(steps, width):
                    fits[row, step] = -np.inf
                for step in range(hidden.shape[1]):
                    fits[row, step] = -np.inf if hidden[first + row, step] else fits[row, step]
                _softmax(fits[row])
            product(fits[: len(asked), :steps], values, values.shape[1] - channels + head, mixed)
            for row in range(len(asked)):
                for c in range(0, HEAD, LANES):
                    store(out, (first + row, head + c), load(mixed, (row, c)))
    return out


@helper
def _softmax(x: Any) -> None:
    """In place. The limit keeps subnormal numbers out of what follows."""
    best, summed = fill(-np.inf), fill(0.0)
    for c in range(0, len(x), LANES):
        best = larger(load(x, (c,)), best)
    top = peak(best)
    for c in range(0, len(x), LANES):
        weights = exp(load(x, (c,)) - top) * (load(x, (c,)) > top - 30)
        store(x, (c,), weights)
        summed += weights
    scale = 1 / total(summed)
    for c in range(0, len(x), LANES):
        store(x, (c,), load(x, (c,)) * scale)


@kernel
def layer_norm(x: np.ndarray, norm: np.ndarray) -> np.ndarray:
    """`norm` is the gain and the shift."""
    out = np.empty_like(x)
    normalise(x, out)
    for row in range(len(x)):
        for c in range(0, x.shape[1], LANES):
            store(out, (row, c), load(out, (row, c)) * load(norm, (0, c)) + load(norm, (1, c)))
    return out


@kernel
def gelu(x: np.ndarray) -> np.ndarray:
    """In place, in the tanh form, written as a logistic. The limit keeps subnormal numbers out."""
    for row in range(len(x)):
        for c in range(0, x.shape[1], LANES):
            value = load(x, (row, c))
            odds = exp(smaller(value * (-1.5957691 - 0.0713548 * value * value), 30))
            store(x, (row, c), value / (1 + odds))
    return x
