"""Emission scores from a small streaming network: log posteriors of the parts of the digits."""

from collections.abc import Mapping

import numpy as np

from rtarray.elementary import exp
from rtarray.lanes import LANES, aligned, fill, kernel, larger, load, peak, store, total

STRIDE = 2  # frames in a step
PANEL = 4 * LANES  # outputs that stay in registers together
MOST_TALKERS = 16
_LAYERS = ("first", "widen", "narrow", "last")


class Network:
    """The weights, shared by every talker. Classes from `emissions - 1` on are all other speech."""

    def __init__(self, arrays: Mapping[str, np.ndarray], width: int, emissions: int) -> None:
        blocks, taps, channels = arrays["taps"].shape
        hidden, classes = arrays["widen"].shape[2], len(arrays["last_bias"])
        shapes = [
            (STRIDE * width, channels), (channels,),
            (blocks, channels, hidden), (blocks, hidden),
            (blocks, hidden, channels), (blocks, channels),
            (channels, classes), (classes,),
        ]  # fmt: skip
        self.ahead = arrays["ahead"].astype(int)
        if (
            [arrays[name + part].shape for name in _LAYERS for part in ("", "_bias")] != shapes
            or self.ahead.shape != (blocks,)
            or not ((self.ahead >= 0) & (self.ahead < taps)).all()
            or channels % PANEL
            or hidden % PANEL
            or classes < emissions
        ):
            raise ValueError("the network's arrays do not fit together")
        spare = -classes % PANEL
        padded = dict(arrays) | {
            "last": np.pad(arrays["last"], ((0, 0), (0, spare))),
            "last_bias": np.pad(arrays["last_bias"], (0, spare), constant_values=-100),
        }
        self.taps = _aligned_copy(arrays["taps"], np.float32)
        self.layers = [
            part for name in _LAYERS for part in _laid_out(padded[name], padded[f"{name}_bias"])
        ]
        self.emissions = emissions

    def scorer(self) -> "NetworkScorer":
        return NetworkScorer(self)


class NetworkScorer:
    """For each of a stream's talkers, the recent inputs of each block and the steps so far.

    Fetching the weights takes longer than using them, so talkers go through together.
    """

    stride = STRIDE

    def __init__(self, network: Network) -> None:
        self._network = network
        self._recent = aligned((MOST_TALKERS, *network.taps.shape))
        self._steps = np.zeros(MOST_TALKERS, int)
        self._slot_of: dict[int, int] = {}

    def push(self, features: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        """Each (frames, width), a multiple of four frames, to the scores of the steps now known."""
        if features.keys() != self._slot_of.keys():
            self._seat(list(features))
        net, scores = self._network, dict[int, np.ndarray]()
        for frames in {len(values) for values in features.values()}:
            talkers = [talker for talker, values in features.items() if len(values) == frames]
            inputs = np.array([features[talker] for talker in talkers], np.float32)
            slots = np.array([self._slot_of[talker] for talker in talkers])
            out, unknown = _run(
                inputs.reshape(len(talkers), frames // STRIDE, -1), slots, self._steps,
                self._recent, net.ahead, net.emissions, net.taps, *net.layers,
            )  # fmt: skip
            scores |= {talker: out[k, unknown[k] :] for k, talker in enumerate(talkers)}
        return scores

    def _seat(self, talkers: list[int]) -> None:
        self._slot_of = {t: slot for t, slot in self._slot_of.items() if t in talkers}
        for talker in set(talkers) - self._slot_of.keys():
            slot = self._slot_of[talker] = min(set(range(MOST_TALKERS)) - {*self._slot_of.values()})
            self._recent[slot] = self._steps[slot] = 0


def _aligned_copy(array: np.ndarray, dtype: type) -> np.ndarray:
    out = aligned(array.shape, dtype)
    out[:] = array
    return out


def _laid_out(matrix: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix as int16, cut into (..., panels, inputs, PANEL) to be read in order, and each
    output's scale and bias, (..., 2, outputs).
    """
    matrix = matrix.astype(np.float32)
    scale = np.abs(matrix).max(axis=-2, keepdims=True) / 32767 + 1e-20
    panels = np.rint(matrix / scale).reshape(*matrix.shape[:-1], -1, PANEL).swapaxes(-2, -3)
    line = np.concatenate([scale, bias[..., None, :]], axis=-2)
    return _aligned_copy(panels, np.int16), _aligned_copy(line, np.float32)


@kernel
def _dense(
    x: np.ndarray, panels: np.ndarray, line: np.ndarray, floor: float, out: np.ndarray
) -> None:
    """out = max(x W + bias, floor), two rows at a time."""
    for p in range(len(panels)):
        for row in range(0, len(x), 2):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = fill(0.0)
            for i in range(x.shape[1]):
                a, b = x[row, i], x[row + 1, i]
                w0, w1 = load(panels, (p, i, 0)), load(panels, (p, i, LANES))
                w2, w3 = load(panels, (p, i, 2 * LANES)), load(panels, (p, i, 3 * LANES))
                a0, a1, a2, a3 = a0 + a * w0, a1 + a * w1, a2 + a * w2, a3 + a * w3
                b0, b1, b2, b3 = b0 + b * w0, b1 + b * w1, b2 + b * w2, b3 + b * w3
            for k, (first, second) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                o = p * PANEL + k * LANES
                scale, bias = load(line, (0, o)), load(line, (1, o))
                store(out, (row, o), larger(first * scale + bias, floor))
                store(out, (row + 1, o), larger(second * scale + bias, floor))


@kernel
def _normalise(x: np.ndarray) -> None:
    """Each row to zero mean and unit variance."""
    rows, size = x.shape
    for row in range(rows):
        first = load(x, (row, 0))
        summed, squared = first, first * first
        for c in range(LANES, size, LANES):
            summed += load(x, (row, c))
            squared += load(x, (row, c)) * load(x, (row, c))
        mean = total(summed) / size
        scale = 1 / np.sqrt(max(total(squared) / size - mean * mean, 0) + 1e-5)
        for c in range(0, size, LANES):
            store(x, (row, c), (load(x, (row, c)) - mean) * scale)


@kernel
def _filter(
    x: np.ndarray, taps: np.ndarray, ahead: int, recent: np.ndarray, step: int, out: np.ndarray
) -> None:
    """Filter step `step` along time into `out`, and leave in `x` the step that `out` is about."""
    size = len(taps)
    if step < 0:
        return
    for c in range(0, len(x), LANES):
        store(recent, (step % size, c), load(x, (c,)))
        filtered = load(taps, (size - 1, c)) * load(x, (c,))
        for tap in range(size - 1):
            filtered += load(taps, (tap, c)) * load(recent, ((step + 1 + tap) % size, c))
        store(out, (c,), filtered)
        store(x, (c,), load(recent, ((step + size - ahead) % size, c)))


@kernel
def _log_posteriors(logits: np.ndarray, out: np.ndarray) -> None:
    """The last of `out` stands for all the remaining classes."""
    best, summed, rest = fill(-np.inf), fill(0.0), np.float32(0)
    for c in range(0, len(logits), LANES):
        best = larger(load(logits, (c,)), best)
    for c in range(len(out)):
        out[c] = max(logits[c] - peak(best), -80)
    for c in range(0, len(logits), LANES):
        store(logits, (c,), exp(load(logits, (c,)) - peak(best)))
        summed += load(logits, (c,))
    for c in range(len(out) - 1, len(logits)):
        rest += logits[c]
    out[-1], scale = np.log(rest), np.log(total(summed))
    for c in range(len(out)):
        out[c] -= scale


@kernel
def _run(
    inputs: np.ndarray,
    slots: np.ndarray,
    steps: np.ndarray,
    recent: np.ndarray,
    ahead: np.ndarray,
    emissions: int,
    taps: np.ndarray,
    first: np.ndarray,
    first_line: np.ndarray,
    widen: np.ndarray,
    widen_line: np.ndarray,
    narrow: np.ndarray,
    narrow_line: np.ndarray,
    last: np.ndarray,
    last_line: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Scores (talkers, steps, emissions), and how many of each talker's lie before its start."""
    talkers, count, width = inputs.shape
    rows, channels, lag = talkers * count, taps.shape[2], 0
    x, change = np.empty((rows, channels), np.float32), np.zeros((rows, channels), np.float32)
    hidden = np.empty((rows, widen_line.shape[2]), np.float32)
    logits = np.empty((rows, last_line.shape[1]), np.float32)
    _dense(inputs.reshape(rows, width), first, first_line, -np.inf, x)
    for block in range(len(taps)):
        for row in range(rows):
            slot = slots[row // count]
            step = steps[slot] + row % count - lag
            _filter(x[row], taps[block], ahead[block], recent[slot, block], step, change[row])
        lag += ahead[block]
        _normalise(change)
        _dense(change, widen[block], widen_line[block], 0.0, hidden)
        _dense(hidden, narrow[block], narrow_line[block], -np.inf, change)
        for row in range(rows):
            for c in range(0, channels, LANES):
                store(x, (row, c), load(x, (row, c)) + load(change, (row, c)))
    _normalise(x)
    _dense(x, last, last_line, -np.inf, logits)
    scores, unknown = np.empty((talkers, count, emissions), np.float32), np.empty_like(slots)
    for k in range(talkers):
        unknown[k] = max(0, lag - steps[slots[k]])
        steps[slots[k]] += count
        for t in range(count):
            _log_posteriors(logits[k * count + t], scores[k, t])
    return scores, unknown
