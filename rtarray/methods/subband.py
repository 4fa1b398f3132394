"""The sub-band paper's method: superdirective sub-arrays, and GMMs for each band."""

import numpy as np

from rtarray.acoustic.bands import BandModel, word_scores
from rtarray.acoustic.model import Model
from rtarray.decoding.recogniser import Recogniser
from rtarray.decoding.search import Graph
from rtarray.frontend.features.subband import WIDTH, SubbandFeatures
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.methods.method import Method


class Subband(Method):
    name, width = "subband", WIDTH

    def features(self, geometry: Geometry) -> SubbandFeatures:
        return SubbandFeatures(geometry)

    def recogniser(self, model: Model) -> Recogniser:
        graph = Graph(model.units)
        return Recogniser(
            model, WIDTH, graph, BandModel(model.arrays, WIDTH, len(graph.owner)).scorer
        )

    def warm_decoder(self, recogniser: Recogniser) -> None:
        super().warm_decoder(recogniser)
        word_scores(recogniser.graph, np.zeros((2, 1, len(recogniser.graph.owner)), np.float32))


METHOD = Subband()
