"""What turns the features of a stream's talkers into log emission scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from rtarray.acoustic.units import Graph


class Scorer(ABC):
    stride: int  # frames in a step

    @abstractmethod
    def push(self, features: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        """Each talker's scores (steps, emissions) that these features complete. A talker who is
        left out is forgotten.
        """

    def band_weights(self, talker: int, start: int, end: int) -> np.ndarray | None:
        """Between those of a talker's steps, if it weighs bands."""
        return None

    def lone_word(self, talker: int, graph: Graph, start: int, end: int) -> str | None:
        """A word that was said alone, if it can be told better as a whole than step by step."""
        return None


class _Single(Protocol):
    def push(self, features: np.ndarray) -> np.ndarray: ...


class Separately[Single: _Single](Scorer):
    """A scorer made of one for each talker."""

    def __init__(self, new: Callable[[], Single], stride: int = 1) -> None:
        self._new, self.stride = new, stride
        self.of: dict[int, Single] = {}

    def push(self, features: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        self.of = {talker: self.of.get(talker) or self._new() for talker in features}
        return {talker: self.of[talker].push(values) for talker, values in features.items()}
