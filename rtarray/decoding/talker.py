"""One talker's search, and what has been said about them."""

import math
from collections import deque

import numpy as np
from msgspec import UNSET, UnsetType

from rtarray.acoustic.bands import BandScorer
from rtarray.acoustic.scorers import Scorer, Separately
from rtarray.acoustic.vocabulary import DIGIT_OF
from rtarray.decoding.recogniser import Recogniser
from rtarray.decoding.strings import Listener, String
from rtarray.decoding.trail import Piece, Trail
from rtarray.events import Result, Word
from rtarray.frames import Block, Track, decode_listening
from rtarray.frontend.stft import HOP_S, frame_edge_s

ACTIVITY_LAG_S = 0.2


class TalkerDecoder:
    def __init__(self, recogniser: Recogniser, scorer: Scorer, block: Block, track: Track) -> None:
        self.track, self._graph, self._rules = track, recogniser.graph, recogniser.rules
        start_s, step_s = block.origin_s + frame_edge_s(track.first_frame), scorer.stride * HOP_S
        self._trail = Trail(self._graph, start_s, step_s, recogniser.judge, recogniser.reviewer)
        self._listener = Listener(
            self._trail, self._rules, decode_listening(block.listening or b"\x80").length
        )  # type: ignore[arg-type]
        own = scorer.of[track.talker] if isinstance(scorer, Separately) else None
        self._bands = own if isinstance(own, BandScorer) else None
        self._activities: deque[tuple[float, float]] = deque(maxlen=64)
        self.strings: list[String] = []
        self.shown = ""  # the digits of the last partial

    @property
    def azimuth_deg(self) -> float:
        return round(self.track.azimuth_deg, 1) % 360

    def hear(self, track: Track, features: np.ndarray, scores: np.ndarray, now_s: float) -> None:
        self.track = track
        self._activities.append((now_s, track.activity))
        self._trail.push(scores, features)
        self.strings = list(map(self._as_a_whole, self._listener.strings()))

    def leave(self) -> None:
        self.strings = list(map(self._as_a_whole, self._listener.strings(is_last=True)))

    def activity(self, string: String) -> float:
        """While that string, this talker's or another's, was said."""
        start_s, end_s = string.words[0].start_s, string.words[-1].end_s + ACTIVITY_LAG_S
        during = [activity for time_s, activity in self._activities if start_s <= time_s <= end_s]
        return sum(during) / len(during) if during else 0.0

    def result(self, kind: type[Result], pieces: list[Piece], now_s: float) -> Result:
        confidences = [self._rules.confidence(piece.posterior) for piece in pieces]
        words = [
            Word(
                p.name, _time(p.start_s, now_s), _time(p.end_s, now_s), round(confidence, 3),
                self._band_weights([p]),
            )
            for p, confidence in zip(pieces, confidences, strict=True)
        ]  # fmt: skip
        return kind(
            talker=self.track.talker,
            azimuth_deg=self.azimuth_deg,
            digits=digits_of(pieces),
            text=" ".join(piece.name for piece in pieces),
            confidence=round(math.prod(confidences), 3) if words else 0.0,
            start_s=words[0].start_s if words else round(now_s, 3),
            end_s=words[-1].end_s if words else round(now_s, 3),
            words=words,
            band_weights=self._band_weights(pieces),
        )

    def _steps(self, piece: Piece) -> tuple[int, int]:
        return self._trail.step_at(piece.start_s), self._trail.step_at(piece.end_s)

    def _as_a_whole(self, string: String) -> String:
        """Sub-bands judge a word that is said alone as a whole, not frame by frame."""
        if not (self._bands and string.is_closed and len(string.words) == 1):
            return string
        name = self._bands.lone_word(self._graph, *self._steps(string.words[0]))
        return string._replace(words=[string.words[0]._replace(name=name)])

    def _band_weights(self, pieces: list[Piece]) -> list[float] | UnsetType:
        if not self._bands or not pieces:
            return UNSET
        weights = np.mean([self._bands.weights(*self._steps(piece)) for piece in pieces], axis=0)
        return [round(weight, 3) for weight in weights.tolist()]


def _time(time_s: float, now_s: float) -> float:
    """The first and last frames reach a little outside the audio."""
    return round(min(max(time_s, 0.0), now_s), 3)


def digits_of(words: list[Piece]) -> str:
    return "".join(DIGIT_OF[word.name] for word in words)
