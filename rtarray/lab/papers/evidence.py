"""The evidence-model paper's experiment: connected digits beside a rival, against reverberation.

It is run in the paper's own conditions, and then with the `evidence` method's departures in turn.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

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
from rtarray.lab.train.hmms import train_hmms
from rtarray.methods.loading import load_recogniser

RT60S_MS, CLOSER_MS = (0, 150, 300, 450, 600), (300, 450)
GAMMAS = (0.25, 0.5, 1.0, 2.0, 4.0)
DB = 20 / np.log(10)  # in a neper
CEPSTRA = cosines(BANDS, 13)
CEPSTRAL_SCALE = 2 * EMISSION_SCALE  # cepstra repeat one another less than bands do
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
    return lambda sound: _searched(graph, CEPSTRAL_SCALE * mixtures.score_plainly(mfccs(sound)))


def _by_evidence(hmms: Hmms) -> Recogniser:
    graph, arrays = digits_only(hmms[0]), {"scale": np.array(EMISSION_SCALE)} | hmms[1]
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
    trial: Trial, gamma: float, clean: Recogniser, echoic: Recogniser, shipped: Recogniser
) -> Iterator[tuple[str, Recogniser, Parameters]]:
    """Each keeps those before it."""
    paper, ours = (
        as_printed(trial, gamma),
        Parameters(*np.hsplit(evidence.evidence(trial.heard), 4)),
    )
    yield "As in the paper", clean, paper
    yield "The beam as the bound", clean, paper._replace(upper=ours.upper)
    yield "Measured leakage", clean, ours._replace(weight=paper.weight)
    yield "Weights from the leakage", clean, ours
    yield "Models with echo", echoic, ours
    yield "The shipped model", shipped, ours


def _variants(trial: Trial, estimated: Parameters) -> dict[str, Parameters]:
    return {
        "Dirac-Uniform": estimated._replace(variance=0 * estimated.variance),
        "Gauss-Uniform": estimated,
        "True variance": estimated._replace(variance=true_error(trial, estimated.mean) ** 2),
    }


def _note_variance(results: Results, rt60_ms: int, trials: list[Trial], gamma: float) -> None:
    """The variance acts in proportion to the weight, so the sizes are weighted by it."""
    printed = [as_printed(trial, gamma) for trial in trials]
    errors = [true_error(trial, own.mean) for trial, own in zip(trials, printed, strict=True)]
    _, variance, weight, _ = (np.concatenate(p).ravel() for p in zip(*printed, strict=True))
    error = np.concatenate(errors).ravel()
    for row, value in {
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
    variances = Results("Equation 21 against the true error of the mean", "RT60, ms")
    stepwise = {ms: Results(f"Each departure in turn, at {ms} ms", "") for ms in CLOSER_MS}

    def trained(describe: Callable[[np.ndarray], np.ndarray], echo_share: float = 0) -> Hmms:
        examples = practice(sampler, utterances, describe, echo_share)
        return train_hmms(examples, replace(RECIPE, mixes=8, iterations=0))

    by_cepstra, model = _by_cepstra(trained(mfccs)), load_recogniser("evidence").model
    describe = partial(log_spectra, rng=np.random.default_rng(1))
    clean, echoic = (_by_evidence(trained(describe, share)) for share in (0, ECHO_SHARE))
    shipped = _by_evidence((model.units, model.arrays))
    for ms in track(RT60S_MS, "First paper"):
        others = recordings(tuning, ms, -(-tests // 4), seed=1)
        gamma, trials = _tuned_gamma(clean, [t for other in others for t in other.trials]), []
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
                    **{system: clean(np.hstack(own)) for system, own in variants.items()},
                }
                for system, digits in heard.items():
                    main.add(system, ms, _errors(trial, digits), len(trial.digits))
            main.add_default(ms, recording.samples, PROFILE, recording.said)
        _note_variance(variances, ms, trials, gamma)
        for trial in trials if ms in stepwise else []:
            for row, recognise, estimated in _departures(trial, gamma, clean, echoic, shipped):
                for column, own in _variants(trial, estimated).items():
                    errors = _errors(trial, recognise(np.hstack(own)))
                    stepwise[ms].add(row, column, errors, len(trial.digits))
    return [main, variances, *stepwise.values()]
