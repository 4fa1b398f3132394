"""What the papers' methods share: one search, whose results the default's second pass verifies."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Protocol

import numpy as np

from rtarray.acoustic.model import Model
from rtarray.acoustic.scorers import Scorer
from rtarray.acoustic.second_pass import SecondPass
from rtarray.acoustic.units import Graph
from rtarray.decoding.endpoint import DigitsOnly
from rtarray.decoding.grammar import Numbers
from rtarray.decoding.path import PathWord
from rtarray.decoding.recogniser import Recogniser
from rtarray.decoding.utterance import Utterance
from rtarray.decoding.verification import Verifier
from rtarray.frontend.features import enhanced
from rtarray.frontend.stft import HOP
from rtarray.methods.auto import completed, vocabulary
from rtarray.methods.method import Method


class Acoustics(Protocol):
    def scorer(self) -> Scorer: ...


@cache
def _second_pass() -> SecondPass:
    return SecondPass(completed({}), vocabulary())


class Verified(Method):
    needs_beams = True
    acoustics: Callable[[Mapping[str, np.ndarray], int, int], Acoustics]
    # The features that say how much of each band is the talker's, and the middle of each band.
    share_columns: slice
    share_centres_hz: np.ndarray

    def recogniser(self, model: Model) -> Recogniser:
        if not (rules := model.rules):
            raise KeyError("rules")
        graph = Graph(model.units)
        scorer = self.acoustics(model.arrays, self.width, len(graph.owner)).scorer
        wanted_hz = np.concatenate([enhanced.MEL.centres_hz, enhanced.MEL.centres_hz[::2]])
        bands = np.eye(len(self.share_centres_hz))
        spread = np.array([np.interp(wanted_hz, self.share_centres_hz, band) for band in bands])
        verifier = Verifier(rules, _second_pass(), lambda f: f[:, self.share_columns] @ spread)
        return Recogniser(
            model, self.width, graph, scorer, DigitsOnly, verifier, rules.confidence,
            needs_beams=self.needs_beams,
        )  # fmt: skip

    def warm_decoder(self, recogniser: Recogniser) -> None:
        super().warm_decoder(recogniser)
        frames = 8
        shapes = (frames, len(recogniser.graph.owner)), (frames, self.width), (frames * HOP,)
        scores, features, beam = (np.zeros(shape, np.float32) for shape in shapes)
        path = [PathWord("one", 0, frames, 1.0)]
        utterance = Utterance(0.0, 1, [(0, frames)], path, 0, scores, features, beam, 0.0, 0.0)
        recogniser.decide(utterance, Numbers(), 0.0)
