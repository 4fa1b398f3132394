"""What turns the features of a stream's talkers into log emission scores."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np


class Scorer(Protocol):
    stride: int  # frames in a step

    def push(self, features: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        """Each talker's scores (steps, emissions) that these features complete. A talker who is
        left out is forgotten.
        """


class _Single(Protocol):
    def push(self, features: np.ndarray) -> np.ndarray: ...


class Separately[Single: _Single]:
    """A scorer made of one for each talker."""

    def __init__(self, new: Callable[[], Single], stride: int = 1) -> None:
        self._new, self.stride = new, stride
        self.of: dict[int, Single] = {}

    def push(self, features: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        self.of = {talker: self.of.get(talker) or self._new() for talker in features}
        return {talker: self.of[talker].push(values) for talker, values in features.items()}
