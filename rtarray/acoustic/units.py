"""The digit loop: any unit may follow any other."""

from typing import Annotated

import msgspec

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
