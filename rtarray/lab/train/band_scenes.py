"""The scenes that the sub-band method's model learns from."""

from collections.abc import Iterator

import numpy as np
import scipy.signal

from rtarray.frontend.features.subband import BANDS, EDGES_HZ
from rtarray.frontend.microphones import geometry_of
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.data.corpus import Utterance
from rtarray.lab.simulate.rooms import Room
from rtarray.lab.simulate.scenes import Scene, SceneGenerator
from rtarray.lab.simulate.utterances import UtteranceSampler
from rtarray.profile import load_profile

NESTED = geometry_of(load_profile("nested11"))
NESTED_SHARE = 0.7  # of the rooms
LONE_DIGIT_SHARE = 0.6  # of single words, besides those that come anyway
BAND_ODDS = (0.45, 0.25, 0.15, 0.15)  # of being drowned; the lowest is the hardest to do without


class MostlyDigits(UtteranceSampler):
    """These models know no other words, and the second pass refuses those for them."""

    answer = UtteranceSampler.keying

    def single(self, rng: np.random.Generator) -> Utterance:
        if rng.random() > LONE_DIGIT_SHARE:
            return super().single(rng)
        return self.lone_recording(rng)

    def lone_recording(self, rng: np.random.Generator) -> Utterance:
        """A digit, half of the time among another recording's breaths and hum."""
        digit = self.lone_digit(rng)
        return self._with_background(digit, rng) if rng.random() < 0.5 else digit


class MostlyNested(SceneGenerator):
    """The paper's array and one near talker; or at times any array, and several talkers."""

    def __init__(self, sampler: UtteranceSampler, noises: list[np.ndarray]) -> None:
        super().__init__(sampler, noises, NESTED)
        self._anywhere = SceneGenerator(sampler, noises)

    def scenes(self, rng: np.random.Generator) -> Iterator[Scene]:
        is_nested = rng.random() < NESTED_SHARE
        return super().scenes(rng) if is_nested else self._anywhere.scenes(rng)


class OneBandDrowned(SceneGenerator):
    """Noise that is independent at each microphone covers about a whole band, then another."""

    def __init__(self, sampler: UtteranceSampler) -> None:
        super().__init__(sampler, [], NESTED)

    def _add_noise(
        self, mix: np.ndarray, room: Room, talkers: int, rng: np.random.Generator
    ) -> None:
        clean, starts = mix[0].copy(), np.cumsum(rng.uniform(1.5, 4, len(mix[0]) // RATE_HZ))
        for span in np.split(mix, (starts * RATE_HZ).astype(int), axis=1):
            if span.shape[1] > RATE_HZ // 10:
                near_hz = EDGES_HZ[rng.choice(BANDS, p=BAND_ODDS) :][:2]
                edges_hz = np.minimum(near_hz * np.exp(rng.normal(0, 0.1, 2)), 7900)
                band = scipy.signal.butter(6, edges_hz, "band", fs=RATE_HZ, output="sos")
                burst = scipy.signal.sosfilt(band, rng.standard_normal(span.shape, np.float32))
                level = scipy.signal.sosfilt(band, clean).std() * 10 ** (rng.uniform(3, 20) / 20)
                span += burst * (level / burst.std())
