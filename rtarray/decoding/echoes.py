"""A wall's reflection, or a second track near one talker, says the same words at the same time."""

from collections.abc import Sequence

from rtarray.decoding.talker import TimedWord
from rtarray.frontend.spatial.geometry import degrees_apart

PLAINLY_PRESENT = 0.9  # an activity that no echo or leak reaches
NEAR_DEG = 20  # two tracks this close may be one talker
IN_TIME = 0.75  # how much an echo's word overlaps the talker's

type Said = tuple[float, Sequence[TimedWord]]  # from that azimuth


def is_echo(said: Said, activity: float, others: Sequence[Said]) -> bool:
    """Whether most of the words are what others said."""
    azimuth_deg, words = said
    theirs = [
        word
        for other_deg, other_words in others
        if activity <= PLAINLY_PRESENT
        or degrees_apart(other_deg, azimuth_deg) <= NEAR_DEG
        or [word.name for word in other_words] == [word.name for word in words]
        for word in other_words
    ]
    echoed = sum(any(_is_same(word, other) for other in theirs) for word in words)
    return 0 < len(words) <= 2 * echoed


def _is_same(first: TimedWord, second: TimedWord) -> bool:
    shared_s = min(first.end_s, second.end_s) - max(first.start_s, second.start_s)
    shorter_s = min(first.end_s - first.start_s, second.end_s - second.start_s)
    return first.name == second.name and shared_s > IN_TIME * shorter_s
