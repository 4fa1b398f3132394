"""The evidence-model paper's test material: strings beside a rival, after separation."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rtarray.frontend.features.evidence import EvidenceFeatures, Separated
from rtarray.frontend.microphones import geometry_of
from rtarray.frontend.spatial.geometry import Place, degrees_apart
from rtarray.frontend.spatial.localisation import BINS
from rtarray.frontend.stft import BLOCK_FRAMES
from rtarray.lab.evaluate.scoring import Said
from rtarray.lab.papers.common import batches, frames_of
from rtarray.lab.simulate.recordings import HISS_DB, Conditions, Material, places_for
from rtarray.lab.simulate.rooms import Room
from rtarray.lab.simulate.scenes import capsules
from rtarray.lab.train.evidence import spectra_of
from rtarray.profile import load_profile

PROFILE = load_profile("linear6")
STRINGS_IN_A_ROOM = 10
NEAR_DEG = 20


class Trial(NamedTuple):
    """One string. The spectra are magnitudes (frames, bins)."""

    digits: str
    heard: Separated
    microphone: np.ndarray
    dry: np.ndarray


class Recording(NamedTuple):
    samples: np.ndarray
    said: list[Said]
    trials: list[Trial]


def _followed(spectra: np.ndarray, place: Place) -> list[np.ndarray]:
    """The parts of `Separated` for whoever is nearest the target, as the paper picks them."""
    front = EvidenceFeatures(geometry_of(PROFILE))
    parts = [*np.zeros((4, len(spectra), BINS), np.float32), np.ones((len(spectra), 1), np.float32)]
    for start in range(0, len(spectra), BLOCK_FRAMES):
        heard = front.separate(spectra[start : start + BLOCK_FRAMES])
        apart = {t: float(degrees_apart(t.place.azimuth_deg, place.azimuth_deg)) for t in heard}
        if apart and apart[talker := min(apart, key=apart.__getitem__)] < NEAR_DEG:
            end = start + BLOCK_FRAMES - front.lag_frames
            for whole, part in zip(parts, heard[talker], strict=True):
                whole[end - len(heard[talker].mask) : end] = part
    return parts


def recordings(material: Material, rt60_ms: int, tests: int, seed: int) -> Iterator[Recording]:
    """A seed gives the same rooms and speech at any reverberation time."""
    strings = [index for index, (_, words) in enumerate(material.strings) if len(words) > 1]
    for number, chosen in enumerate(batches(strings, tests, STRINGS_IN_A_ROOM)):
        rng = np.random.default_rng([seed, number])
        places = places_for(geometry_of(PROFILE), Conditions(), rng)
        dry, said = material.recital(chosen, places[0].azimuth_deg, rng)
        rival = material.reading(len(dry), rng)
        room = Room(PROFILE.positions_m, places, 0, rt60_ms / 1000, rng)
        samples = capsules(room.hear(0, dry) + room.hear(1, rival), HISS_DB, -10, rng)
        spectra, clean = spectra_of(samples), spectra_of(np.roll(dry, room.delay(0))[:, None] / 100)
        parts, trials = _followed(spectra, places[0]), []
        for string in said:
            span = frames_of(string)
            heard = Separated(*(part[span] for part in parts))
            sounds = (np.abs(sound[span, 0, :BINS]) for sound in (spectra, clean))
            trials.append(Trial(string.digits, heard, *sounds))
        yield Recording(samples, said, trials)
