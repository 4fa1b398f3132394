"""The writer's side of a ring, compiled, so that a sound card's thread never runs Python.

It shares with the reader an array of int64: the fields below, and then a note of each block.
"""

import time
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.np.numpy_support import carray

from rtarray.simd.cache import c_function, kernel
from rtarray.simd.vector import intrinsic

# Frames written, read, awaited and dropped since the last note; notes made and taken.
WRITTEN, READ, AWAITED, DROPPED, NOTED, TAKEN = range(6)
IS_DRAINING, HAS_OVERFLOWED, BELL, ADDRESS, FRAMES, CHANNELS = range(6, 12)
ONE, CLOCK_S, CLOCK_NS, WRITTEN_NS, FIRST_NOTE = range(12, 17)  # ONE is what rings the bell
# A note: the block's end, the frames dropped before it, whether the card overflowed, and a time.
NOTE, NOTES = 4, 256
SIZE = FIRST_NOTE + NOTE * NOTES
NEVER = 1 << 62
PA_INPUT_OVERFLOW = 2

_write: Any = types.ExternalFunction("write", types.intp(types.intc, types.uintp, types.uintp))
_clock: Any = types.ExternalFunction("clock_gettime", types.intc(types.intc, types.uintp))
_BOOTTIME = time.CLOCK_BOOTTIME


@intrinsic
def _fence(typing: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        builder.fence("seq_cst")
        return context.get_dummy_value()

    return types.none(), emit


@intrinsic
def _floats_at(typing: Any, address: Any) -> Any:
    kind = types.CPointer(types.float32)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(kind))

    return kind(address), emit


@kernel
def notes_made(state: np.ndarray) -> int:
    """What those notes tell of is in memory by then, even on ARM."""
    count = state[NOTED]
    _fence()
    return count


@kernel
def store(state: np.ndarray, samples: np.ndarray, at_ns: int) -> None:
    """`samples` is flat. `at_ns` is negative for now."""
    size, channels, address = state[FRAMES], state[CHANNELS], np.uintp(state.ctypes.data)
    frames, room = len(samples) // channels, size - (state[WRITTEN] - state[READ])
    _clock(_BOOTTIME, address + np.uintp(8 * CLOCK_S))
    state[WRITTEN_NS] = state[CLOCK_S] * 1_000_000_000 + state[CLOCK_NS]
    # Once full, wait until half is free: a slow reader then gets few gaps, not one per block.
    is_full = frames > room or state[NOTED] - state[TAKEN] == NOTES
    state[IS_DRAINING] = is_full or (state[IS_DRAINING] and 2 * room < size)
    if state[IS_DRAINING] or not frames:
        state[DROPPED] += frames
        return
    buffer = carray(_floats_at(state[ADDRESS]), size * channels)
    tail = buffer[state[WRITTEN] % size * channels :]
    for n in range(min(len(samples), len(tail))):
        tail[n] = samples[n]
    for n in range(len(tail), len(samples)):
        buffer[n - len(tail)] = samples[n]
    note = state[FIRST_NOTE + state[NOTED] % NOTES * NOTE :]
    note[0], note[1], note[2] = state[WRITTEN] + frames, state[DROPPED], state[HAS_OVERFLOWED]
    note[3] = state[WRITTEN_NS] if at_ns < 0 else at_ns
    state[DROPPED] = state[HAS_OVERFLOWED] = 0
    _fence()
    state[NOTED] += 1
    _fence()
    state[WRITTEN] += frames
    _fence()
    if state[WRITTEN] >= state[AWAITED]:
        _write(state[BELL], address + np.uintp(8 * ONE), 8)


def _callback(samples: Any, _out: Any, frames: int, _times: Any, flags: int, shared: Any) -> int:
    state = carray(shared, SIZE, np.int64)
    state[HAS_OVERFLOWED] |= flags & PA_INPUT_OVERFLOW != 0
    store(state, carray(samples, np.intp(frames) * state[CHANNELS], np.float32), -1)
    return 0


@cache
def card_callback() -> Any:
    """A PaStreamCallback, whose user data is the shared array."""
    pointer, count = types.voidptr, types.ulong
    return c_function(_callback, types.intc, pointer, pointer, count, pointer, count, pointer)
