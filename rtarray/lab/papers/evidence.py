"""The evidence-model paper's experiment: connected digits beside a rival, against reverberation."""

import numpy as np

from rtarray.acoustic.gaussians import Mixtures
from rtarray.acoustic.units import Graph
from rtarray.acoustic.vocabulary import DIGIT_OF
from rtarray.decoding.path import BestPath
from rtarray.frontend.features import evidence
from rtarray.frontend.features.evidence import BANDS, MEL, EvidenceFeatures, log_mel, loudest_power
from rtarray.frontend.features.mel import cosines
from rtarray.frontend.microphones import geometry_of
from rtarray.frontend.spatial.geometry import Geometry, Place, degrees_apart
from rtarray.frontend.spatial.localisation import BINS
from rtarray.frontend.stft import BLOCK_FRAMES
from rtarray.lab.evaluate.scoring import confusions
from rtarray.lab.papers.common import Results, batches, digits_only, frames_of
from rtarray.lab.progress import track
from rtarray.lab.simulate.recordings import HISS_DB, Conditions, Material, places_for
from rtarray.lab.simulate.rooms import Room
from rtarray.lab.simulate.scenes import capsules
from rtarray.lab.simulate.utterances import UtteranceSampler
from rtarray.lab.train.evidence import (
    EMISSION_SCALE,
    RECIPE,
    practice_turn,
    spectra_of,
    with_deltas,
)
from rtarray.lab.train.hmms import Example, first_cuts, train_hmms
from rtarray.methods.loading import load_recogniser
from rtarray.profile import load_profile

RT60S_MS = (0, 150, 300, 450, 600)
STRINGS_IN_A_ROOM = 10
CEPSTRA = cosines(BANDS, 13)
CEPSTRAL_SCALE = 2 * EMISSION_SCALE  # cepstra repeat one another less than bands do
RELIABLE = 0.5  # nepers over the clean feature, up to which the oracle trusts one


def mfccs(spectrum: np.ndarray) -> np.ndarray:
    """Of one utterance, with its mean removed, and their deltas."""
    mel = MEL(np.abs(spectrum))
    cepstra = log_mel(mel, loudest_power(mel) + 1e-9) @ CEPSTRA
    return with_deltas(cepstra - cepstra.mean(axis=0))


def _cepstral_model(sampler: UtteranceSampler, utterances: int) -> tuple[Graph, Mixtures]:
    """Trained just as the log-spectral model is."""
    rng, examples = np.random.default_rng(0), []
    for turn in (practice_turn(sampler, rng) for _ in range(utterances)):
        features = mfccs(spectra_of(turn.samples[:, None])[:, 0])
        examples.append(Example(features, first_cuts(turn.words, len(features))))
    units, arrays = train_hmms(examples, RECIPE)
    return digits_only(units), Mixtures(**arrays)


def _heard(graph: Graph, scores: np.ndarray) -> str:
    path = BestPath(graph, 0.016, None)
    for piece in np.array_split(np.ascontiguousarray(scores, np.float32), len(scores) // 16 + 1):
        path.push(piece)
        words = path.since(0)
    return "".join(DIGIT_OF.get(word.name, "") for word in words)


def _followed(
    spectra: np.ndarray, geometry: Geometry, place: Place
) -> tuple[np.ndarray, np.ndarray]:
    """The evidence and the beam of whoever is nearest the target, as the paper picks them."""
    front = EvidenceFeatures(geometry)
    features = np.zeros((len(spectra), evidence.WIDTH), np.float32)
    beam = spectra[:, 0, :BINS].copy()
    for start in range(0, len(spectra), BLOCK_FRAMES):
        heard = front.push(spectra[start : start + BLOCK_FRAMES])
        apart = {t: float(degrees_apart(t.place.azimuth_deg, place.azimuth_deg)) for t in heard}
        if apart and apart[talker := min(apart, key=apart.__getitem__)] < 20:
            end, count = start + BLOCK_FRAMES - front.lag_frames, len(heard[talker])
            features[end - count : end], beam[end - count : end] = (
                heard[talker],
                front.sound(talker, count),
            )
    return features, beam


def _oracle(features: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """Weights and variances from the dry speech, brought to the beam's level."""
    mean, _, _, upper = np.hsplit(features, 4)
    truth = np.log(MEL(np.abs(clean)) + 1e-9)
    is_loud = truth > np.quantile(truth, 0.95)
    excess = mean - np.maximum(truth + np.median((mean - truth)[is_loud]), 0)
    return np.hstack([mean, excess**2, excess < RELIABLE, upper]).astype(np.float32)


def experiment(
    sampler: UtteranceSampler, material: Material, utterances: int, tests: int
) -> Results:
    results = Results("Connected digits beside a second talker", "RT60, ms")
    profile, spectral = load_profile("linear6"), load_recogniser("evidence")
    geometry, graph = geometry_of(profile), digits_only(spectral.model.units)
    cepstral_graph, mixtures = _cepstral_model(sampler, utterances)

    def by_cepstra(spectrum: np.ndarray) -> str:
        return _heard(cepstral_graph, CEPSTRAL_SCALE * mixtures.score_plainly(mfccs(spectrum)))

    def by_evidence(features: np.ndarray) -> str:
        return _heard(graph, spectral.scorer().push({1: features})[1])

    strings = [index for index, (_, words) in enumerate(material.strings) if len(words) > 1]
    rooms = list(enumerate(batches(strings, tests, STRINGS_IN_A_ROOM)))
    for rt60_ms, (seed, chosen) in track([(t, r) for t in RT60S_MS for r in rooms], "First paper"):
        rng = np.random.default_rng(seed)
        places = places_for(geometry, Conditions(), rng)
        dry, said = material.recital(chosen, places[0].azimuth_deg, rng)
        rival = material.reading(len(dry), rng)
        room = Room(profile.positions_m, places, 0, rt60_ms / 1000, rng)
        samples = capsules(room.hear(0, dry) + room.hear(1, rival), HISS_DB, -10, rng)
        spectra = spectra_of(samples)
        clean = spectra_of(0.01 * np.roll(dry, room.delay(0))[:, None])[:, 0]
        features, beam = _followed(spectra, geometry, places[0])
        for string in said:
            span = frames_of(string)
            heard = {
                "One microphone, MFCC": by_cepstra(spectra[span, 0]),
                "Beamformer, MFCC": by_cepstra(beam[span]),
                "Dirac-Uniform": by_evidence(
                    features[span] * np.repeat([1, 0, 1, 1], BANDS).astype("f")
                ),
                "Gauss-Uniform": by_evidence(features[span]),
                "Oracle evidence": by_evidence(_oracle(features[span], clean[span])),
            }
            for system, digits in heard.items():
                results.add(
                    system, rt60_ms, len(confusions(string.digits, digits)), len(string.digits)
                )
        results.add_default(rt60_ms, samples, profile, said)
    return results
