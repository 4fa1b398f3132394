"""The Viterbi search, and forced alignment."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtarray.acoustic.phones import CLASSES, CLASSES_OF, SAME_SOUND, SILENCE_CLASS, Lexicon
from rtarray.acoustic.units import FILLER, SILENCE, Graph, Unit
from rtarray.decoding import alignment
from rtarray.decoding.search import Search
from rtarray.lab.train.hmms import Scored

NAMES = {"1": "one", "2": "two", ".": SILENCE, "x": FILLER}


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


LEXICON = Lexicon(b"go G OW\ngone G AO N\n")


def scores_of(posteriors):
    """As the network gives them, with the sum of the other sounds after silence."""
    other = posteriors[:, SILENCE_CLASS + 1 :].sum(axis=1)
    return np.log(np.insert(posteriors, SILENCE_CLASS + 1, other, axis=1), dtype=np.float32)


def literal_score(posteriors, words):
    """The best of every way to give the steps, in order, to the words' parts and to pauses."""
    chain = [SILENCE_CLASS]
    for word in words:
        chain += [*(CLASSES_OF.get(word) or LEXICON.classes(word)), SILENCE_CLASS]
    shared = posteriors.copy()
    for own, other in enumerate(SAME_SOUND):
        shared[:, [own, other]] += alignment.MISTAKEN * posteriors[:, [other, own]]
    needed = {state for state, part in enumerate(chain) if part != SILENCE_CLASS}
    return max(
        sum(np.log(shared[t, chain[state]]) for t, state in enumerate(states))
        for states in combinations_with_replacement(range(len(chain)), len(posteriors))
        if needed <= set(states)
    )


@given(st.integers(0, 1000), st.lists(st.sampled_from(["oh", "go"]), max_size=2), st.integers(6, 7))
def test_alignment_against_every_path(seed, words, steps):
    posteriors = np.random.default_rng(seed).dirichlet([3] * CLASSES, steps)
    aligner = alignment.Aligner(LEXICON, scores_of(posteriors))
    found = aligner.align([]).deficit - aligner.align(words).deficit
    literal = literal_score(posteriors, words) - literal_score(posteriors, [])
    assert found == pytest.approx(literal, abs=1e-3)


def test_word_times_even_of_a_word_that_is_not_in_the_lexicon():
    quiet, hiss = [SILENCE_CLASS], [CLASSES - 1]
    parts = [*quiet * 2, *LEXICON.classes("go"), *CLASSES_OF["two"], *quiet, *hiss * 5, *quiet]
    scores = scores_of(0.99 * np.eye(CLASSES)[parts] + 1e-4)
    edges = alignment.Aligner(LEXICON, scores).align(["go", "two", "gon"]).edges
    assert edges == [(2, 5), (5, 8), (9, 14)]
