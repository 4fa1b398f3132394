"""Equations 13 to 21 of the evidence-model paper."""

import numpy as np
import pytest
import scipy.special
from hmmlearn.hmm import GMMHMM
from scipy.stats import norm

from rtarray.acoustic import gaussians
from rtarray.frontend.features import evidence
from rtarray.frontend.features.mel import MelBank
from rtarray.frontend.stft import BINS
from rtarray.lab.papers import evidence as experiment
from rtarray.lab.papers.evidence_trials import Trial


@pytest.fixture
def parameters():
    rng = np.random.default_rng(0)
    return (
        rng.dirichlet(np.ones(3), 19),
        rng.uniform(0, 3, (19, 3, 6)),
        rng.uniform(0.3, 2, (19, 3, 6)),
    )


def test_plain_scores_are_hmmlearns(parameters):
    hmm = GMMHMM(19, 3)
    hmm.weights_, hmm.means_, hmm.covars_ = parameters
    features = np.random.default_rng(1).uniform(0, 3, (5, 6)).astype(np.float32)
    scores = gaussians.Mixtures(*parameters).score_plainly(features)
    np.testing.assert_allclose(scores, hmm._compute_log_likelihood(features), atol=1e-3)


@pytest.mark.parametrize("uncertainty", [0, 1], ids=["dirac-uniform", "gauss-uniform"])
def test_scores_under_evidence(parameters, uncertainty):
    mean, variance, weight = np.random.default_rng(1).uniform(0, 1, (3, 4, 6)).astype(np.float32)
    mean, variance, upper = 3 * mean, uncertainty * variance, 3 * mean[:, :3] + 1
    scores = gaussians.Mixtures(*parameters).score(mean, variance, weight, upper)
    c, mu, sigma2 = parameters
    for t, state in np.ndindex(scores.shape):
        reliable = norm.pdf(mean[t], mu[state], np.sqrt(sigma2[state] + variance[t]))
        unreliable = np.full((3, 6), gaussians.UNBOUNDED_DENSITY)
        unreliable[:, :3] = (
            norm.cdf(upper[t], mu[state, :, :3], np.sqrt(sigma2[state, :, :3])) / upper[t]
        )
        literal = c[state] @ (weight[t] * reliable + (1 - weight[t]) * unreliable).prod(axis=1)
        assert scores[t, state] == pytest.approx(np.log(literal), abs=5e-3)


def test_deltas_are_the_slope_of_a_fitted_line():
    values = np.random.default_rng(0).normal(size=(7, 2))
    literal = [np.polyfit(range(5), values[t : t + 5], 1)[0] for t in range(3)]
    np.testing.assert_allclose(gaussians.slopes(values), literal, atol=1e-6)


@pytest.mark.parametrize("reach", [1, 2])
def test_mel_filters(reach):
    bank, values = (
        MelBank(30, 60, 7450, reach),
        np.random.default_rng(0).random((3, BINS), np.float32),
    )
    np.testing.assert_allclose(bank(values), values @ bank.filters.T, rtol=1e-5)
    np.testing.assert_allclose(bank.filters.sum(axis=1), 1, rtol=1e-5)


def test_evidence_parameters():
    target, others, mask = np.random.default_rng(0).random((3, 3, BINS), np.float32)
    leak, filters = 0.4 * others, evidence.MEL.filters.T
    heard = evidence.Separated(target, others, leak, mask, 100.0)
    found = np.split(evidence.evidence(heard), 4, axis=1)

    def equation_19(magnitudes):
        return np.log(np.maximum(magnitudes @ filters * 10 ** (evidence.RANGE_DB / 20) / 10, 1))

    leak_free = np.maximum(target - leak, 0.01 * target)
    eta = 4 * np.log((target @ filters) / (2.5 * leak @ filters))
    variance = (1 / (1 + np.exp(eta))) ** 2 * (equation_19(leak_free) - equation_19(target)) ** 2
    weight = 0.3 * mask @ filters + 0.7 * scipy.special.expit(eta)
    np.testing.assert_allclose(
        found, [equation_19(target), variance, weight, equation_19(target)], atol=1e-4
    )


def test_leakage_is_measured_while_the_talker_is_silent():
    others = np.random.default_rng(0).random((40, 256), np.float32)
    speaking = np.float32(np.arange(40) % 4 < 2)[:, None].repeat(256, axis=1)
    gamma = evidence.Leakage().push(0.1 * others + 5 * speaking, others, speaking)
    np.testing.assert_allclose(gamma, 0.1, atol=0.005)


def test_the_experiment_has_the_parameters_as_printed():
    target, others, mask, mic = np.random.default_rng(0).random((4, 3, BINS), np.float32)
    trial = Trial("1", evidence.Separated(target, others, 0 * others, mask, 1.0), 2 * mic, target)
    found, filters = experiment.as_printed(trial, 0.5), evidence.MEL.filters.T
    eta = 20 * np.log10((target @ filters) / (others @ filters))
    leak_free = np.maximum(target - 0.5 * others, 0.01 * target) @ filters
    variance = (np.log(leak_free / (target @ filters)) / (1 + np.exp(eta))) ** 2
    np.testing.assert_allclose(found[1:3], [variance, mask @ filters], atol=1e-4)
    np.testing.assert_allclose(
        found.upper - found.mean, np.log(2 * mic @ filters / (target @ filters)), atol=1e-4
    )


def test_the_true_error_ignores_the_beams_gain():
    dry = np.random.default_rng(0).uniform(1, 2, (40, BINS)).astype(np.float32)
    dry[20:] *= 10
    added = np.where(np.arange(40) < 20, 0.7, 0)[:, None] * np.ones(evidence.BANDS)
    mean = np.log(evidence.MEL(dry)) + 2 + added
    np.testing.assert_allclose(
        experiment.true_error(Trial("1", None, dry, dry), mean), added, atol=1e-5
    )
