"""One talker's utterance, with all that is needed to decide on it after they have moved on."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from rtarray.acoustic.units import FILLER
from rtarray.decoding.endpoint import Span
from rtarray.decoding.path import PathWord
from rtarray.frontend.stft import HOP, HOP_S, RATE_HZ, WINDOW

MARGIN_S = 0.32  # that is heard on either side of the speech


@dataclass(frozen=True)
class Utterance:
    """Steps count from the start of the talker's track, at `origin_s`."""

    origin_s: float
    stride: int  # frames in a step
    spans: list[Span]  # of speech
    path: list[PathWord]
    first: int  # the step at which the arrays start
    scores: np.ndarray  # (steps, emissions)
    features: np.ndarray  # (frames, width)
    beam: np.ndarray  # from where the window of the first frame starts
    activity: float  # the talker's, from 0 to 1
    dominance: float  # that, less the most active other talker's

    @property
    def step_s(self) -> float:
        return self.stride * HOP_S

    @property
    def start(self) -> int:
        return self.spans[0][0]

    @property
    def end(self) -> int:
        return self.spans[-1][1]

    @property
    def seconds(self) -> float:
        return (self.end - self.start) * self.step_s

    @property
    def digit_words(self) -> list[PathWord]:
        return [
            w for w in self.path if w.name != FILLER and w.end > self.start and w.start < self.end
        ]

    @property
    def beam_start_s(self) -> float:
        return self.time_s(self.first) - (WINDOW - HOP) / 2 / RATE_HZ

    def time_s(self, step: float) -> float:
        return self.origin_s + step * self.step_s

    def after(self, step: int) -> Utterance | None:
        """What is left of it."""
        spans = [span for span in self.spans if span[0] >= step]
        return self._part(spans, step, np.inf) if spans else None

    def pieces(self, longest_s: float) -> list[Utterance]:
        """Cut in its longest pauses, or else between words."""
        if self.seconds <= longest_s:
            return [self]
        third = (self.end - self.start) / 3
        pauses = [(b[0] - a[1], (a[1] + b[0]) // 2) for a, b in pairwise(self.spans)]
        pauses += [(0, word.end) for word in self.digit_words] + [
            (-1, (self.start + self.end) // 2)
        ]
        _, cut = max(p for p in pauses if self.start + third < p[1] < self.end - third)
        before = [(start, min(end, cut)) for start, end in self.spans if start < cut]
        after = [(max(start, cut), end) for start, end in self.spans if end > cut]
        parts = self._part(before, 0, cut), self._part(after, cut, np.inf)
        return [piece for part in parts for piece in part.pieces(longest_s)]

    def _part(self, spans: list[Span], earliest: float, latest: float) -> Utterance:
        margin = round(MARGIN_S / self.step_s)
        first = int(max(spans[0][0] - margin, earliest, self.first))
        start, end = first - self.first, int(min(spans[-1][1] + margin, latest)) - self.first
        frames = slice(start * self.stride, end * self.stride)
        return replace(
            self,
            spans=spans,
            first=first,
            scores=self.scores[start:end],
            features=self.features[frames],
            beam=self.beam[frames.start * HOP : frames.stop * HOP + WINDOW - 3 * HOP],
        )
