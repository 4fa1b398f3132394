"""The numbers by which events name talkers."""

from collections.abc import Iterable, Iterator

from rtarray.frontend.spatial.geometry import degrees_apart
from rtarray.frontend.spatial.talkers import Talker

SAME_DEG = 15


class TalkerNumbers:
    """`fresh` gives each new talker's number."""

    def __init__(self, fresh: Iterator[int]) -> None:
        self._fresh, self._number_of = fresh, dict[Talker, int]()

    def assign(self, talkers: Iterable[Talker]) -> list[int]:
        """Anyone else is forgotten."""
        self._number_of = {t: self._number_of.get(t) or next(self._fresh) for t in talkers}
        return list(self._number_of.values())

    def hand_over(self, talkers: Iterable[Talker]) -> set[Talker]:
        """Give a new tracker's talkers, in order, the numbers of old ones in the same direction.
        Returns those that got one.
        """
        before, self._number_of = self._number_of, {}
        for talker in talkers:
            apart = {
                t: float(degrees_apart(t.place.azimuth_deg, talker.place.azimuth_deg))
                for t in before
            }
            same = min(apart, key=apart.__getitem__, default=None)
            if same and apart[same] < SAME_DEG:
                self._number_of[talker] = before.pop(same)
        return set(self._number_of)
