"""The pieces of which both networks are made."""

from typing import Any

import numpy as np

from rtarray.simd.cache import helper, kernel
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
    """out = max(x W + bias, floor), for an even number of rows.

    Six rows of sums are as many as AVX2's registers hold.
    """
    for p in range(len(panels)):
        for row in range(0, len(x), 6):
            if len(x) - row == 2:
                _rows(x, row, 2, panels, p, line, floor, out)
            elif len(x) - row == 4:
                _rows(x, row, 4, panels, p, line, floor, out)
            else:
                _rows(x, row, 6, panels, p, line, floor, out)


@helper
def _rows(
    x: Any, row: int, count: int, panels: Any, p: int, line: Any, floor: float, out: Any
) -> None:
    a = b = c = d = e = f = fill(0.0)
    for i in range(np.uint64(x.shape[1])):
        weights = load(panels, (p, i, 0))
        a, b = a + x[row, i] * weights, b + x[row + 1, i] * weights
        if count > 2:
            c, d = c + x[row + 2, i] * weights, d + x[row + 3, i] * weights
        if count > 4:
            e, f = e + x[row + 4, i] * weights, f + x[row + 5, i] * weights
    step, bias, sums = load(line, (0, p * LANES)), load(line, (1, p * LANES)), (a, b, c, d, e, f)
    for k in range(count):
        store(out, (row + k, p * LANES), larger(sums[k] * step + bias, floor))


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
