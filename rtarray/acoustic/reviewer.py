"""A second opinion on doubtful words, from a larger network that hears each of them whole.

It is the encoder of Whisper tiny, retrained on this front end's features, so it has heard far more
voices than the digit corpora hold. It costs too much to run all the time.
"""

from collections import deque
from collections.abc import Mapping

import numpy as np

from rtarray.acoustic.layers import NO_FLOOR, dense, log_posteriors, normalise
from rtarray.acoustic.network import STRIDE
from rtarray.simd.cache import kernel
from rtarray.simd.math import exp
from rtarray.simd.vector import LANES, load, smaller, store

PREFIX = "reviewer_"
HEAD = 64  # channels
BLOCK_LAYERS = ("attend", "merge", "widen", "narrow")
FEWEST_STEPS, MOST_STEPS = 40, 64  # that it hears at once
LEAD_STEPS = 6  # at the start of those, which are only context
WEIGHT = 0.75  # of its scores, beside the first network's

Layer = tuple[np.ndarray, np.ndarray]  # as `layers.laid_out` gives them, in int8 and float32


def has_reviewer(arrays: Mapping[str, np.ndarray]) -> bool:
    return any(name.startswith(PREFIX) for name in arrays)


def positions(steps: int, channels: int) -> np.ndarray:
    """Whisper's sinusoids."""
    turns = np.outer(np.arange(steps), np.geomspace(1, 1e-4, channels // 2))
    return np.hstack([np.sin(turns), np.cos(turns)], dtype=np.float32)


class Reviewer:
    """The weights, shared by every talker."""

    def __init__(self, arrays: Mapping[str, np.ndarray], width: int, emissions: int) -> None:
        def layer(name: str, *shape: int) -> Layer:
            *blocks, inputs, outputs = shape
            panels, line = arrays[PREFIX + name], arrays[f"{PREFIX}{name}_line"]
            shapes = (*blocks, outputs / LANES, inputs, LANES), (*blocks, 2, outputs)
            if (panels.shape, line.shape) != shapes or channels % HEAD or classes < emissions:
                raise ValueError("the reviewer's arrays do not fit together")
            return np.ascontiguousarray(panels, np.int8), np.ascontiguousarray(line, np.float32)

        blocks, _, hidden = arrays[f"{PREFIX}widen_line"].shape
        _, channels = arrays[f"{PREFIX}first_line"].shape
        _, classes = arrays[f"{PREFIX}last_line"].shape
        stacks = [
            layer("attend", blocks, channels, 3 * channels),
            layer("merge", blocks, channels, channels),
            layer("widen", blocks, channels, hidden),
            layer("narrow", blocks, hidden, channels),
        ]
        self._blocks = [[(panels[b], line[b]) for panels, line in stacks] for b in range(blocks)]
        self._first = layer("first", 3 * width, channels)
        self._second = layer("second", 3 * channels, channels)
        self._last = layer("last", channels, classes)
        self._positions, self._emissions = positions(MOST_STEPS, channels), emissions

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """(frames, width), a multiple of four frames, to log posteriors (steps, emissions)."""
        x = _gelu(_through(self._first, _with_neighbours(features, 1)))
        x = _gelu(_through(self._second, _with_neighbours(x, STRIDE)))
        x += self._positions[: len(x)]
        plain = np.empty_like(x)
        for attend, merge, widen, narrow in self._blocks:
            normalise(x, plain)
            x += _through(merge, _attended(_through(attend, plain)))
            normalise(x, plain)
            x += _through(narrow, _gelu(_through(widen, plain)))
        normalise(x, plain)
        scores = np.empty((len(x), self._emissions), np.float32)
        log_posteriors(_through(self._last, plain), scores)
        return scores


class Review:
    """One talker's latest features, and what the first network made of them."""

    def __init__(self, reviewer: Reviewer) -> None:
        self._reviewer = reviewer
        # A block holds two steps or more.
        self._features = deque[np.ndarray](maxlen=MOST_STEPS // 2)
        self._scores = deque[np.ndarray](maxlen=MOST_STEPS // 2)
        self._ahead = 0  # steps of features that have no scores yet

    def push(self, features: np.ndarray, scores: np.ndarray) -> None:
        self._features.append(features)
        self._scores.append(scores)
        self._ahead += len(features) // STRIDE - len(scores)

    def scores(self, steps: int) -> np.ndarray:
        """Both networks' scores as one, for the last `steps`, or for as many as can be heard."""
        steps = min(steps, MOST_STEPS - LEAD_STEPS - self._ahead)
        heard = max(FEWEST_STEPS, LEAD_STEPS + steps + self._ahead)
        second = self._reviewer(np.concatenate(self._features)[-STRIDE * (heard + heard % 2) :])
        first, end = np.concatenate(self._scores)[-steps:], len(second) - self._ahead
        return first + np.float32(WEIGHT) * (second[end - len(first) : end] - first)


def _through(layer: Layer, x: np.ndarray) -> np.ndarray:
    out = np.empty((len(x), layer[1].shape[1]), np.float32)
    dense(x, *layer, NO_FLOOR, out)
    return out


def _with_neighbours(x: np.ndarray, stride: int) -> np.ndarray:
    """Every `stride`th row, between the one before and the one after."""
    rows = np.arange(0, len(x), stride)[:, None] + np.arange(-1, 2)
    return x.take(rows, axis=0, mode="clip").reshape(len(rows), -1)


def _attended(x: np.ndarray) -> np.ndarray:
    """Each row holds the queries, already scaled, then the keys and the values of every head."""
    queries, keys, values = x.reshape(len(x), 3, -1, HEAD).transpose(1, 2, 0, 3)
    fits = keys @ queries.mT
    weights = np.exp(np.maximum(fits - fits.max(axis=1, keepdims=True), -30))
    weights /= weights.sum(axis=1, keepdims=True)
    return (weights.mT @ values).swapaxes(0, 1).reshape(len(x), -1)


@kernel
def _gelu(x: np.ndarray) -> np.ndarray:
    """In place, in the tanh form, written as a logistic. The limit keeps subnormal numbers out."""
    for row in range(len(x)):
        for c in range(0, x.shape[1], LANES):
            value = load(x, (row, c))
            odds = exp(smaller(value * (-1.5957691 - 0.0713548 * value * value), 30))
            store(x, (row, c), value / (1 + odds))
    return x
