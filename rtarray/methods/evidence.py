"""The evidence-model paper's method: clustered directions, masks, and GMMs under evidence."""

from rtarray.acoustic.gaussians import EvidenceModel
from rtarray.frontend.features.evidence import BANDS, MEL, WIDTH, EvidenceFeatures
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.methods.verified import Verified


class Evidence(Verified):
    name, width, acoustics = "evidence", WIDTH, EvidenceModel
    share_columns, share_centres_hz = slice(2 * BANDS, 3 * BANDS), MEL.centres_hz

    def features(self, geometry: Geometry) -> EvidenceFeatures:
        return EvidenceFeatures(geometry)


METHOD = Evidence()
