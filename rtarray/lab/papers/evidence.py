"""The evidence-model paper's experiment: connected digits beside a rival, against reverberation.

It is run in the paper's own conditions, and then with the `evidence` method's departures in turn.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from hmmlearn.hmm import GMMHMM

from rtarray.acoustic.gaussians import EvidenceModel, Mixtures
from rtarray.acoustic.units import Graph, Unit
from rtarray.acoustic.vocabulary import DIGIT_OF
from rtarray.decoding.path import BestPath
from rtarray.frontend.features import evidence
from rtarray.frontend.features.evidence import BANDS, MEL, WIDTH, log_mel, loudest_power
from rtarray.frontend.features.mel import cosines
from rtarray.frontend.stft import HOP_S
from rtarray.lab.evaluate.scoring import confusions
from rtarray.lab.papers.common import Results, digits_only
from rtarray.lab.papers.evidence_trials import PROFILE, Trial, recordings
from rtarray.lab.progress import track
from rtarray.lab.simulate.recordings import Material
from rtarray.lab.simulate.utterances import UtteranceSampler
from rtarray.lab.train.evidence import (
    ECHO_SHARE,
    EMISSION_SCALE,
    RECIPE,
    log_spectra,
    practice,
    with_deltas,
)
from rtarray.lab.train.hmms import Recipe, assembled, train_hmms
from rtarray.methods.loading import load_recogniser

RT60S_MS, CLOSER_MS = (0, 150, 300, 450, 600), (300, 450)
GAMMAS = (0.5, 1.0, 2.0, 4.0)
DB = 20 / np.log(10)  # in a neper
CEPSTRA = cosines(BANDS, 13)
PLAIN = Recipe(mixes=8, iterations=0)  # with no penalty or bonus
RELIABLE = 0.5  # nepers over the clean feature, up to which the oracle trusts one

type Hmms = tuple[tuple[Unit, ...], dict[str, np.ndarray]]
type Recogniser = Callable[[np.ndarray], str]


class Parameters(NamedTuple):
    """Of equation 16, each (frames, bands)."""

    mean: np.ndarray
    variance: np.ndarray
    weight: np.ndarray
    upper: np.ndarray


def as_printed(trial: Trial, gamma: float) -> Parameters:
    """Section 3.2, with eta the beam's level over the others', in decibels."""
    heard = trial.heard._replace(leak=gamma * trial.heard.others)
    mel = MEL(heard.target)
    mean, eta = log_mel(mel, heard.level), DB * np.log((mel + 1e-9) / (MEL(heard.others) + 1e-9))
    variance = evidence.variance_of(heard, mean, evidence.doubt_of(eta))
    return Parameters(mean, variance, MEL(heard.mask), log_mel(MEL(trial.microphone), heard.level))


def true_error(trial: Trial, mean: np.ndarray) -> np.ndarray:
    """Of the mean, against the dry speech brought to the beam's level."""
    truth = np.log(MEL(trial.dry) + 1e-9)
    is_loud = truth > np.quantile(truth, 0.95)
    return np.asarray(mean - np.maximum(truth + np.median((mean - truth)[is_loud]), 0))


def mfccs(spectrum: np.ndarray) -> np.ndarray:
    """Of one utterance, with its mean removed, and their deltas."""
    mel = MEL(np.abs(spectrum))
    cepstra = log_mel(mel, loudest_power(mel) + 1e-9) @ CEPSTRA
    return with_deltas(cepstra - cepstra.mean(axis=0))


def _searched(graph: Graph, scores: np.ndarray) -> str:
    path = BestPath(graph, HOP_S, None)
    for piece in np.array_split(np.ascontiguousarray(scores, np.float32), len(scores) // 16 + 1):
        path.push(piece)
        words = path.since(0)
    return "".join(DIGIT_OF.get(word.name, "") for word in words)


def _by_cepstra(hmms: Hmms) -> Recogniser:
    graph, mixtures = digits_only(hmms[0]), Mixtures(**hmms[1])
    return lambda sound: _searched(graph, mixtures.score_plainly(mfccs(sound)))


def _by_evidence(hmms: Hmms, scale: float = EMISSION_SCALE) -> Recogniser:
    graph, arrays = digits_only(hmms[0]), {"scale": np.array(scale)} | hmms[1]
    model = EvidenceModel(arrays, WIDTH, len(arrays["weights"]))
    return lambda features: _searched(graph, model.scorer().push({1: features.astype("f")})[1])


def _errors(trial: Trial, digits: str) -> int:
    return len(confusions(trial.digits, digits))


def _tuned_gamma(recognise: Recogniser, trials: list[Trial]) -> float:
    return min(
        GAMMAS,
        key=lambda g: sum(_errors(t, recognise(np.hstack(as_printed(t, g)))) for t in trials),
    )


def _departures(
    trial: Trial, gamma: float, recognisers: list[Recogniser]
) -> Iterator[tuple[str, Recogniser, Parameters]]:
    """Each keeps those before it."""
    plain, penalised, echoic, shipped = recognisers
    paper, ours = (
        as_printed(trial, gamma),
        Parameters(*np.hsplit(evidence.evidence(trial.heard), 4)),
    )
    yield "As in the paper", plain, paper
    yield "The beam as the bound", plain, paper._replace(upper=ours.upper)
    yield "Measured leakage", plain, ours._replace(weight=paper.weight)
    yield "Weights from the leakage", plain, ours
    yield "A word penalty", penalised, ours
    yield "Models with echo", echoic, ours
    yield "The shipped model", shipped, ours


def _variants(trial: Trial, estimated: Parameters) -> dict[str, Parameters]:
    return {
        "Dirac-Uniform": estimated._replace(variance=0 * estimated.variance),
        "Gauss-Uniform": estimated,
        "True variance": estimated._replace(variance=true_error(trial, estimated.mean) ** 2),
    }


def _note_variance(
    results: Results, rt60_ms: int, trials: list[Trial], gamma: float, gains: list[int]
) -> None:
    """`gains` are the errors that the variance saved in each string. It acts in proportion to the
    weight, so the deviations are weighted by that.
    """
    per_digit = 100 * len(trials) / sum(len(trial.digits) for trial in trials)
    printed = [as_printed(trial, gamma) for trial in trials]
    errors = [true_error(trial, own.mean) for trial, own in zip(trials, printed, strict=True)]
    _, variance, weight, _ = (np.concatenate(p).ravel() for p in zip(*printed, strict=True))
    error = np.concatenate(errors).ravel()
    for row, value in {
        "Gain over Dirac-Uniform": per_digit * np.mean(gains),
        "Its standard error": per_digit * np.std(gains) / len(gains) ** 0.5,
        "Gamma": gamma,
        "Estimated deviation, dB": DB * np.average(variance, weights=weight) ** 0.5,
        "True deviation, dB": DB * np.average(error**2, weights=weight) ** 0.5,
        "Their correlation, %": 100 * np.corrcoef(variance**0.5, np.abs(error))[0, 1],
    }.items():
        results.note(row, rt60_ms, value)


def experiments(
    sampler: UtteranceSampler, material: Material, tuning: Material, utterances: int, tests: int
) -> list[Results]:
    """Gamma is chosen on the strings of `tuning`, in other rooms."""
    main = Results("Connected digits beside a second talker", "RT60, ms")
    variances = Results("The variance of equation 21", "RT60, ms")
    stepwise = {ms: Results(f"Each departure in turn, at {ms} ms", "") for ms in CLOSER_MS}

    def trained(
        describe: Callable[[np.ndarray], np.ndarray], echo_share: float = 0
    ) -> dict[str, GMMHMM]:
        return train_hmms(practice(sampler, utterances, describe, echo_share), PLAIN)

    by_cepstra = _by_cepstra(assembled(trained(mfccs), PLAIN))
    describe = partial(log_spectra, rng=np.random.default_rng(1))
    clean, model = trained(describe), load_recogniser("evidence").model
    recognisers = [
        plain := _by_evidence(assembled(clean, PLAIN), scale=1),
        _by_evidence(assembled(clean, RECIPE)),
        _by_evidence(assembled(trained(describe, ECHO_SHARE), RECIPE)),
        _by_evidence((model.units, model.arrays)),
    ]
    for ms in track(RT60S_MS, "First paper"):
        others = recordings(tuning, ms, -(-tests // 3), seed=1)
        gamma, trials = _tuned_gamma(plain, [t for other in others for t in other.trials]), []
        gains = []
        for recording in recordings(material, ms, tests, seed=0):
            trials += recording.trials
            for trial in recording.trials:
                variants = _variants(trial, as_printed(trial, gamma))
                known = variants.pop("True variance")
                is_reliable = 1.0 * (true_error(trial, known.mean) < RELIABLE)
                variants["Oracle evidence"] = known._replace(weight=is_reliable)
                heard = {
                    "One microphone, MFCC": by_cepstra(trial.microphone),
                    "Beamformer, MFCC": by_cepstra(trial.heard.target),
                    **{system: plain(np.hstack(own)) for system, own in variants.items()},
                }
                wrong = {system: _errors(trial, digits) for system, digits in heard.items()}
                gains.append(wrong["Dirac-Uniform"] - wrong["Gauss-Uniform"])
                for system, errors in wrong.items():
                    main.add(system, ms, errors, len(trial.digits))
            main.add_default(ms, recording.samples, PROFILE, recording.said)
        _note_variance(variances, ms, trials, gamma, gains)
        for trial in trials if ms in stepwise else []:
            for row, recognise, estimated in _departures(trial, gamma, recognisers):
                for column, own in _variants(trial, estimated).items():
                    errors = _errors(trial, recognise(np.hstack(own)))
                    stepwise[ms].add(row, column, errors, len(trial.digits))
    return [main, variances, *stepwise.values()]
