"""The methods: each is a way to describe talkers and a way to score the description."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Protocol

import numpy as np

from rtarray.errors import InputError
from rtarray.features import enhanced, evidence, subband
from rtarray.spatial.geometry import Geometry
from rtarray.spatial.talkers import Talker
from rtarray.speech.bands import BandModel
from rtarray.speech.gaussians import EvidenceModel
from rtarray.speech.judge import ARRAYS, Judge
from rtarray.speech.model import Model
from rtarray.speech.network import Network
from rtarray.speech.reviewer import Reviewer, has_reviewer
from rtarray.speech.scorers import Scorer
from rtarray.speech.viterbi import Graph


class Features(Protocol):
    lag_frames: int

    def push(self, spectra: np.ndarray) -> dict[Talker, np.ndarray]:
        """Each talker's features (frames, width), which end `lag_frames` before this block does."""

    def sound(self, talker: Talker, frames: int) -> np.ndarray:
        """The talker's beam in the last `frames` of those features, complex (frames, bins)."""


class Acoustics(Protocol):
    def scorer(self) -> Scorer: ...


@dataclass(frozen=True)
class Method:
    features: Callable[[Geometry], Features]
    width: int
    acoustics: Callable[[Mapping[str, np.ndarray], int, int], Acoustics]


METHODS = {
    "auto": Method(enhanced.EnhancedFeatures, enhanced.WIDTH, Network),
    "evidence": Method(evidence.EvidenceFeatures, evidence.WIDTH, EvidenceModel),
    "subband": Method(subband.SubbandFeatures, subband.WIDTH, BandModel),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"there is no method {name!r}; choose from {', '.join(METHODS)}")
    return METHODS[name]


class Recogniser:
    """A model made ready for use. It holds no talker's state, so every stream can share it."""

    def __init__(self, model: Model) -> None:
        if not model.units:
            raise ValueError("it has no units")
        self.model, self.graph = model, Graph(model.units)
        self.method, self.rules = model.method, model.rules
        method = method_named(model.method)
        self.width, emissions = method.width, len(self.graph.owner)
        self.acoustics = method.acoustics(model.arrays, self.width, emissions)
        self.judge = Judge(model.arrays, self.graph) if ARRAYS[0] in model.arrays else None
        is_reviewed = isinstance(self.acoustics, Network) and has_reviewer(model.arrays)
        self.reviewer = Reviewer(model.arrays, self.width, emissions) if is_reviewed else None


def shipped_model(method: str) -> Path:
    return Path(str(files("rtarray") / "models" / f"{method}.npz"))


def load_recogniser(method: str = "auto", model: Path | None = None) -> Recogniser:
    """The method's shipped model, which is read once, or the one in the file `model`."""
    method_named(method)
    return _read(method, model) if model else _shipped(method)


@cache
def _shipped(method: str) -> Recogniser:
    return _read(method, shipped_model(method))


def _read(method: str, path: Path) -> Recogniser:
    try:
        with open(path, "rb") as file:
            loaded = Model.read(file)
        if loaded.method != method:
            raise InputError(f"{path} is not a model for {method}; give --method {loaded.method}")
        return Recogniser(loaded)
    except OSError as error:
        raise InputError(
            f"cannot read the model {path}: {error.strerror}; check the path"
        ) from None
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"cannot use {path}: {cause}; give a file from `rtarray train`") from None
