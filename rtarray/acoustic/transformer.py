"""The layers of Whisper, on matrices of int8."""

from collections.abc import Mapping

import numpy as np

from rtarray.acoustic.layers import NO_FLOOR, dense
from rtarray.simd.cache import kernel
from rtarray.simd.math import exp
from rtarray.simd.vector import LANES, load, smaller, store

HEAD = 64  # channels

type Layer = tuple[np.ndarray, np.ndarray]  # as `layers.laid_out` gives them, in int8 and float32


def stored_layer(arrays: Mapping[str, np.ndarray], name: str, *shape: int) -> Layer:
    """`shape` ends with the inputs and the outputs. Kernels check no bounds, so this does."""
    *blocks, inputs, outputs = shape
    panels, line = arrays[name], arrays[f"{name}_line"]
    if (panels.shape, line.shape) != (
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
    """Of an even number of rows."""
    out = np.empty((len(x), layer[1].shape[1]), np.float32)
    dense(x, *layer, NO_FLOOR, out)
    return out


def with_neighbours(x: np.ndarray, stride: int) -> np.ndarray:
    """Every `stride`th row, between the one before and the one after."""
    rows = np.arange(0, len(x), stride)[:, None] + np.arange(-1, 2)
    return x.take(rows, axis=0, mode="clip").reshape(len(rows), -1)


def heads(x: np.ndarray, parts: int) -> np.ndarray:
    """Rows that hold queries, keys or values side by side, as (parts, heads, rows, HEAD)."""
    return x.reshape(len(x), parts, -1, HEAD).transpose(1, 2, 0, 3)


def attended(
    queries: np.ndarray, keys: np.ndarray, values: np.ndarray, bias: np.ndarray | None = None
) -> np.ndarray:
    """The queries are already scaled. `bias` is added to the fits, (queries, keys)."""
    fits = queries @ keys.mT
    if bias is not None:
        fits += bias
    fits -= fits.max(axis=2, keepdims=True)
    weights = np.exp(np.maximum(fits, -30, out=fits), out=fits)
    mixed = weights @ values / weights.sum(axis=2, keepdims=True)
    return np.ascontiguousarray(mixed.swapaxes(0, 1)).reshape(mixed.shape[1], -1)


@kernel
def gelu(x: np.ndarray) -> np.ndarray:
    """In place, in the tanh form, written as a logistic. The limit keeps subnormal numbers out."""
    for row in range(len(x)):
        for c in range(0, x.shape[1], LANES):
            value = load(x, (row, c))
            odds = exp(smaller(value * (-1.5957691 - 0.0713548 * value * value), 30))
            store(x, (row, c), value / (1 + odds))
    return x
