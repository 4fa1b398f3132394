"""The default method: learnt covariances and beams, a streaming network, and a second pass."""

from functools import cache

import numpy as np

from rtarray.acoustic import second_pass
from rtarray.acoustic.model import Model
from rtarray.acoustic.network import STRIDE, Network
from rtarray.acoustic.phones import CLASSES, SILENCE_CLASS, Lexicon
from rtarray.acoustic.reviewer import Reviewer, has_reviewer
from rtarray.acoustic.tokens import Vocabulary
from rtarray.acoustic.units import Graph
from rtarray.decoding import acceptance, confidence
from rtarray.decoding.endpoint import AnySpeech
from rtarray.decoding.grammar import Numbers
from rtarray.decoding.recogniser import Recogniser
from rtarray.decoding.rescoring import Rescorer
from rtarray.decoding.search import Search, Segment
from rtarray.decoding.utterance import Utterance
from rtarray.frontend.features.enhanced import WIDTH, EnhancedFeatures
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.frontend.stft import HOP
from rtarray.methods.loading import shipped_model
from rtarray.methods.method import Method

LATER_PARTS = (confidence.NAME, second_pass.PREFIX, acceptance.NAME)  # than model format 1


@cache
def vocabulary() -> Vocabulary:
    with np.load(shipped_model("vocabulary")) as arrays:
        return Vocabulary(dict(arrays))


@cache
def lexicon() -> Lexicon:
    with np.load(shipped_model("lexicon")) as arrays:
        return Lexicon(arrays["lines"].tobytes())


def completed(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With the shipped model's parts in place of those that they lack."""
    lacking = tuple(part for part in LATER_PARTS if not any(n.startswith(part) for n in arrays))
    if not lacking:
        return arrays
    with np.load(shipped_model("auto")) as shipped:
        return arrays | {name: shipped[name] for name in shipped if name.startswith(lacking)}


def rescorer(arrays: dict[str, np.ndarray], graph: Graph) -> Rescorer:
    reviewer = Reviewer(arrays, WIDTH, len(graph.owner)) if has_reviewer(arrays) else None
    return Rescorer(lexicon(), second_pass.SecondPass(arrays, vocabulary()), reviewer)


class Auto(Method):
    name, width, needs_beams, takes_phrases = "auto", WIDTH, True, True

    def features(self, geometry: Geometry) -> EnhancedFeatures:
        return EnhancedFeatures(geometry)

    def recogniser(self, model: Model) -> Recogniser:
        graph, arrays = Graph(model.units), completed(model.arrays)
        network = Network(arrays, WIDTH, len(graph.owner))
        if (network.classes, graph.not_words) != (CLASSES, [SILENCE_CLASS, SILENCE_CLASS + 1]):
            raise ValueError("its classes do not fit its units")
        return Recogniser(
            model,
            WIDTH,
            graph,
            network.scorer,
            AnySpeech,
            acceptance.TwoPasses(rescorer(arrays, graph), acceptance.Acceptance(arrays)),
            word_confidence=confidence.WordConfidence(arrays, graph),
            needs_beams=self.needs_beams,
            takes_phrases=self.takes_phrases,
        )

    def warm_decoder(self, recogniser: Recogniser) -> None:
        super().warm_decoder(recogniser)
        assert recogniser.word_confidence
        recogniser.word_confidence(Search(recogniser.graph), Segment(0, -1, 0, 0.0))
        steps = 4
        shapes = (steps, CLASSES + 1), (STRIDE * steps, WIDTH), (STRIDE * steps * HOP,)
        scores, features, beam = (np.full(shape, -4, np.float32) for shape in shapes)
        utterance = Utterance(0.0, STRIDE, [(0, steps)], [], 0, scores, features, beam, 0.0, 0.0)
        recogniser.decide(utterance, Numbers(), 0.0)


METHOD = Auto()
