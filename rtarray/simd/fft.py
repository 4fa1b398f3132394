"""The Fourier transform of 1024 real samples, as pieces for kernels.

A call to NumPy's costs more than the transform, and cannot be made from a kernel. The samples are
taken in pairs, as 512 complex ones: 32 vectors, in a `workspace`.
"""

from typing import Any

import numpy as np

from rtarray.simd.cache import helper
from rtarray.simd.vector import LANES, SPLIT, aligned, conj, load, picker, store

SIZE = 1024
VECTORS = SIZE // 2 // LANES
_HALF, _STAGES, _WITHIN_LANES = VECTORS // 2, 9, 4

_LANE = np.arange(LANES)
_zipped_low, _zipped_high = (picker(_LANE // 2 + _LANE % 2 * LANES + at) for at in (0, LANES // 2))
_bit_reversed = picker([int(f"{lane:04b}"[::-1], 2) for lane in _LANE])
_mirrored = picker(LANES - _LANE)


def workspace() -> np.ndarray:
    """SPLIT (3 + stages, VECTORS + 1): the input and output, a spare row, and the twiddles."""
    bins = np.arange((VECTORS + 1) * LANES)
    turns = [bins / SIZE + 0.25, *((bins >> s << s) / (SIZE // 2) for s in range(_STAGES))]
    twiddles = np.exp(-2j * np.pi * np.reshape(turns, (len(turns), -1, LANES)))
    work = aligned((2 + len(turns), VECTORS + 1), SPLIT)
    work["real"][2:], work["imag"][2:] = twiddles.real, twiddles.imag
    return work


@helper
def transform(work: Any) -> None:
    """The complex transform of row 0, in place. Stockham's, which needs no sorting.

    The stages that pair lanes all zip two vectors, which leaves the lanes in bit-reversed order.
    """
    for stage in range(_STAGES):
        source, target = stage % 2, 1 - stage % 2
        for v in range(_HALF):
            a, b = load(work, (source, v)), load(work, (source, v + _HALF))
            plus, minus = a + b, (a - b) * load(work, (3 + stage, v))
            if stage < _WITHIN_LANES:
                store(work, (target, 2 * v), _zipped_low(plus, minus))
                store(work, (target, 2 * v + 1), _zipped_high(plus, minus))
            else:
                run = 1 << (stage - _WITHIN_LANES)
                store(work, (target, v + (v & -run)), plus)
                store(work, (target, v + (v & -run) + run), minus)
    for v in range(VECTORS):
        value = load(work, (1, v))
        store(work, (0, v), _bit_reversed(value, value))
    store(work, (0, VECTORS), load(work, (0, 0)))


@helper
def untangled(work: Any, row: int, v: int) -> Any:
    """Twice vector `v` of the real samples' spectrum, from the transform of their pairs.

    It also undoes itself: from the conjugate spectrum it gives that transform's conjugate, twice.
    """
    value = load(work, (row, v))
    image = conj(_mirrored(load(work, (row, VECTORS - 1 - v)), load(work, (row, VECTORS - v))))
    return value + image + (value - image) * load(work, (2, v))
