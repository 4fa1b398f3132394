"""The pieces of which both networks are made."""

from typing import Any

import numpy as np

from rtarray.simd.cache import helper, kernel
from rtarray.simd.integer import WHOLE, ZERO, products
from rtarray.simd.math import exp
from rtarray.simd.vector import LANES, fill, larger, load, peak, store, total

NO_FLOOR = -np.inf


def laid_out(matrix: np.ndarray, bias: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, ...]:
    """For `dense`: the matrix (..., inputs, outputs) in whole `steps` of each output, cut into
    (..., panels, inputs, LANES) to be read in order, and the steps and bias, (..., 2, outputs).

    The outputs that fill up the last panel are far below any other.
    """
    spare = [(0, 0)] * (matrix.ndim - 1) + [(0, -matrix.shape[-1] % LANES)]
    whole = np.pad(np.rint(matrix / steps), spare)
    line = np.concatenate(
        [np.pad(steps, spare), np.pad(bias[..., None, :], spare, constant_values=-100)], axis=-2
    )
    return whole.reshape(*whole.shape[:-1], -1, LANES).swapaxes(-2, -3), line


@kernel
def dense(
    x: np.ndarray, panels: np.ndarray, line: np.ndarray, floor: float, out: np.ndarray
) -> None:
    """out = max(x W + bias, floor), with each row of x rounded to 8 bits on a scale of its own."""
    rows = len(x)
    whole: np.ndarray = np.empty(x.shape, WHOLE)
    units, sums = np.empty(rows, np.float32), np.empty((rows, LANES), np.float32)
    for row in range(rows):
        units[row] = _round(x[row], whole[row])
    for p in range(len(panels)):
        products(whole, panels[p], sums)
        step, bias = load(line, (0, p * LANES)), load(line, (1, p * LANES))
        for row in range(rows):
            value = load(sums, (row, 0)) * units[row] * step + bias
            store(out, (row, p * LANES), larger(value, floor))


@helper
def _round(x: Any, whole: Any) -> Any:
    """Returns the unit in which `whole` counts."""
    largest, even = fill(1e-20), len(x) - len(x) % LANES
    for c in range(0, even, LANES):
        largest = larger(abs(load(x, (c,))), largest)
    for c in range(even, len(x)):
        largest = larger(fill(abs(x[c])), largest)
    scale = np.float32(127) / peak(largest)
    for c in range(len(x)):
        whole[c] = np.int32(np.rint(x[c] * scale)) + ZERO
    return np.float32(1) / scale


@kernel
def product(x: np.ndarray, matrix: np.ndarray, first: int, out: np.ndarray) -> None:
    """out = x matrix, in float32, for the columns from `first` on: a multiple of LANES of them.

    These are too small for BLAS, whose threads would spin. Six rows fill AVX2's registers.
    """
    last = len(x) - 1
    for row in range(0, len(x), 6):
        rows = row, min(row + 1, last), min(row + 2, last)
        more = min(row + 3, last), min(row + 4, last), min(row + 5, last)
        for column in range(0, out.shape[1], LANES):
            a = b = c = d = e = f = fill(0.0)
            for i in range(np.uint64(x.shape[1])):
                w = load(matrix, (i, first + column))
                a, b, c = a + x[rows[0], i] * w, b + x[rows[1], i] * w, c + x[rows[2], i] * w
                d, e, f = d + x[more[0], i] * w, e + x[more[1], i] * w, f + x[more[2], i] * w
            for k in range(3):
                store(out, (rows[k], column), (a, b, c)[k])
                store(out, (more[k], column), (d, e, f)[k])


def times(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """By `product`, so the matrix is float32 with a multiple of LANES columns."""
    out = np.empty((len(x), matrix.shape[1]), np.float32)
    product(np.ascontiguousarray(x, np.float32), matrix, 0, out)
    return out


@kernel
def normalise(x: np.ndarray, out: np.ndarray) -> None:
    """Each row to zero mean and unit variance."""
    rows, size = x.shape
    for row in range(rows):
        summed = squared = fill(0.0)
        for c in range(0, size, LANES):
            summed += load(x, (row, c))
            squared += load(x, (row, c)) * load(x, (row, c))
        mean = total(summed) / size
        scale = 1 / np.sqrt(max(total(squared) / size - mean * mean, 0) + 1e-5)
        for c in range(0, size, LANES):
            store(out, (row, c), (load(x, (row, c)) - mean) * scale)


@kernel
def log_posteriors(logits: np.ndarray, out: np.ndarray) -> None:
    """Of each row. The last of `out` stands for all the remaining classes. `logits` is used up."""
    classes, emissions = logits.shape[1], out.shape[1]
    for row in range(len(logits)):
        best, summed, rest = fill(-np.inf), fill(0.0), np.float32(0)
        for c in range(0, classes, LANES):
            best = larger(load(logits, (row, c)), best)
        for c in range(emissions):
            out[row, c] = max(logits[row, c] - peak(best), -80)
        for c in range(0, classes, LANES):
            store(logits, (row, c), exp(load(logits, (row, c)) - peak(best)))
            summed += load(logits, (row, c))
        for c in range(emissions - 1, classes):
            rest += logits[row, c]
        out[row, -1], scale = np.log(rest + 1e-35), np.log(total(summed))
        for c in range(emissions):
            out[row, c] -= scale
