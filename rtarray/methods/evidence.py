"""The evidence-model paper's method: clustered directions, masks, and GMMs under evidence."""

from rtarray.acoustic.gaussians import EvidenceModel
from rtarray.acoustic.model import Model
from rtarray.decoding.recogniser import Recogniser
from rtarray.decoding.search import Graph
from rtarray.frontend.features.evidence import WIDTH, EvidenceFeatures
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.methods.method import Method


class Evidence(Method):
    name, width = "evidence", WIDTH

    def features(self, geometry: Geometry) -> EvidenceFeatures:
        return EvidenceFeatures(geometry)

    def recogniser(self, model: Model) -> Recogniser:
        graph = Graph(model.units)
        return Recogniser(
            model, WIDTH, graph, EvidenceModel(model.arrays, WIDTH, len(graph.owner)).scorer
        )


METHOD = Evidence()
