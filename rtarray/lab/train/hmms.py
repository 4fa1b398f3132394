"""Whole-word GMM-HMMs, trained by hmmlearn on words that are cut out, realigned and cut again."""

import logging
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from hmmlearn.base import BaseHMM
from hmmlearn.hmm import GMMHMM
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from rtarray.acoustic.gaussians import Mixtures
from rtarray.acoustic.phones import CLASSES_OF
from rtarray.acoustic.units import FILLER, SILENCE, Unit
from rtarray.acoustic.vocabulary import WORDS
from rtarray.lab.data.alignment import AlignedWord
from rtarray.lab.progress import track
from rtarray.lab.train.targets import frame_at

MOST_TOKENS = 2000  # of one word, phone or pause
LEAST_VARIANCE = 1e-3  # without it, features on their floor would leave a Gaussian none
FEWEST_FRAMES = 20  # for each Gaussian
Cut = tuple[str, int, int]  # a digit word, a phone of another word, or silence; and its frames


@dataclass
class Example:
    features: np.ndarray  # (frames, features)
    cuts: list[Cut]


@dataclass(frozen=True)
class Recipe:
    mixes: int
    iterations: int  # of Baum-Welch
    word_entry: float = 0.0
    filler_entry: float = 0.0
    move_scale: float = 1.0  # of the log-probabilities of transitions
    silence_bonus: float = 0.0  # per frame; keeps words from stretching where there is no evidence


def first_cuts(words: list[AlignedWord], frames: int) -> list[Cut]:
    """From the teacher's alignment."""
    cuts, reached = [], 0
    for word in words:
        cuts.append((SILENCE, reached, frame_at(word.start_s)))
        if word.text in WORDS:
            cuts.append((word.text, frame_at(word.start_s), frame_at(word.end_s)))
        elif word.text != "o":
            cuts += [(p.name, frame_at(p.edges_s[0]), frame_at(p.edges_s[-1])) for p in word.phones]
        reached = frame_at(word.end_s)
    return [
        (name, a, min(b, frames))
        for name, a, b in [*cuts, (SILENCE, reached, frames)]
        if a < min(b, frames)
    ]


def _states_of(name: str) -> int:
    return 2 * len(CLASSES_OF[name]) + 2 if name in WORDS else 1


def _segmental(tokens: list[np.ndarray], states: int, mixes: int) -> GMMHMM:
    """A start for Baum-Welch: divide tokens evenly, fit each state, divide again, and so on."""
    hmm = GMMHMM(states, mixes, init_params="", params="tmcw", random_state=0, tol=0)
    frames, lengths = np.concatenate(tokens), [len(token) for token in tokens]
    path = np.concatenate([np.arange(length) * states // length for length in lengths])
    hmm.startprob_ = np.eye(states)[0]
    for size in (1, 2, 4, mixes) if states > 1 else (mixes,):
        mixture = GaussianMixture(
            size, covariance_type="diag", reg_covar=LEAST_VARIANCE, max_iter=12, random_state=0
        )
        fitted = [clone(mixture).fit(frames[path == state]) for state in range(states)]
        parameters = [
            np.array([getattr(f, key) for f in fitted])
            for key in ("weights_", "means_", "covariances_")
        ]
        leave = len(tokens) / np.bincount(path) * (np.arange(states) < states - 1)
        hmm.transmat_ = np.diag(1 - leave) + np.diag(leave[:-1], k=1)
        if size < mixes:
            scores = Mixtures(*parameters).score_plainly(frames)
            path = forced(scores, lengths, hmm.startprob_, hmm.transmat_, ends=1)
    hmm.weights_, hmm.means_, hmm.covars_ = parameters
    # Weak priors, so that a Gaussian which loses its frames stays as it was.
    hmm.covars_prior, hmm.covars_weight = 0.0, 1.5 * hmm.covars_
    hmm.weights_prior, hmm.means_prior, hmm.means_weight = 1.1, hmm.means_, 0.1
    return hmm


def fit_hmms(
    examples: list[Example],
    mixes: int,
    iterations: int,
    states_of: Callable[[str], int] = _states_of,
) -> dict[str, GMMHMM]:
    """One for each word, for silence and for each phone of other words."""
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)  # priors make it doubt its convergence
    warnings.simplefilter("ignore", ConvergenceWarning)  # a start need not converge
    tokens: dict[str, list[np.ndarray]] = defaultdict(list)
    hmms = {}
    for example in examples:
        for name, start, end in example.cuts:
            if end - start >= states_of(name) and len(tokens[name]) < MOST_TOKENS:
                tokens[name].append(example.features[start:end])
    for name in track(sorted(tokens), "Fitting HMMs"):
        frames, states = np.concatenate(tokens[name]), states_of(name)
        if name not in WORDS and len(frames) < FEWEST_FRAMES * mixes:
            continue  # a rare phone
        hmm = hmms[name] = _segmental(tokens[name], states, mixes)
        if iterations and states > 1:
            hmm.n_iter = iterations
            hmm.fit(frames, [len(token) for token in tokens[name]])
    return hmms


def forced(
    scores: np.ndarray, lengths: list[int], start: np.ndarray, moves: np.ndarray, ends: int
) -> np.ndarray:
    """The best states for sequences that must finish in one of the last `ends` states."""
    hmm, scores = Scored(len(start)), scores.astype(float)
    hmm.startprob_, hmm.transmat_ = start, moves / moves.sum(axis=1, keepdims=True)
    scores[np.cumsum(lengths) - 1, :-ends] = -1e9
    return np.asarray(hmm.predict(scores, lengths))


def forced_with_pauses(scores: np.ndarray, is_pause: np.ndarray) -> np.ndarray:
    """The best way through a chain of states, (frames, states), that starts and ends with a pause.
    A pause is one state, and may be skipped.
    """
    states = np.eye(len(is_pause))
    moves = states + np.eye(len(is_pause), k=1)
    for pause in np.flatnonzero(is_pause)[1:-1]:
        moves[pause - 1, pause + 1] = 1
    return forced(scores, [len(scores)], states[:2].mean(axis=0), moves, ends=2)


def assembled(
    hmms: dict[str, GMMHMM], recipe: Recipe
) -> tuple[tuple[Unit, ...], dict[str, np.ndarray]]:
    """The digit loop and its mixtures. The filler is a loop of one-state phones."""
    units, first = [], 0
    for name, hmm in hmms.items():
        emissions, stay = (
            tuple(range(first, first + hmm.n_components)),
            np.diag(hmm.transmat_).copy(),
        )
        first += hmm.n_components
        stay[-1] = 0.7  # hmmlearn's last state has no way out to learn
        entry = recipe.word_entry if name in WORDS else 0.0
        if name not in (*WORDS, SILENCE):
            name, emissions, stay, entry = (
                FILLER,
                emissions * 2,
                np.repeat(stay, 2),
                recipe.filler_entry,
            )
        stay, bonus = stay.clip(0.05, 0.95), recipe.silence_bonus * (name == SILENCE)
        moves = (tuple((recipe.move_scale * np.log(p) + bonus).tolist()) for p in (stay, 1 - stay))
        units.append(Unit(name, emissions, next(moves), next(moves), entry))
    arrays = {
        key: np.concatenate([getattr(hmm, attribute) for hmm in hmms.values()]).astype(np.float32)
        for key, attribute in [
            ("weights", "weights_"),
            ("means", "means_"),
            ("variances", "covars_"),
        ]
    }
    return tuple(units), arrays


class Scored(BaseHMM):  # type: ignore[misc]
    """An HMM whose observations are their own log-likelihoods, (frames, states)."""

    def _compute_log_likelihood(self, scores: np.ndarray) -> np.ndarray:
        return scores


def realigned(example: Example, units: tuple[Unit, ...], mixtures: Mixtures) -> list[Cut]:
    """A string's words forced onto it, with a pause allowed before and after each."""
    words = [name for name, _, _ in example.cuts if name != SILENCE]
    named = {unit.name: unit for unit in units}
    chain = [named[name] for word in words for name in (SILENCE, word)] + [named[SILENCE]]
    emissions = np.concatenate([unit.emissions for unit in chain])
    owners = np.repeat(range(len(chain)), [len(unit.emissions) for unit in chain])
    scores = mixtures.score_plainly(example.features)[:, emissions]
    path = owners[forced_with_pauses(scores, owners % 2 == 0)]
    edges = np.searchsorted(path, range(len(chain) + 1)).tolist()
    return [(u.name, a, b) for u, a, b in zip(chain, edges, edges[1:], strict=False) if a < b]


def train_hmms(examples: list[Example], recipe: Recipe) -> dict[str, GMMHMM]:
    """Fitted again once the strings are realigned."""
    units, arrays = assembled(fit_hmms(examples, min(recipe.mixes, 8), 0), recipe)
    mixtures = Mixtures(**arrays)
    for example in track(examples, "Realigning"):
        names = {name for name, _, _ in example.cuts} - {SILENCE}
        if names and names <= set(WORDS):
            example.cuts = realigned(example, units, mixtures)
    return fit_hmms(examples, recipe.mixes, recipe.iterations)
