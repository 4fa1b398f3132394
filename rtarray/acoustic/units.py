"""The digit loop: any unit may follow any other."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from rtarray.acoustic.vocabulary import WORDS

SILENCE, FILLER = "<silence>", "<filler>"
Emission = Annotated[int, msgspec.Meta(ge=0, lt=100_000)]


class Unit(msgspec.Struct, frozen=True):
    """A left-to-right chain of states: a word, silence, or a piece of other speech."""

    name: str
    emissions: tuple[Emission, ...]  # each state's column in the scorer's output
    stay: tuple[float, ...]  # each state's log-probability of lasting another step
    leave: tuple[float, ...]  # and of moving on
    entry: float  # the log-weight of starting the unit

    def __post_init__(self) -> None:
        if self.name not in (*WORDS, SILENCE, FILLER):
            raise ValueError(f"{self.name} is not a word of the digit loop")
        if not 0 < len(self.emissions) == len(self.stay) == len(self.leave):
            raise ValueError("a unit's lists differ in length")


class Graph:
    """The units' states side by side, as arrays. Shared by every search."""

    def __init__(self, units: Sequence[Unit]) -> None:
        if not units:
            raise ValueError("it has no units")
        self.units = units
        self.edges = np.cumsum([0, *(len(unit.emissions) for unit in units)])
        self.emissions = np.concatenate([unit.emissions for unit in units])
        self.moves = np.array(
            [np.concatenate([u.stay for u in units]), np.concatenate([u.leave for u in units])]
        )
        self.entry = np.array([unit.entry for unit in units])
        # Which unit answers for each emission: the first with the name of one that uses it.
        names = [unit.name for unit in units]
        self.spokesman = np.array([names.index(name) for name in names])
        self.owner = np.zeros(self.emissions.max() + 1, int)
        self.owner[self.emissions] = np.repeat(self.spokesman, np.diff(self.edges))
        self.parts = [np.unique(unit.emissions) for unit in units]
        firsts = {unit.name: unit.emissions[0] for unit in units}
        self.not_words = [firsts[name] for name in (SILENCE, FILLER) if name in firsts]
