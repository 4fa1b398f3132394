"""The default method: learnt covariances and beams, scored by networks."""

import numpy as np

from rtarray.acoustic.model import Model
from rtarray.acoustic.network import Network
from rtarray.acoustic.reviewer import Reviewer, has_reviewer
from rtarray.decoding.confidence import ARRAYS, WordConfidence, clues
from rtarray.decoding.recogniser import Recogniser
from rtarray.decoding.search import Graph, Search, Segment
from rtarray.frontend.features.enhanced import WIDTH, EnhancedFeatures
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.frontend.stft import BLOCK_FRAMES
from rtarray.methods.method import Method


class Auto(Method):
    name, width = "auto", WIDTH

    def features(self, geometry: Geometry) -> EnhancedFeatures:
        return EnhancedFeatures(geometry)

    def recogniser(self, model: Model) -> Recogniser:
        graph, arrays = Graph(model.units), model.arrays
        emissions = len(graph.owner)
        return Recogniser(
            model,
            WIDTH,
            graph,
            Network(arrays, WIDTH, emissions).scorer,
            WordConfidence(arrays, graph) if ARRAYS[0] in arrays else None,
            Reviewer(arrays, WIDTH, emissions) if has_reviewer(arrays) else None,
        )

    def warm_decoder(self, recogniser: Recogniser) -> None:
        super().warm_decoder(recogniser)
        if recogniser.judge:
            recogniser.judge(clues(Search(recogniser.graph), Segment(0, -1, 0, 0.0)))
        if recogniser.reviewer:
            recogniser.reviewer(np.zeros((BLOCK_FRAMES, WIDTH), np.float32))


METHOD = Auto()
