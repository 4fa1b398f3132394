"""The evidence-model paper's method: clustered directions, masks, and GMMs under evidence."""

from rtarray.acoustic.gaussians import EvidenceModel
from rtarray.acoustic.model import Model
from rtarray.decoding.recogniser import Recogniser
from rtarray.frontend.features.evidence import WIDTH, EvidenceFeatures
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.methods.method import Method, one_pass


class Evidence(Method):
    name, width = "evidence", WIDTH

    def features(self, geometry: Geometry) -> EvidenceFeatures:
        return EvidenceFeatures(geometry)

    def recogniser(self, model: Model) -> Recogniser:
        return one_pass(model, WIDTH, EvidenceModel)


METHOD = Evidence()
