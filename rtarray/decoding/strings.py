"""From one talker's best path to digit strings: where they end, and which are to be believed."""

import math
from typing import NamedTuple

import msgspec

from rtarray.acoustic.units import FILLER
from rtarray.acoustic.vocabulary import DIGIT_OF
from rtarray.decoding.trail import SETTLED_S, Piece, Trail

CONTEXT_S = 0.45  # other speech this close to a string puts it in a sentence
SENTENCE_S = 0.1  # how much of it
PATIENT_PAUSE_S = 2.5  # the pause that ends a string which is short of its expected length
HOPELESS, SURE = 0.03, 0.98  # the posteriors between which a word is in doubt
MAX_WORDS = 200  # a longer string comes in pieces


class String(NamedTuple):
    words: list[Piece]
    is_in_sentence: bool
    is_closed: bool
    talk: float = 0.0  # the share of the talker's last seconds that was other speech


class Rules(msgspec.Struct, frozen=True):
    """A model's settings. Thresholds apply to the mean of the words' posteriors."""

    pause_s: float  # that ends a string
    alone: tuple[float, ...]  # threshold for 1, 2, ... words; the last is for any more
    in_sentence: tuple[float, ...]  # likewise, with other speech beside or between them
    dominance_weight: float  # for one word; a longer string speaks for itself
    calibration: tuple[float, float]  # slope and offset, from posterior to confidence, in log-odds
    talk_weight: float = 0.0  # for one word: from someone in conversation, it is more in doubt
    least_dominance: float = -0.3  # a short word gives little activity, yet may be clear
    clear: float = 0.85  # a posterior that is believed however much its talker has just said

    def __post_init__(self) -> None:
        if not self.alone or not self.in_sentence:
            raise ValueError("a list of thresholds is empty")

    def believes(self, string: String, dominance: float) -> bool:
        """`dominance` is the talker's activity less that of the most active other, from -1 to 1.

        Faint digits under someone else's speech are mostly what the beam left of that. But to be
        the only one talking says nothing of which words of a sentence are digits.
        """
        words, thresholds = string.words, self.alone
        dominance = max(dominance, self.least_dominance)
        if string.is_in_sentence:
            thresholds, dominance = self.in_sentence, min(dominance, 0)
        posterior = sum(word.posterior for word in words) / len(words)
        threshold = thresholds[min(len(words), len(thresholds)) - 1]
        doubt = self.talk_weight * string.talk / len(words)
        threshold += min(doubt, max(0, self.clear - threshold))
        return posterior + self.dominance_weight * dominance / len(words) >= threshold

    def may_believe(self, string: String) -> bool:
        """Whether a better hearing of its words might get it believed."""
        is_barred = string.is_in_sentence and len(string.words) == 1 and self.in_sentence[0] > 1
        return not is_barred and max(word.posterior for word in string.words) > HOPELESS

    def confidence(self, posterior: float) -> float:
        log_odds = math.log((posterior + 1e-3) / (1 - posterior + 1e-3))
        return 0.5 + 0.5 * math.tanh((self.calibration[0] * log_odds + self.calibration[1]) / 2)


class Listener:
    """Groups a trail's digits into strings, which hold `length` of them if that is given."""

    def __init__(self, trail: Trail, rules: Rules, length: int | None) -> None:
        self._trail, self._rules, self._length = trail, rules, length
        self._closed_s = -math.inf  # the end of the last string

    def strings(self, is_last: bool = False) -> list[String]:
        """Those that the trail's latest steps close, and then the open one, if there is one."""
        trail, closed_s = self._trail, self._closed_s
        strings = self._grouped(is_last)
        if strings and trail.review(self._doubtful(strings)):
            self._closed_s = closed_s
            strings = self._grouped(is_last)
        is_open = strings and not strings[-1].is_closed
        needed_s = strings[-1].words[0].start_s if is_open else trail.now_s - SETTLED_S
        trail.forget(needed_s - 2 * CONTEXT_S)
        return [s for s in strings if not s.is_closed or len(s.words) >= (self._length or 0)]

    def _grouped(self, is_last: bool) -> list[String]:
        trail, path, now_s = self._trail, self._trail.pieces(), self._trail.now_s
        limit, groups = self._length or MAX_WORDS, list[list[Piece]]()
        for piece in path:
            if piece.name in DIGIT_OF and piece.start_s + piece.end_s > 2 * self._closed_s:
                if (
                    not groups
                    or len(groups[-1]) == limit
                    or self._has_ended(groups[-1], piece.start_s, path)
                ):
                    groups.append([])
                groups[-1].append(piece)
        strings = []
        for words in groups:
            is_full = len(words) == limit and now_s - words[-1].end_s > 1.5 * trail.step_s
            is_closed = (
                is_last or words is not groups[-1] or is_full or self._has_ended(words, now_s, path)
            )
            strings.append(String(words, _is_in_sentence(words, path), is_closed, trail.talk))
            if is_closed:
                self._closed_s = words[-1].end_s
        return strings

    def _doubtful(self, strings: list[String]) -> list[Piece]:
        """The words that are well over, and of which a review could change what is published."""
        over_s = self._trail.now_s - self._rules.pause_s
        return [
            word
            for string in filter(self._rules.may_believe, strings)
            for word in string.words
            if (string.is_closed or word.end_s < over_s) and word.posterior < SURE
        ]

    def _has_ended(self, words: list[Piece], at_s: float, path: list[Piece]) -> bool:
        """Whether a word that started at `at_s` would begin a new string."""
        pause_s = at_s - words[-1].end_s
        if pause_s <= self._rules.pause_s or not self._length:
            return pause_s > self._rules.pause_s
        # Short of its length, a string may wait longer. But a doubtful digit, one from a
        # conversation or one too many must not become the start of the next string.
        return (
            pause_s > PATIENT_PAUSE_S
            or _other_speech_s(path, words[-1].end_s, at_s) > CONTEXT_S
            or not self._rules.believes(
                String(words, _is_in_sentence(words, path), False, self._trail.talk), 0
            )
            or words[0].start_s - self._closed_s < self._rules.pause_s
        )


def _is_in_sentence(words: list[Piece], path: list[Piece]) -> bool:
    return (
        _other_speech_s(path, words[0].start_s - CONTEXT_S, words[-1].end_s + CONTEXT_S)
        > SENTENCE_S
    )


def _other_speech_s(path: list[Piece], start_s: float, end_s: float) -> float:
    return sum(
        max(0.0, min(p.end_s, end_s) - max(p.start_s, start_s)) for p in path if p.name == FILLER
    )
