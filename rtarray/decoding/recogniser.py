"""A model made ready for use."""

from collections.abc import Callable
from dataclasses import dataclass

from rtarray.acoustic.model import Model
from rtarray.acoustic.scorers import Scorer
from rtarray.acoustic.units import Graph
from rtarray.decoding.acceptance import Verdict
from rtarray.decoding.confidence import WordConfidence
from rtarray.decoding.endpoint import Detector
from rtarray.decoding.grammar import Grammar
from rtarray.decoding.utterance import Utterance


@dataclass(frozen=True, eq=False)
class Recogniser:
    """It holds no talker's state, so every stream and thread can share it."""

    model: Model
    width: int  # of a frame's features
    graph: Graph
    scorer: Callable[[], Scorer]  # makes one for a stream
    detector: Callable[[Graph], Detector]  # makes one for a talker
    decide: Callable[[Utterance, Grammar, float], Verdict]
    calibrate: Callable[[float], float] = float  # the posterior of a word on the best path
    word_confidence: WordConfidence | None = None
    needs_beams: bool = False
    takes_phrases: bool = False

    @property
    def method(self) -> str:
        return self.model.method
