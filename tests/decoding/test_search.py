"""The Viterbi search, and the strings that are made of its path."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtarray.acoustic.units import FILLER, SILENCE, Unit
from rtarray.decoding.search import REVISABLE, Graph, Search
from rtarray.decoding.strings import MAX_WORDS, Listener, Rules, String
from rtarray.decoding.trail import Piece, Trail
from rtarray.lab.train.hmms import Scored

NAMES = {"1": "one", "2": "two", ".": SILENCE, "x": FILLER}
RULES = Rules(
    0.5, alone=(0.5,), in_sentence=(2.0, 2.0, 0.5), dominance_weight=0.25, calibration=(1.0, 0.0)
)
STEP_S = 0.05


def loop(stay=0.6):
    def unit(index, name):
        return Unit(
            name,
            (2 * index, 2 * index + 1),
            (np.log(stay),) * 2,
            (np.log(1 - stay),) * 2,
            np.log(0.25),
        )

    return Graph([unit(index, name) for index, name in enumerate(NAMES.values())])


@given(st.integers(0, 10_000), st.integers(1, 9))
def test_the_path_is_hmmlearns(seed, piece):
    scores = np.random.default_rng(seed).normal(0, 2, (90, 8)).astype(np.float32)
    hmm = Scored(8)
    hmm.startprob_, hmm.transmat_ = np.array([0.25, 0] * 4), 0.6 * np.eye(8)
    for first in range(0, 8, 2):
        hmm.transmat_[first, first + 1], hmm.transmat_[first + 1, ::2] = 0.4, 0.1
    search = Search(loop())
    for start in range(0, 90, piece):
        search.push(scores[start : start + piece])
    units = [s.unit for s in search.best_path(0) for _ in range(s.start, s.end)]
    assert units == (hmm.predict(scores.astype(float)) // 2).tolist()


@given(st.integers(1, 400), st.integers(1, REVISABLE - 1))
def test_a_revised_search_is_one_that_had_those_scores_from_the_start(steps, revised):
    first, second = np.random.default_rng(steps).normal(0, 2, (2, steps, 8)).astype(np.float32)
    changed, direct = Search(loop()), Search(loop())
    changed.push(first)
    changed.revise(second[-revised:])
    direct.push(np.concatenate([first[:-revised], second[-revised:]]))
    assert changed.best_path(0) == direct.best_path(0)


def heard(script, length=None, trail=None):
    """The believed strings of a script whose characters last 0.2 s, and when each closed."""
    trail = trail or Trail(loop(), 0.0, STEP_S)
    listener, closed = Listener(trail, RULES, length), []
    for at, character in enumerate(script, 1):
        first = 2 * list(NAMES).index(character)
        trail.push(np.float32(-10 * (1 - np.eye(8)[[first, first, first + 1, first + 1]])))
        for string in listener.strings(is_last=at == len(script)):
            if string.is_closed and RULES.believes(string, 0):
                closed.append(("".join(str(1 + (w.name == "two")) for w in string.words), at))
    return closed


@pytest.mark.parametrize(
    ("script", "strings"),
    [
        (".1121....", ["1121"]),
        (".12..21....", ["1221"]),
        (".12...21", ["12", "21"]),
        ("....1....", ["1"]),
        ("xxx1xxx", []),
        ("xxx.12xxx", []),
        ("xxx121xxx", ["121"]),
        ("xxx....1....xx", ["1"]),
        ("." * 400 + "21", ["21"]),
    ],
)
def test_strings(script, strings):
    assert [digits for digits, _ in heard(script)] == strings


def test_dominance_helps_only_a_string_that_stands_alone():
    faint, clear = ([Piece("one", 0, 1, posterior)] * 3 for posterior in (0.45, 0.51))
    assert RULES.believes(String(faint, False, True), 1)
    assert not RULES.believes(String(faint, True, True), 1)
    assert not RULES.believes(String(clear, False, True), -1)
    assert RULES.believes(String([Piece("one", 0, 1, 0.6)], False, True), -1)


def test_an_expected_length_closes_at_once_and_waits_through_a_pause():
    assert heard(".12......12......", length=4) == [("1212", 12)]
    assert heard(".121" + "." * 20, length=4) == []
    assert heard(".12.xxxxx.12....", length=4) == []


@pytest.mark.parametrize("before", ["xxx2....", ".11112...."])
def test_a_stray_digit_does_not_shift_the_next_string_of_expected_length(before):
    assert heard(before + "1121....", length=4)[-1][0] == "1121"


def test_an_endless_string_comes_whole_in_pieces_and_memory_is_bounded():
    trail, script = Trail(loop(), 0.0, STEP_S), "122" * 150
    pieces = [digits for digits, _ in heard(script + "." * 500, trail=trail)]
    assert [len(piece) for piece in pieces] == [MAX_WORDS, MAX_WORDS, 50]
    assert "".join(pieces) == script
    assert len(trail.pieces()) < 20
