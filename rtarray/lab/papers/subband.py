"""The sub-band paper's experiments: single digits, 70 cm from its array, in two noises."""

from collections.abc import Iterator

import numpy as np
import scipy.optimize
import scipy.signal

from rtarray.acoustic.bands import weights_of, word_scores
from rtarray.acoustic.gaussians import Mixtures
from rtarray.acoustic.units import Graph
from rtarray.acoustic.vocabulary import DIGIT_OF, WORDS
from rtarray.frontend.features.mel import MelBank, cosines
from rtarray.frontend.features.subband import (
    BAND_OF,
    BANDS,
    EDGES_HZ,
    band_shares,
    cepstra,
    mel_powers,
)
from rtarray.frontend.microphones import geometry_of
from rtarray.frontend.spatial.geometry import Place
from rtarray.frontend.spatial.superdirective import Beamformer, Designer
from rtarray.frontend.stft import BINS, RATE_HZ
from rtarray.lab.evaluate.scoring import Said
from rtarray.lab.papers.common import Results, batches, frames_of
from rtarray.lab.progress import track
from rtarray.lab.simulate.recordings import HISS_DB, Material
from rtarray.lab.simulate.rooms import Room
from rtarray.lab.simulate.scenes import capsules, noise_track
from rtarray.lab.simulate.utterances import UtteranceSampler, joined, varied
from rtarray.lab.train.evidence import spectra_of, with_deltas
from rtarray.lab.train.hmms import Example, Recipe, assembled, first_cuts, fit_hmms
from rtarray.profile import load_profile

PLACE, RT60_S, CENTRE = Place(90, 0.7), 0.25, 4
SNRS_DB = (10, 5, 0, -5, -10)
DIGITS_IN_A_STREAM = 25
NOISE_SOURCES, MACHINES = 8, 2
PRINTED_SHARE = 0.8  # gamma, if equation 14 means what it prints
RECIPE = Recipe(mixes=4, iterations=1, word_entry=0, filler_entry=0, move_scale=1, silence_bonus=0)
FULL_BAND, FULL_COSINES = MelBank(26, EDGES_HZ[0], EDGES_HZ[-1]), cosines(26, 13)


def described(spectrum: np.ndarray) -> list[np.ndarray]:
    """One utterance's MFCCs, less their mean, with deltas: each band's, then the full band's."""
    mel = mel_powers(spectrum)
    level = np.quantile(mel.sum(axis=1), 0.9)
    bands = cepstra(mel, level)
    whole = np.log(FULL_BAND(np.abs(spectrum) ** 2) / level + 3e-6) @ FULL_COSINES
    sets = [*(bands[:, BAND_OF[:-BANDS] == band] for band in range(BANDS)), whole]
    return [with_deltas(values - values.mean(axis=0)) for values in sets]


class Models:
    """Trained on clean speech at the centre microphone."""

    def __init__(self, sampler: UtteranceSampler, room: Room, utterances: int) -> None:
        rng, examples, self._sets = np.random.default_rng(0), [], []
        for _ in range(utterances):
            turn = joined([varied(sampler.lone_digit(rng), rng)], np.array([0.1]))
            heard = room.hear(0, np.pad(turn.samples, (0, RATE_HZ // 4)), [CENTRE])
            sets = described(spectra_of(capsules(heard, HISS_DB, -10, rng))[:, 0])
            examples.append(
                [Example(values, first_cuts(turn.words, len(values))) for values in sets]
            )
        for own in zip(*examples, strict=True):
            units, arrays = assembled(fit_hmms(list(own), RECIPE.mixes, RECIPE.iterations), RECIPE)
            self._sets.append((Graph(units), Mixtures(**arrays)))

    def likelihoods(self, spectrum: np.ndarray) -> np.ndarray:
        """Of each word, as logs: (bands + 1, words), with the full band last."""
        pairs = zip(self._sets, described(spectrum), strict=True)
        scores = [(graph, mixtures.score_plainly(values)) for (graph, mixtures), values in pairs]
        return np.vstack([word_scores(g, np.ascontiguousarray(s[:, None])) for g, s in scores])


def is_right(likelihoods: np.ndarray, said: Said) -> bool:
    return DIGIT_OF[WORDS[int(likelihoods.argmax())]] == said.digits


def can_be_right(bands: np.ndarray, said: Said) -> bool:
    """Whether any weights make the distance of equation 18 negative: a linear programme."""
    is_said = np.array([DIGIT_OF[word] == said.digits for word in WORDS])
    for correct in bands.T[is_said]:
        leads = np.column_stack([bands.T[~is_said] - correct, -np.ones((~is_said).sum())])
        best = scipy.optimize.linprog(
            [0] * BANDS + [1], leads, np.zeros(len(leads)), [[1] * BANDS + [0]], [1],
            [(0, 1)] * BANDS + [(None, None)],
        )  # fmt: skip
        if best.success and best.fun < 0:
            return True
    return False


def _band_noise(speech: np.ndarray, said: list[Said], rng: np.random.Generator) -> np.ndarray:
    """Independent at each microphone, and as loud as each word is in one band after another."""
    noise = np.zeros_like(speech)
    for index, word in enumerate(said):
        edges_hz = EDGES_HZ[index % BANDS :][:2]
        band = scipy.signal.butter(8, edges_hz, "band", fs=RATE_HZ, output="sos")
        start, end = int(word.start_s * RATE_HZ), int(word.end_s * RATE_HZ)
        span = noise[:, max(0, start - RATE_HZ // 2) : end + RATE_HZ // 2]
        burst = scipy.signal.sosfilt(band, rng.standard_normal(span.shape))
        span[:] = burst * scipy.signal.sosfilt(band, speech[CENTRE, start:end]).std() / burst.std()
    return noise


def _office_noise(
    room: Room, material: Material, length: int, rng: np.random.Generator
) -> np.ndarray:
    def sounds() -> Iterator[np.ndarray]:
        for source in range(NOISE_SOURCES):
            if source < MACHINES and material.noises:
                yield noise_track(material.noises, length, rng)
            else:
                yield np.sum([material.reading(length, rng) for _ in range(3)], axis=0)

    noise = np.sum([room.hear(1 + source, sound) for source, sound in enumerate(sounds())], axis=0)
    return np.asarray(noise / noise[CENTRE].std())


def _judged(
    models: Models, designer: Designer, samples: np.ndarray, said: list[Said]
) -> Iterator[tuple[dict[str, bool], np.ndarray, list[bool]]]:
    """For each word: whether each system is right, the weights, and whether each band alone is."""
    spectra = np.ascontiguousarray(spectra_of(samples)[..., :BINS])
    beam, share = Beamformer(designer).push(spectra, PLACE)
    printed = Beamformer(designer, PRINTED_SHARE).push(spectra, PLACE)[1]
    for word in said:
        span = frames_of(word)
        single, formed = models.likelihoods(spectra[span, CENTRE]), models.likelihoods(beam[span])
        weights, as_printed = (
            weights_of(band_shares(s[frames_of(word, 0)]).mean(axis=0)) for s in (share, printed)
        )
        verdicts = {
            "single": is_right(single[-1], word),
            "BF": is_right(formed[-1], word),
            "single-SB": is_right(single[:-1].sum(axis=0), word),
            "BF-SB": is_right(formed[:-1].sum(axis=0), word),
            "BF-SB-DW": is_right(weights @ formed[:-1], word),
            "BF-SB-DW, gamma as printed": is_right(as_printed @ formed[:-1], word),
            "BF-SB-OPT": can_be_right(formed[:-1], word),
        }
        yield verdicts, weights, [is_right(band, word) for band in formed[:-1]]


def experiments(
    sampler: UtteranceSampler, material: Material, utterances: int, tests: int
) -> list[Results]:
    clean = Results("Single digits, clean", "")
    in_band = Results("Single digits in band-limited noise", "SNR in the band, dB")
    in_office = Results("Single digits in office noise", "SNR, dB")
    by_band = Results("The beam's bands, each alone", "SNR, dB")
    profile, rng = load_profile("nested11"), np.random.default_rng(0)
    room = Room(profile.positions_m, [PLACE], NOISE_SOURCES, RT60_S, rng)
    models, designer = Models(sampler, room, utterances), Designer(geometry_of(profile))
    digits = [index for index, (_, words) in enumerate(material.strings) if len(words) == 1]
    for chosen in track(list(batches(digits, tests, DIGITS_IN_A_STREAM)), "Second paper"):
        dry, said = material.recital(chosen, PLACE.azimuth_deg, rng)
        speech = room.hear(0, dry)
        centre = spectra_of(capsules(speech[[CENTRE]], HISS_DB, -10, rng))[:, 0]
        for word in said:
            *bands, full = models.likelihoods(centre[frames_of(word)])
            named = {"Full band": full, **{f"Band {n}": band for n, band in enumerate(bands, 1)}}
            for system, likelihoods in (named | {"Combined": np.sum(bands, axis=0)}).items():
                clean.add(system, 0, not is_right(likelihoods, word), 1)
        noises = _band_noise(speech, said, rng), _office_noise(room, material, len(dry), rng)
        for results, noise in zip((in_band, in_office), noises, strict=True):
            for snr_db in SNRS_DB:
                samples = capsules(speech + noise * 10 ** (-snr_db / 20), HISS_DB, -10, rng)
                for index, (verdicts, weights, alone) in enumerate(
                    _judged(models, designer, samples, said)
                ):
                    for system, verdict in verdicts.items():
                        results.add(system, snr_db, not verdict, 1)
                    named_bands = {f"Office noise, band {b + 1}": b for b in range(BANDS)}
                    for name, band in (
                        named_bands if results is in_office else {"The noisy band": index % BANDS}
                    ).items():
                        by_band.add(f"{name}: weight", snr_db, 1 - weights[band], 1)
                        by_band.add(f"{name}: accuracy", snr_db, not alone[band], 1)
                results.add_default(snr_db, samples, profile, said)
    return [clean, in_band, in_office, by_band]
