"""What every method provides."""

from abc import ABC, abstractmethod

import numpy as np

from rtarray.acoustic.model import Model
from rtarray.decoding.decoder import is_in_range
from rtarray.decoding.question import question_of
from rtarray.decoding.recogniser import Recogniser
from rtarray.decoding.search import Search
from rtarray.errors import InputError
from rtarray.expectation import Expectation
from rtarray.frames import encode
from rtarray.frontend.features import Features
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.frontend.stft import BLOCK, BLOCK_FRAMES, RATE_HZ
from rtarray.frontend.stream import Frontend
from rtarray.profile import Listening, load_profile


class Method(ABC):
    """Warming runs every kernel once before real audio comes, as loading or compiling is slow."""

    name: str
    needs_beams = takes_phrases = False
    width: int  # of a frame's features

    @abstractmethod
    def features(self, geometry: Geometry) -> Features: ...

    @abstractmethod
    def recogniser(self, model: Model) -> Recogniser:
        """Raises ValueError, KeyError or TypeError if the model does not fit."""

    def warm_frontend(self) -> None:
        """Kernels are the same for any geometry. On a line, a burst on all channels is a talker."""
        profile = load_profile("linear6")
        burst = np.random.default_rng(0).normal(0, 0.1, (8 * BLOCK, 1)).astype(np.float32)
        burst[: 4 * BLOCK] = 0
        Frontend(profile, RATE_HZ, self, with_audio=True).push(np.tile(burst, profile.channels))

    def warm_decoder(self, recogniser: Recogniser) -> None:
        features = bytes(4 * 8 * BLOCK_FRAMES * self.width)
        scorer = recogniser.scorer()
        scores = scorer.push({1: np.frombuffer(features, "<f4").reshape(-1, self.width)})[1]
        search = Search(recogniser.graph)
        search.push(scores)
        search.best_path(0)
        is_in_range(np.frombuffer(features, np.float32))

    def check(self, listening: Listening) -> None:
        try:
            question_of(encode(listening), Expectation(), self.takes_phrases, 0.0)
        except ValueError as error:
            raise InputError(str(error)) from None
