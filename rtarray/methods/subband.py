"""The sub-band paper's method: superdirective sub-arrays, and GMMs for each band."""

import numpy as np

from rtarray.acoustic.bands import BandModel, word_scores
from rtarray.decoding.recogniser import Recogniser
from rtarray.frontend.features.subband import BANDS, EDGES_HZ, WIDTH, SubbandFeatures
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.methods.verified import Verified


class Subband(Verified):
    name, width, acoustics = "subband", WIDTH, BandModel
    share_columns, share_centres_hz = slice(-BANDS, None), np.add(EDGES_HZ[:-1], EDGES_HZ[1:]) / 2

    def features(self, geometry: Geometry) -> SubbandFeatures:
        return SubbandFeatures(geometry)

    def warm_decoder(self, recogniser: Recogniser) -> None:
        super().warm_decoder(recogniser)
        word_scores(recogniser.graph, np.zeros((2, 1, len(recogniser.graph.owner)), np.float32))


METHOD = Subband()
