"""Digit strings in the voices of people who never said any, joined from pieces of their sentences.

Cuts fall in the middle of phones, where speech is steadiest, so the transitions stay real.
"""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rtarray.acoustic.phones import PHONES_OF
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.data.alignment import AlignedWord, Phone
from rtarray.lab.data.corpus import Utterance

FEWEST_PHONES = 100  # that a voice needs
TRIES = 4  # the longest of this many is taken, since long phones are the clearly spoken ones
OVERLAP = 96  # samples


class _Unit(NamedTuple):
    samples: np.ndarray  # of the whole utterance
    edges: list[int]  # of each of its phones: start, middle and end
    name: str
    following: _Unit | None

    @property
    def length(self) -> int:
        return self.edges[2] - self.edges[0]


class DiphoneSet:
    def __init__(self, utterances: list[Utterance]) -> None:
        self.speaker = utterances[0].speaker
        self._units: dict[tuple[str, ...], list[_Unit]] = defaultdict(list)
        for utterance in utterances:
            unit: _Unit | None = None
            for phone in reversed([phone for word in utterance.words for phone in word.phones]):
                start, end = (int(phone.edges_s[k] * RATE_HZ) for k in (0, -1))
                if start >= 0 and end + OVERLAP <= len(utterance.samples):
                    following = unit if unit and unit.edges[0] == end else None
                    unit = _Unit(
                        utterance.samples, [start, (start + end) // 2, end], phone.name, following
                    )
                    self._units[(unit.name,)].append(unit)
                    if following:
                        self._units[unit.name, following.name].append(unit)

    def knows(self, word: str) -> bool:
        """Whether the voice has each of the word's phones, and all but one of its transitions."""
        phones = PHONES_OF[word]
        lacking = sum(pair not in self._units for pair in pairwise(phones))
        return all((phone,) in self._units for phone in phones) and lacking < min(
            2, len(phones) - 1 or 1
        )

    def _clear(self, names: tuple[str, ...], rng: np.random.Generator) -> _Unit:
        units = self._units[names]
        tried = [units[index] for index in rng.integers(len(units), size=TRIES)]
        return max(
            tried,
            key=lambda u: (
                min(u.length, u.following.length) if u.following and names[1:] else u.length
            ),
        )

    def say(self, words: list[str], rng: np.random.Generator) -> Utterance:
        names = [phone for word in words for phone in PHONES_OF[word]]
        halves: list[np.ndarray] = []
        entered: _Unit | None = None  # where the present phone's first half comes from
        for at, name in enumerate(names):
            pair = tuple(names[at : at + 2])
            is_joined = len(pair) == 2 and pair in self._units
            if entered and entered.following and (name, entered.following.name) == pair:
                left = entered
            else:
                left = self._clear(pair, rng) if is_joined else entered or self._clear((name,), rng)
            for half, unit in enumerate((entered or left, left)):
                halves.append(unit.samples[unit.edges[half] : unit.edges[half + 1] + OVERLAP])
            entered = left.following if is_joined else None
        starts = np.cumsum([0, *(len(half) - OVERLAP for half in halves)])
        samples = np.zeros(starts[-1] + OVERLAP, np.float32)
        for piece, start in zip(halves, starts, strict=False):
            ramp = np.minimum(np.arange(len(piece)) / OVERLAP, 1)
            samples[start : start + len(piece)] += piece * ramp * ramp[::-1]
        edges_s = (starts[::2] / RATE_HZ).tolist()
        phones = (Phone(name, edges_s[at : at + 2]) for at, name in enumerate(names))
        return Utterance(
            samples,
            [AlignedWord(w, [next(phones) for _ in PHONES_OF[w]]) for w in words],
            self.speaker,
        )


def diphone_sets(utterances: list[Utterance]) -> list[DiphoneSet]:
    by_speaker = defaultdict(list)
    for utterance in utterances:
        by_speaker[utterance.speaker].append(utterance)
    return [
        DiphoneSet(said)
        for speaker, said in by_speaker.items()
        if speaker and sum(len(word.phones) for u in said for word in u.words) >= FEWEST_PHONES
    ]
