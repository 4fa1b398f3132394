"""The sub-band paper's method: superdirective sub-arrays, and GMMs for each band."""

import numpy as np

from rtarray.acoustic.bands import BandModel, word_scores
from rtarray.acoustic.model import Model
from rtarray.decoding.recogniser import Recogniser
from rtarray.frontend.features.subband import WIDTH, SubbandFeatures
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.methods.method import Method, one_pass


class Subband(Method):
    name, width = "subband", WIDTH

    def features(self, geometry: Geometry) -> SubbandFeatures:
        return SubbandFeatures(geometry)

    def recogniser(self, model: Model) -> Recogniser:
        return one_pass(model, WIDTH, BandModel)

    def warm_decoder(self, recogniser: Recogniser) -> None:
        super().warm_decoder(recogniser)
        word_scores(recogniser.graph, np.zeros((2, 1, len(recogniser.graph.owner)), np.float32))


METHOD = Subband()
