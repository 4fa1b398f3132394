"""From one talker's best path to digit strings: where they end, and which are to be believed."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from rtarray.speech.grammar import FILLER
from rtarray.speech.judge import Judge, Record
from rtarray.speech.viterbi import Graph, Search
from rtarray.speech.vocabulary import DIGIT_OF

SETTLED_S = 1.5  # older parts of the path no longer change
CONTEXT_S = 0.45  # other speech this close to a string puts it in a sentence
SENTENCE_S = 0.1  # how much of it
PATIENT_PAUSE_S = 2.5  # the pause that ends a string which is short of its expected length
TALK_MEMORY_S = 6.0
MAX_WORDS = 200  # a longer string comes in pieces


class Piece(NamedTuple):
    """A word, a silence or some other speech."""

    name: str
    start_s: float
    end_s: float
    posterior: float  # by the judge, for a digit in a model that has one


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

    def confidence(self, posterior: float) -> float:
        log_odds = math.log((posterior + 1e-3) / (1 - posterior + 1e-3))
        return 0.5 + 0.5 * math.tanh((self.calibration[0] * log_odds + self.calibration[1]) / 2)


class Listener:
    """Follows one talker from `start_s`, in steps of `step_s`."""

    def __init__(
        self,
        graph: Graph,
        rules: Rules,
        start_s: float,
        step_s: float,
        length: int | None,
        judge: Judge | None = None,
    ) -> None:
        self._judge, self._record = judge, Record(graph) if judge else None
        self._search, self._names = Search(graph), [unit.name for unit in graph.units]
        self._rules, self._length = rules, length
        self._start_s, self._step_s = start_s, step_s
        self._settled: list[Piece] = []
        self._settled_step, self._talk = 0, 0.0
        self._closed_s = -math.inf  # the end of the last string

    def push(self, scores: np.ndarray, is_last: bool = False) -> list[String]:
        """The strings that these scores close, and then the open one, if there is one."""
        self._search.push(scores)
        if self._record:
            self._record.push(scores)
        path = self._path()
        now_s = self._start_s + self._search.steps * self._step_s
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
            is_full = len(words) == limit and now_s - words[-1].end_s > 1.5 * self._step_s
            is_closed = (
                is_last or words is not groups[-1] or is_full or self._has_ended(words, now_s, path)
            )
            if not (is_closed and self._length and len(words) < self._length):
                strings.append(String(words, _is_in_sentence(words, path), is_closed, self._talk))
            if is_closed:
                self._closed_s = words[-1].end_s
        is_open = strings and not strings[-1].is_closed
        keep_s = (groups[-1][0].start_s if is_open else now_s - SETTLED_S) - 2 * CONTEXT_S
        self._settled = [piece for piece in self._settled if piece.end_s > keep_s]
        return strings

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
                String(words, _is_in_sentence(words, path), False, self._talk), 0
            )
            or words[0].start_s - self._closed_s < self._rules.pause_s
        )

    def _path(self) -> list[Piece]:
        """The settled pieces and the best guess at the rest."""
        unsettled = []
        for segment in self._search.best_path(self._settled_step):
            unit, start, end, posterior = segment
            name = self._names[unit]
            if name in DIGIT_OF and start + end < 2 * self._settled_step:
                continue  # a late change of mind about what is already settled
            if name in DIGIT_OF and self._judge and self._record:
                posterior = self._judge(self._record.clues(segment))
            start_s = self._start_s + max(start, self._settled_step) * self._step_s
            piece = Piece(name, start_s, self._start_s + end * self._step_s, posterior)
            if (self._search.steps - end) * self._step_s > SETTLED_S:
                self._settled.append(piece)
                self._settled_step = end
                keep = math.exp((piece.start_s - piece.end_s) / TALK_MEMORY_S)
                self._talk = keep * self._talk + (1 - keep) * (name == FILLER)
            else:
                unsettled.append(piece)
        return self._settled + unsettled


def _is_in_sentence(words: list[Piece], path: list[Piece]) -> bool:
    return (
        _other_speech_s(path, words[0].start_s - CONTEXT_S, words[-1].end_s + CONTEXT_S)
        > SENTENCE_S
    )


def _other_speech_s(path: list[Piece], start_s: float, end_s: float) -> float:
    return sum(
        max(0.0, min(p.end_s, end_s) - max(p.start_s, start_s)) for p in path if p.name == FILLER
    )
