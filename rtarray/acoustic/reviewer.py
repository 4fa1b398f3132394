"""The reviewer of model format 3: Whisper tiny's encoder, retrained on the front end's features.

Users adapted it to their sites, so a model that has one still gets its opinion on each utterance.
"""

from collections.abc import Mapping

import numpy as np

from rtarray.acoustic.layers import log_posteriors, normalise
from rtarray.acoustic.network import STRIDE
from rtarray.acoustic.transformer import (
    HEAD,
    Layer,
    gelu,
    positions,
    self_attended,
    stored_layer,
    through,
    with_neighbours,
)

PREFIX = "reviewer_"
BLOCK_LAYERS = ("attend", "merge", "widen", "narrow")
MOST_STEPS = 64  # that it hears at once
CONTEXT_STEPS = 8  # at either end of those
WEIGHT = 0.75  # of its scores, beside the first network's


def has_reviewer(arrays: Mapping[str, np.ndarray]) -> bool:
    return any(name.startswith(PREFIX) for name in arrays)


class Reviewer:
    """The weights, shared by every talker."""

    def __init__(self, arrays: Mapping[str, np.ndarray], width: int, emissions: int) -> None:
        def layer(name: str, *shape: int) -> Layer:
            return stored_layer(arrays, PREFIX + name, *shape)

        blocks, _, hidden = arrays[f"{PREFIX}widen_line"].shape
        _, channels = arrays[f"{PREFIX}first_line"].shape
        _, classes = arrays[f"{PREFIX}last_line"].shape
        if channels % HEAD or classes < emissions:
            raise ValueError("the reviewer's arrays do not fit together")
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
        x = gelu(through(self._first, with_neighbours(features, 1)))
        x = gelu(through(self._second, with_neighbours(x, STRIDE)))
        x += self._positions[: len(x)]
        plain = np.empty_like(x)
        for attend, merge, widen, narrow in self._blocks:
            normalise(x, plain)
            x += through(merge, self_attended(through(attend, plain)))
            normalise(x, plain)
            x += through(narrow, gelu(through(widen, plain)))
        normalise(x, plain)
        scores = np.empty((len(x), self._emissions), np.float32)
        log_posteriors(through(self._last, plain), scores)
        return scores

    def blend(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The first network's `scores` for those features, and its own, as one."""
        blended, kept = scores.copy(), MOST_STEPS - 2 * CONTEXT_STEPS
        for start in range(0, len(scores), kept):
            first = max(0, start - CONTEXT_STEPS)
            frames = STRIDE * first + np.arange(STRIDE * MOST_STEPS)
            own, span = (
                self(features.take(frames, axis=0, mode="clip")),
                blended[start:][:kept, : self._emissions],
            )
            span += np.float32(WEIGHT) * (own[start - first :][: len(span)] - span)
        return blended
