"""What both experiments share: the default method as a rival, and the form of their results."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from rtarray.acoustic.units import FILLER, Graph, Unit
from rtarray.events import Final
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.evaluate.scoring import Said, score
from rtarray.lab.train.targets import frame_at
from rtarray.methods.loading import load_recogniser
from rtarray.methods.pipeline import Pipeline
from rtarray.profile import Profile

DEFAULT = "rtarray's default"
MARGIN_S = 0.2

type Column = float | str


class Results:
    """A table of means. Most are accuracies in percent, of each system in each condition."""

    def __init__(self, title: str, condition: str) -> None:
        self.title, self.condition = title, condition
        self._sums: dict[str, dict[Column, np.ndarray]] = defaultdict(dict)

    def note(self, row: str, at: Column, value: float, weight: float = 1) -> None:
        self._sums[row][at] = self._sums[row].get(at, 0) + np.array([value * weight, weight])

    def add(self, system: str, at: Column, errors: int, digits: int) -> None:
        self.note(system, at, 100 - 100 * errors / digits, digits)

    def means(self) -> dict[str, dict[Column, float]]:
        return {
            row: {at: float(summed / weight) for at, (summed, weight) in cells.items()}
            for row, cells in self._sums.items()
        }

    def add_default(
        self, at: float, samples: np.ndarray, profile: Profile, said: list[Said]
    ) -> None:
        """Unlike the papers' systems, it is told nothing, and may reject what it hears."""
        events = Pipeline(profile, RATE_HZ, load_recogniser()).run([samples])
        scores = score([(said, [e for e in events if isinstance(e, Final)])], 0)
        self.add(DEFAULT, at, sum(scores.confusions.values()), scores.digits)


def frames_of(said: Said, margin_s: float = MARGIN_S) -> slice:
    return slice(frame_at(said.start_s - margin_s), frame_at(said.end_s + margin_s))


def digits_only(units: tuple[Unit, ...]) -> Graph:
    return Graph([unit for unit in units if unit.name != FILLER])


def batches(choices: list[int], count: int, size: int) -> Iterator[list[int]]:
    """`count` of the choices, with each used before any is used again."""
    order = np.resize(np.random.default_rng(0).permutation(choices), count).tolist()
    return (order[start : start + size] for start in range(0, count, size))
