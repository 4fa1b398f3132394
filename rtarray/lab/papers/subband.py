"""The sub-band paper's experiments: single digits, 70 cm from its array, in three noises."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.signal

from rtarray.acoustic.bands import weights_of
from rtarray.errors import InputError
from rtarray.frontend.features.subband import BANDS, EDGES_HZ, band_shares
from rtarray.frontend.microphones import geometry_of
from rtarray.frontend.spatial.geometry import Place
from rtarray.frontend.spatial.superdirective import Beamformer, Designer
from rtarray.frontend.stft import BINS, HOP, RATE_HZ, WINDOW, Synthesis
from rtarray.lab.data.corpus import Utterance, read_clip, spoken_span
from rtarray.lab.evaluate.scoring import Said
from rtarray.lab.papers.band_models import BandModels
from rtarray.lab.papers.common import MARGIN_S, Results, batches, frames_of
from rtarray.lab.progress import track
from rtarray.lab.simulate.recordings import Material
from rtarray.lab.simulate.rooms import Room
from rtarray.lab.simulate.scenes import capsules, noise_track
from rtarray.lab.simulate.utterances import joined, varied
from rtarray.lab.train.band_scenes import MostlyDigits
from rtarray.lab.train.evidence import spectra_of
from rtarray.profile import load_profile

PROFILE = load_profile("nested11")
PLACE, RT60_S, CENTRE = Place(90, 0.7), 0.25, 4
# Sources of noise, which make the room about as large as the paper's 11 by 6 by 3 metres.
MACHINES = [Place(10, 2.5, -10), Place(160, 3, -10)]
BABBLE = [
    Place(0, 4),
    Place(45, 3, 10),
    Place(70, 3),
    Place(115, 3),
    Place(140, 3.5),
    Place(185, 4),
]
HISS_DB = -60
SNRS_DB = (10, 5, 0, -5, -10)
DIGITS_IN_A_STREAM = 24
PRINTED_SHARE = 0.8  # gamma, if equation 14 means what it prints
RUMBLE_HZ = 300  # above which that noise falls by 6 dB an octave, as that of ventilation does
DIFFUSE, TRUE = "BF-SB-DW, diffuse", "BF-SB-DW, true shares"


def is_whole(clip: np.ndarray) -> bool:
    """Whether it begins and ends quietly. If not, its word is cut off or lies in loud noise."""
    start_s, end_s = spoken_span(clip)
    return start_s > 0 and round(end_s * RATE_HZ) < len(clip)


def is_right(likelihoods: np.ndarray, said: Said) -> bool:
    return int(likelihoods.argmax()) == int(said.digits)


def can_be_right(bands: np.ndarray, said: Said) -> bool:
    """Whether any weights make the distance of equation 18 negative: a linear programme."""
    rivals = np.delete(bands.T, int(said.digits), axis=0) - bands.T[int(said.digits)]
    leads = np.column_stack([rivals, -np.ones(len(rivals))])
    best = scipy.optimize.linprog(
        [0] * BANDS + [1], leads, np.zeros(len(leads)), [[1] * BANDS + [0]], [1],
        [(0, 1)] * BANDS + [(None, None)],
    )  # fmt: skip
    return bool(best.success and best.fun < 0)


def _at_centre(room: Room, dry: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return capsules(room.hear(0, dry, [CENTRE]), HISS_DB, -10, rng)[:, 0]


def _around(samples: np.ndarray, word: Said) -> np.ndarray:
    start_s, end_s = word.start_s - MARGIN_S, word.end_s + MARGIN_S
    return samples[int(start_s * RATE_HZ) : int(end_s * RATE_HZ)]


def _practice(sampler: MostlyDigits, room: Room, rng: np.random.Generator) -> Utterance:
    turn = joined([varied(sampler.lone_recording(rng), rng)], np.array([0.1]))
    heard = _at_centre(room, np.pad(turn.samples, (0, RATE_HZ // 4)), rng)
    return Utterance(heard, turn.words, "")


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
        for place in MACHINES + BABBLE:
            if place in MACHINES and material.noises:
                yield noise_track(material.noises, length, rng)
            else:
                yield np.sum([material.reading(length, rng) for _ in range(3)], axis=0)

    noise = np.sum([room.hear(1 + source, sound) for source, sound in enumerate(sounds())], axis=0)
    return np.asarray(noise / noise[CENTRE].std())


def _rumble(noise: np.ndarray) -> np.ndarray:
    low = scipy.signal.lfilter(*scipy.signal.butter(1, RUMBLE_HZ, fs=RATE_HZ), noise)
    return np.asarray(low / low[CENTRE].std(), np.float32)


def _true_shares(speech: np.ndarray, noise: np.ndarray, said: list[Said]) -> list[np.ndarray]:
    """Equation 12 in each word, from the two apart at the centre microphone."""
    powers = np.abs(spectra_of(np.column_stack([speech[CENTRE], noise[CENTRE]]))[..., :BINS]) ** 2
    densities = (powers[frames_of(word, 0)].mean(axis=0) for word in said)
    return [band_shares(own[0] / own.sum(axis=0)) for own in densities]


class Heard(NamedTuple):
    """One word. The likelihoods are those of `BandModels`."""

    single: np.ndarray  # at the centre microphone
    formed: np.ndarray  # in the beam
    weights: dict[str, np.ndarray]  # by equations 15 and 16, for each system that has them


def _heard(
    models: BandModels, samples: np.ndarray, said: list[Said], truths: list[np.ndarray]
) -> Iterator[Heard]:
    designer = Designer(geometry_of(PROFILE))
    spectra = np.ascontiguousarray(spectra_of(samples)[..., :BINS])
    beam, (unrelated, diffuse) = Beamformer(designer).push(spectra, PLACE)
    printed = Beamformer(designer, PRINTED_SHARE).push(spectra, PLACE)[1][0]
    shares = {"BF-SB-DW": unrelated, "BF-SB-DW, gamma as printed": printed, DIFFUSE: diffuse}
    sounds = samples[:, CENTRE], Synthesis().push(beam)[WINDOW - HOP :]
    for word, truth in zip(said, truths, strict=True):
        single, formed = (models.likelihoods(_around(sound, word)) for sound in sounds)
        means = {name: band_shares(s[frames_of(word, 0)]).mean(0) for name, s in shares.items()}
        means |= {f"{DIFFUSE}, floored": weights_of(means[DIFFUSE]), TRUE: truth}
        yield Heard(single, formed, {name: mean / mean.sum() for name, mean in means.items()})


def _verdicts(heard: Heard, word: Said) -> dict[str, bool]:
    single, formed, weights = heard
    return {
        "single": is_right(single[-1], word),
        "BF": is_right(formed[-1], word),
        "single-SB": is_right(single[:-1].sum(axis=0), word),
        "BF-SB": is_right(formed[:-1].sum(axis=0), word),
        **{name: is_right(own @ formed[:-1], word) for name, own in weights.items()},
        "BF-SB-OPT": can_be_right(formed[:-1], word),
    }


def _note_band(results: Results, row: str, band: int, heard: Heard, word: Said) -> None:
    results.add(row, "Accuracy alone", not is_right(heard.formed[band], word), 1)
    results.note(row, "Weight by equation 13", 100 * heard.weights["BF-SB-DW"][band])
    results.note(row, "Weight for diffuse noise", 100 * heard.weights[DIFFUSE][band])
    results.note(row, "True weight", 100 * heard.weights[TRUE][band])


def _clean(
    models: BandModels, room: Room, material: Material, clips: dict[str, list[int]]
) -> Results:
    results, rng = Results("Single digits, clean", "Clips"), np.random.default_rng(0)
    for row, chosen in clips.items():
        dry, said = material.recital(chosen, PLACE.azimuth_deg, rng)
        centre = _at_centre(room, dry, rng)
        for word in said:
            *bands, full = models.likelihoods(_around(centre, word))
            named = {"Full band": full, **{f"Band {n}": band for n, band in enumerate(bands, 1)}}
            for system, likelihoods in (named | {"Combined": np.sum(bands, axis=0)}).items():
                results.add(f"{row} ({len(said)})", system, not is_right(likelihoods, word), 1)
    return results


def experiments(
    sampler: MostlyDigits, material: Material, utterances: int, tests: int
) -> list[Results]:
    in_band, *_ = noisy = [
        Results("Band-limited noise", "SNR in the band, dB"),
        *(Results(title, "SNR, dB") for title in ("Babble", "Rumble")),
    ]
    by_band, rng = Results("The beam's bands, over all SNRs", "Band"), np.random.default_rng(0)
    room = Room(PROFILE.positions_m, [PLACE, *MACHINES, *BABBLE], 0, RT60_S, rng)
    models = BandModels(_practice(sampler, room, rng) for _ in range(utterances))
    clips = defaultdict[str, list[int]](list, Whole=[])
    for index, (path, words) in enumerate(material.strings):
        if len(words) == 1:
            clips["Whole" if is_whole(read_clip(path)) else "Cut off or noisy"].append(index)
    if not clips["Whole"]:
        raise InputError("no single digit in the dev split begins and ends quietly; add some")
    for chosen in track(list(batches(clips["Whole"], tests, DIGITS_IN_A_STREAM)), "Second paper"):
        dry, said = material.recital(chosen, PLACE.azimuth_deg, rng)
        speech = room.hear(0, dry)
        babble = _office_noise(room, material, len(dry), rng)
        noises = _band_noise(speech, said, rng), babble, _rumble(babble)
        for (results, noise), snr_db in product(zip(noisy, noises, strict=True), SNRS_DB):
            scaled = noise * 10 ** (-snr_db / 20)
            samples = capsules(speech + scaled, HISS_DB, -10, rng)
            truths = _true_shares(speech, scaled, said)
            for index, heard in enumerate(_heard(models, samples, said, truths)):
                for system, verdict in _verdicts(heard, said[index]).items():
                    results.add(system, snr_db, not verdict, 1)
                bands = {f"{results.title}, band {band + 1}": band for band in range(BANDS)}
                rows = {"The noisy band": index % BANDS} if results is in_band else bands
                for row, band in rows.items():
                    _note_band(by_band, row, band, heard, said[index])
            results.add_default(snr_db, samples, PROFILE, said)
    return [_clean(models, room, material, clips), *noisy, by_band]
