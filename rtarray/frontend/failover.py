"""Each talker's features, kept flowing when a microphone leaves or returns."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from rtarray.frontend.features import Extractor
from rtarray.frontend.microphones import geometry_of
from rtarray.frontend.numbering import TalkerNumbers
from rtarray.frontend.rest import LOOK_BACK_BLOCKS
from rtarray.frontend.spatial.talkers import FADE_S, RETIREMENT_VOTES, Talker
from rtarray.frontend.stft import BLOCK_FRAMES, BLOCK_S
from rtarray.profile import Profile

HANDOVER_BLOCKS = 64  # that are heard again with the other microphones


class Heard(NamedTuple):
    talker: Talker
    features: np.ndarray  # (frames, width)
    sound: np.ndarray | None  # complex (frames, bins)


def _joined(pieces: list[Heard], frames: slice = slice(None)) -> Heard:
    sounds = [piece.sound for piece in pieces if piece.sound is not None]
    features = np.concatenate([piece.features for piece in pieces])[frames]
    return Heard(pieces[-1].talker, features, np.concatenate(sounds)[frames] if sounds else None)


def _faded(talker: Talker, blocks: int) -> float:
    return talker.strength * (1 if talker.is_fixed else math.exp(-blocks * BLOCK_S / FADE_S))


class Failover:
    def __init__(
        self, profile: Profile, method: Extractor, numbers: TalkerNumbers, with_sound: bool
    ) -> None:
        self._profile, self._method, self._numbers = profile, method, numbers
        self._features = method.features(geometry_of(profile))
        self._with_sound, self._used = with_sound, list(range(len(profile.mics)))
        self._recent: deque[np.ndarray] = deque(maxlen=HANDOVER_BLOCKS)
        self._heard: deque[dict[int, Heard]] = deque([{}], LOOK_BACK_BLOCKS + 1)
        self.lag_frames, self.has_talkers = self._features.lag_frames, False

    def push(self, spectra: np.ndarray, used: list[int]) -> dict[int, Heard]:
        """A block (frames, mics, bins), to each talker by number."""
        self._recent.append(spectra)
        if used != self._used:
            heard = self._hand_over(used)
        else:
            heard = self._hear(spectra if len(used) == spectra.shape[1] else spectra.take(used, 1))
        self._heard.append(
            dict(zip(self._numbers.assign(h.talker for h in heard), heard, strict=True))
        )
        self.has_talkers = bool(heard)
        return self._heard[-1]

    def lingering(self, blocks: int) -> dict[int, Talker]:
        """Those who would not have faded away in so many quiet ones."""
        talkers = {number: heard.talker for number, heard in self._heard[-1].items()}
        return {n: t for n, t in talkers.items() if _faded(t, blocks) > RETIREMENT_VOTES}

    def skip(self, blocks: int) -> None:
        """Quiet ones."""
        for talker, _, _ in self._heard[-1].values():
            talker.strength = _faded(talker, blocks)

    def reaching_back(self) -> dict[int, Heard]:
        """The latest block again, with each talker's blocks before it."""
        tracks: dict[int, list[Heard]] = {}
        for heard in self._heard:
            tracks = {number: [*tracks.get(number, []), h] for number, h in heard.items()}
        return {number: _joined(pieces) for number, pieces in tracks.items()}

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
        talkers = sorted(tracks, key=lambda talker: -talker.strength)
        known = self._numbers.hand_over(talkers)
        return [
            _joined(tracks[t], slice(-BLOCK_FRAMES if t in known else 0, None)) for t in talkers
        ]
