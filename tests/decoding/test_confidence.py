"""Word confidence: its features, its arithmetic and its training."""

from itertools import pairwise

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

from rtarray.acoustic.perceptron import Perceptron
from rtarray.acoustic.units import FILLER, SILENCE, Graph, Unit
from rtarray.decoding.confidence import WORD_FEATURES, word_features
from rtarray.decoding.search import HORIZON, Search, Segment

EMISSIONS = {"one": (0, 1, 2), "two": (3, 3, 4, 4), SILENCE: (5,), FILLER: (6, 6)}
GRAPH = Graph([Unit(n, e, (0.0,) * len(e), (0.0,) * len(e), -1.0) for n, e in EMISSIONS.items()])


def literal_word_features(posteriors, parts, start, end):
    steps = len(posteriors)
    silent = np.tile(np.eye(7)[5], (HORIZON, 1))
    known = dict(enumerate(np.vstack([silent, posteriors])[-HORIZON:], steps - HORIZON))
    inside = [start + (end - start) * k // 4 for k in range(5)]
    edges = [start - 160, start - 60, start - 20, start - 6, *inside, end + 3, end + 7, end + 12]
    out = []
    for first, last in pairwise(edges):
        first = np.clip(first, min(known), max(known))
        mean = np.mean([known[t] for t in range(first, last) if t in known] or [known[first]], 0)
        others = [emission for emission in range(5) if emission not in parts]
        shares = np.array([mean[parts].sum(), mean[5], mean[6], mean[others].sum()])
        out += [*(2 * shares - 0.5), *(np.log(shares + 0.01) / 2 + 1)]
    heard = np.array([known[t][parts] for t in range(start, end) if t in known])
    peaks = heard.max(axis=0)
    out += [2 * peak - 1 for peak in (peaks.min(), peaks.mean(), peaks[0], peaks[-1])]
    out += [np.log(heard.sum(axis=0).min() + 0.01), np.log(end - start) - 2.3]
    return [*out, min(steps - end, 12) / 6 - 1, steps == end]


@given(st.integers(1, 700), st.integers(1, 300), st.integers(0, 50), st.integers(0, 1))
def test_word_features_against_their_literal_form(start, length, age, unit):
    start, end = start - 1, start - 1 + length
    posteriors = np.random.default_rng(start).dirichlet([0.5] * 7, end + age)
    search = Search(GRAPH)
    for piece in np.array_split(np.log(posteriors + 1e-30, dtype=np.float32), 5):
        search.push(piece)
    np.testing.assert_allclose(
        word_features(search, Segment(unit, start, end, 0.0)),
        literal_word_features(posteriors, [[0, 1, 2], [3, 4]][unit], start, end),
        atol=1e-3,
    )


def test_the_chance_against_its_literal_form():
    rng = np.random.default_rng(0)
    hidden, last = rng.normal(0, 0.2, (WORD_FEATURES + 1, 8)), rng.normal(0, 0.2, (9, 1))
    seen = rng.normal(size=WORD_FEATURES).astype(np.float32)
    literal = np.maximum(seen @ hidden[:-1] + hidden[-1], 0) @ last[:-1] + last[-1]
    classifier = Perceptron({"a_hidden": hidden, "a_last": last}, "a", WORD_FEATURES)
    assert classifier(seen) == pytest.approx(scipy.special.expit(literal[0]), abs=1e-5)


def test_a_path_asked_for_from_before_the_start_begins_at_the_start():
    search = Search(GRAPH)
    search.push(np.zeros((5, 7), np.float32))
    assert search.best_path(-20) == search.best_path(0)


def test_it_learns_what_the_mean_posterior_cannot_tell(torch):
    """The wrong words here are as clear as the right ones, but other speech follows them."""
    from rtarray.lab.train.confidence import cases
    from rtarray.lab.train.perceptron import fit_perceptron

    def examples(seed):
        rng, heard, said = np.random.default_rng(seed), [], []
        for is_right in rng.random(100) < 0.5:
            word, pause = [0, 0, 1, 1, 2, 2], [5] * rng.integers(10, 20)
            heard += [*pause, *word, *[5 if is_right else 6] * 6]
            said += [*pause, *(word if is_right else [6] * 6), *[5 if is_right else 6] * 6]
        scores = np.log(0.93 * np.eye(7)[heard] + 0.01, dtype=np.float32)
        return list(cases(scores, np.repeat(said, 2), GRAPH))

    classifier = Perceptron(fit_perceptron(examples(0), "a", 32, 100, 0.1), "a", WORD_FEATURES)
    over = [(classifier(seen), is_right) for seen, is_right in examples(1) if not seen[-1]]
    assert 50 < sum(is_right for _, is_right in over) < len(over) - 50
    assert all((chance > 0.5) == is_right for chance, is_right in over)
