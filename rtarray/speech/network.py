"""Emission scores from a small streaming network: log posteriors of the parts of the digits."""

from collections.abc import Mapping

import numpy as np

from rtarray.elementary import exp
from rtarray.lanes import LANES, aligned, kernel, larger, load, store, total

STRIDE = 2  # frames in a step
PANEL = 4 * LANES  # outputs that stay in registers together
_NAMES = (
    "first",
    "first_bias",
    "taps",
    "widen",
    "widen_bias",
    "narrow",
    "narrow_bias",
    "last",
    "last_bias",
)


class Network:
    """The weights, shared by every talker. Classes from `emissions - 1` on are all other speech."""

    def __init__(self, arrays: Mapping[str, np.ndarray], width: int, emissions: int) -> None:
        blocks, taps, channels = arrays["taps"].shape
        hidden, classes = arrays["widen"].shape[2], len(arrays["last_bias"])
        shapes = [
            (STRIDE * width, channels), (channels,), (blocks, taps, channels),
            (blocks, channels, hidden), (blocks, hidden),
            (blocks, hidden, channels), (blocks, channels),
            (channels, classes), (classes,),
        ]  # fmt: skip
        self.ahead = arrays["ahead"].astype(int)
        if (
            [arrays[name].shape for name in _NAMES] != shapes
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
        self.weights = tuple(_laid_out(name, padded[name]) for name in _NAMES)
        self.emissions = emissions

    def scorer(self) -> "NetworkScorer":
        return NetworkScorer(self)


class NetworkScorer:
    """One talker's state: the recent inputs of each block."""

    stride = STRIDE

    def __init__(self, network: Network) -> None:
        self._network = network
        self._recent = aligned(network.weights[2].shape)
        self._steps = 0

    def push(self, features: np.ndarray) -> np.ndarray:
        """(frames, width), a multiple of four frames, to the scores of the steps now known."""
        net = self._network
        inputs = features.reshape(len(features) // STRIDE, -1)
        scores = _run(inputs, self._steps, net.ahead, net.emissions, self._recent, *net.weights)
        self._steps += len(inputs)
        return np.asarray(scores)


def _laid_out(name: str, array: np.ndarray) -> np.ndarray:
    """As float32, with a matrix cut into (..., panels, inputs, PANEL) to be read in order."""
    if name in ("first", "widen", "narrow", "last"):
        array = np.swapaxes(array.reshape(*array.shape[:-1], -1, PANEL), -2, -3)
    out = aligned(array.shape)
    out[:] = array
    return out


@kernel
def _dense(
    x: np.ndarray, panels: np.ndarray, bias: np.ndarray, floor: float, out: np.ndarray
) -> None:
    """out = max(x W + bias, floor), for two steps at once: fetching W is what takes the time."""
    for p in range(len(panels)):
        o = p * PANEL
        a0 = b0 = load(bias, (o,))
        a1 = b1 = load(bias, (o + LANES,))
        a2 = b2 = load(bias, (o + 2 * LANES,))
        a3 = b3 = load(bias, (o + 3 * LANES,))
        for i in range(x.shape[1]):
            a, b = x[0, i], x[1, i]
            w0, w1 = load(panels, (p, i, 0)), load(panels, (p, i, LANES))
            w2, w3 = load(panels, (p, i, 2 * LANES)), load(panels, (p, i, 3 * LANES))
            a0, a1, a2, a3 = a0 + a * w0, a1 + a * w1, a2 + a * w2, a3 + a * w3
            b0, b1, b2, b3 = b0 + b * w0, b1 + b * w1, b2 + b * w2, b3 + b * w3
        for k, (first, second) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
            store(out, (0, o + k * LANES), larger(first, floor))
            store(out, (1, o + k * LANES), larger(second, floor))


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
    best = logits.max()
    for c in range(0, len(logits), LANES):
        store(logits, (c,), exp(load(logits, (c,)) - best))
    out[:-1] = logits[: len(out) - 1]
    out[-1] = logits[len(out) - 1 :].sum()
    out[:] = np.log(out / out.sum())


@kernel
def _run(
    inputs: np.ndarray,
    first_step: int,
    ahead: np.ndarray,
    emissions: int,
    recent: np.ndarray,
    first: np.ndarray,
    first_bias: np.ndarray,
    taps: np.ndarray,
    widen: np.ndarray,
    widen_bias: np.ndarray,
    narrow: np.ndarray,
    narrow_bias: np.ndarray,
    last: np.ndarray,
    last_bias: np.ndarray,
) -> np.ndarray:
    x = np.zeros((2, len(first_bias)), np.float32)
    change, hidden = np.zeros_like(x), np.zeros((2, widen_bias.shape[1]), np.float32)
    logits = np.zeros((2, len(last_bias)), np.float32)
    scores, known = np.empty((len(inputs), emissions), np.float32), 0
    for t in range(0, len(inputs), 2):
        step = first_step + t
        _dense(inputs[t : t + 2], first, first_bias, -np.inf, x)
        for block in range(len(taps)):
            for row in range(2):
                _filter(x[row], taps[block], ahead[block], recent[block], step + row, change[row])
            step -= ahead[block]
            _normalise(change)
            _dense(change, widen[block], widen_bias[block], 0.0, hidden)
            _dense(hidden, narrow[block], narrow_bias[block], -np.inf, change)
            x += change
        _normalise(x)
        _dense(x, last, last_bias, -np.inf, logits)
        for row in range(2):
            if step + row >= 0:
                _log_posteriors(logits[row], scores[known])
                known += 1
    return scores[:known]
