"""Each talker's features, kept flowing when a microphone leaves or returns."""

from collections import deque
from typing import NamedTuple

import numpy as np

from rtarray.frontend.features import Extractor
from rtarray.frontend.microphones import geometry_of
from rtarray.frontend.numbering import TalkerNumbers
from rtarray.frontend.spatial.talkers import Talker
from rtarray.frontend.stft import BLOCK_FRAMES
from rtarray.profile import Profile

HANDOVER_BLOCKS = 64  # that are heard again with the other microphones


class Heard(NamedTuple):
    talker: Talker
    features: np.ndarray  # (frames, width)
    sound: np.ndarray | None  # complex (frames, bins)


class Failover:
    def __init__(
        self, profile: Profile, method: Extractor, numbers: TalkerNumbers, with_sound: bool
    ) -> None:
        self._profile, self._method, self._numbers = profile, method, numbers
        self._features = method.features(geometry_of(profile))
        self._with_sound, self._used = with_sound, list(range(len(profile.mics)))
        self._recent: deque[np.ndarray] = deque(maxlen=HANDOVER_BLOCKS)
        self.lag_frames = self._features.lag_frames

    def push(self, spectra: np.ndarray, used: list[int]) -> dict[int, Heard]:
        """A block (frames, mics, bins), to each talker by number."""
        self._recent.append(spectra)
        if used != self._used:
            heard = self._hand_over(used)
        else:
            heard = self._hear(spectra if len(used) == spectra.shape[1] else spectra.take(used, 1))
        return dict(zip(self._numbers.assign(h.talker for h in heard), heard, strict=True))

    def _hear(self, spectra: np.ndarray) -> list[Heard]:
        sound = self._features.sound
        return [
            Heard(talker, values, sound(talker, len(values)) if self._with_sound else None)
            for talker, values in self._features.push(spectra).items()
        ]

    def _hand_over(self, used: list[int]) -> list[Heard]:
        """Hear the last seconds again with other microphones, so that no string is broken."""
        channels = [self._profile.mic_channels[mic] for mic in used]
        self._features = self._method.features(geometry_of(self._profile, channels))
        self._used, tracks = used, dict[Talker, list[Heard]]()
        for spectra in self._recent:
            heard = self._hear(spectra.take(used, 1))
            tracks = {h.talker: [*tracks.get(h.talker, []), h] for h in heard}
        talkers, heard = sorted(tracks, key=lambda talker: -talker.strength), []
        known = self._numbers.hand_over(talkers)
        for talker in talkers:
            new = slice(-BLOCK_FRAMES if talker in known else 0, None)
            features = np.concatenate([h.features for h in tracks[talker]])
            sounds = [h.sound for h in tracks[talker] if h.sound is not None]
            sound = np.concatenate(sounds)[new] if sounds else None
            heard.append(Heard(talker, features[new], sound))
        return heard
