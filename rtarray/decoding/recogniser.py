"""A model made ready for use."""

from collections.abc import Callable
from dataclasses import dataclass

from rtarray.acoustic.model import Model
from rtarray.acoustic.reviewer import Reviewer
from rtarray.acoustic.scorers import Scorer
from rtarray.decoding.confidence import WordConfidence
from rtarray.decoding.search import Graph
from rtarray.decoding.strings import Rules


@dataclass(frozen=True, eq=False)
class Recogniser:
    """It holds no talker's state, so every stream can share it."""

    model: Model
    width: int  # of a frame's features
    graph: Graph
    scorer: Callable[[], Scorer]  # makes one for a stream
    judge: WordConfidence | None = None
    reviewer: Reviewer | None = None

    @property
    def method(self) -> str:
        return self.model.method

    @property
    def rules(self) -> Rules:
        return self.model.rules
