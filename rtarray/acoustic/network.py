"""Emission scores from a small streaming network: log posteriors of the parts of the digits."""

from collections.abc import Mapping

import numpy as np

from rtarray.acoustic.layers import NO_FLOOR, dense, laid_out, log_posteriors, normalise, product
from rtarray.acoustic.scorers import Scorer
from rtarray.simd.cache import helper, kernel
from rtarray.simd.vector import LANES, aligned, aligned_copy, load, prefetch, store

STRIDE = 2  # frames in a step
MOST_TALKERS = 16
_LAYERS = ("first", "widen", "narrow", "last")


class Network:
    """The weights, shared by every talker. Classes from `emissions - 1` on are all other speech:
    the scores give their sum there, and then each of them.
    """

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
            or channels % LANES
            or hidden % LANES
            or classes < emissions
        ):
            raise ValueError("the network's arrays do not fit together")
        self.taps = aligned_copy(arrays["taps"], np.float32)
        # The features differ too much in scale to share one of 8 bits.
        self.layers = [aligned_copy(arrays[name], np.float32) for name in ("first", "first_bias")]
        for name in _LAYERS[1:]:
            self.layers += _in_int8(arrays[name], arrays[f"{name}_bias"])
        self.emissions, self.classes = emissions, classes

    def scorer(self) -> NetworkScorer:
        return NetworkScorer(self)


class NetworkScorer(Scorer):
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
            self._assign_slots(list(features))
        net, scores = self._network, dict[int, np.ndarray]()
        for frames in {len(values) for values in features.values()}:
            talkers = [talker for talker, values in features.items() if len(values) == frames]
            inputs = np.array([features[talker] for talker in talkers], np.float32)
            slots = np.array([self._slot_of[talker] for talker in talkers])
            out, unknown = _run(
                inputs.reshape(len(talkers), frames // STRIDE, -1), slots, self._steps,
                self._recent, net.ahead, net.emissions, net.classes,
                net.taps, *net.layers,
            )  # fmt: skip
            scores |= {talker: out[k, unknown[k] :] for k, talker in enumerate(talkers)}
        return scores

    def _assign_slots(self, talkers: list[int]) -> None:
        self._slot_of = {t: slot for t, slot in self._slot_of.items() if t in talkers}
        for talker in set(talkers) - self._slot_of.keys():
            slot = self._slot_of[talker] = min(set(range(MOST_TALKERS)) - {*self._slot_of.values()})
            self._recent[slot] = self._steps[slot] = 0


def _in_int8(matrix: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    matrix = matrix.astype(np.float32)
    panels, line = laid_out(matrix, bias, np.abs(matrix).max(-2, keepdims=True) / 127 + 1e-20)
    return aligned_copy(panels, np.int8), aligned_copy(line, np.float32)


@helper
def _add(x: np.ndarray, change: np.ndarray) -> None:
    for c in range(0, len(x), LANES):
        store(x, (c,), load(x, (c,)) + load(change, (c,)))


@helper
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
def _run(
    inputs: np.ndarray,
    slots: np.ndarray,
    steps: np.ndarray,
    recent: np.ndarray,
    ahead: np.ndarray,
    emissions: int,
    classes: int,
    taps: np.ndarray,
    first: np.ndarray,
    first_bias: np.ndarray,
    widen: np.ndarray,
    widen_line: np.ndarray,
    narrow: np.ndarray,
    narrow_line: np.ndarray,
    last: np.ndarray,
    last_line: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Scores (talkers, steps, classes + 1), and how many of each talker's lie before its start."""
    talkers, count, width = inputs.shape
    rows, channels, lag = talkers * count, taps.shape[2], 0
    x, change = np.empty((rows, channels), np.float32), np.zeros((rows, channels), np.float32)
    hidden = np.empty((rows, widen_line.shape[2]), np.float32)
    logits = np.empty((rows, last_line.shape[1]), np.float32)
    for i in range(width):  # in order, which `product` does not keep
        for c in range(0, channels, LANES):
            prefetch(first, (i, c))
    product(inputs.reshape(rows, width), first, 0, x)
    for row in range(rows):
        _add(x[row], first_bias)
    for block in range(len(taps)):
        for row in range(rows):
            slot = slots[row // count]
            step = steps[slot] + row % count - lag
            _filter(x[row], taps[block], ahead[block], recent[slot, block], step, change[row])
        lag += ahead[block]
        normalise(change, change)
        dense(change, widen[block], widen_line[block], 0.0, hidden)
        dense(hidden, narrow[block], narrow_line[block], NO_FLOOR, change)
        for row in range(rows):
            _add(x[row], change[row])
    normalise(x, x)
    dense(x, last, last_line, NO_FLOOR, logits)
    scores, unknown = np.empty((talkers, count, classes + 1), np.float32), np.empty_like(slots)
    for k in range(talkers):
        unknown[k] = max(0, lag - steps[slots[k]])
        steps[slots[k]] += count
        log_posteriors(logits[k * count : (k + 1) * count], scores[k, :, :classes])
        for row in scores[k]:
            rest = 0.0
            for c in range(classes, emissions - 1, -1):
                row[c] = row[c - 1]
                rest += np.exp(row[c])
            row[emissions - 1] = np.log(rest)
    return scores, unknown
