"""Each talker's features, from the microphones that work, over one unbroken stretch of audio."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rtarray.events import MicEntry
from rtarray.methods import Method
from rtarray.profile import MIN_MICS, MIN_SPACING_M, Profile
from rtarray.spatial.geometry import Geometry, SubArray, degrees_apart
from rtarray.spatial.health import Health
from rtarray.spatial.stft import BLOCK_FRAMES, Stft
from rtarray.spatial.talkers import Talker

HANDOVER_BLOCKS = 64  # that are heard again when a microphone leaves or returns
SAME_DEG = 15


class Heard(NamedTuple):
    talker: Talker
    features: np.ndarray  # (frames, width)
    sound: np.ndarray | None  # complex (frames, bins)


def geometry_of(profile: Profile, channels: list[int] | None = None) -> Geometry:
    """Of the microphones on `channels`: by default, all."""
    channels = channels or profile.mic_channels
    sub_arrays = [
        SubArray(b.low_hz, b.high_hz, [channels.index(c) for c in b.channels if c in channels])
        for b in profile.bands
    ]
    positions_m = profile.positions_m[[profile.mic_channels.index(c) for c in channels]]
    return Geometry(positions_m, sub_arrays, profile.listening.position_m)


class Hearing:
    """`numbers` gives each new talker's number."""

    def __init__(
        self, profile: Profile, method: Method, numbers: Iterator[int], with_sound: bool
    ) -> None:
        self._profile, self._method, self._numbers = profile, method, numbers
        self._with_sound, geometry = with_sound, geometry_of(profile)
        self._stft, self._health = Stft(geometry.mics), Health(geometry)
        self._features, self._used = method.features(geometry), list(range(geometry.mics))
        self._recent: deque[np.ndarray] = deque(maxlen=HANDOVER_BLOCKS)
        self._number_of: dict[Talker, int] = {}
        self._blocks, self.trouble = 0, ""

    @property
    def end_frame(self) -> int:
        """Where the latest features end."""
        return self._blocks * BLOCK_FRAMES - self._features.lag_frames

    def push(self, block: np.ndarray, judges: bool) -> tuple[dict[int, Heard], list[MicEntry]]:
        """A block (samples, mics) to each talker by number, and the mics if it `judges`."""
        spectra = self._stft.push(block)
        self._health.push(block, spectra)
        self._recent.append(block)
        self._blocks += 1
        used, mics = self._judge() if judges else (self._used, [])
        if used != self._used:
            heard = self._hand_over(used)
        else:
            heard = self._hear(spectra if len(used) == block.shape[1] else spectra.take(used, 1))
        known = self._number_of
        self._number_of = {h.talker: known.get(h.talker) or next(self._numbers) for h in heard}
        return {self._number_of[h.talker]: h for h in heard}, mics

    def _hear(self, spectra: np.ndarray) -> list[Heard]:
        sound = self._features.sound
        return [
            Heard(talker, values, sound(talker, len(values)) if self._with_sound else None)
            for talker, values in self._features.push(spectra).items()
        ]

    def _judge(self) -> tuple[list[int], list[MicEntry]]:
        verdicts, faults = self._health.judge(), self._health.faults
        channels = self._profile.mic_channels
        used = [mic for mic, fault in enumerate(faults) if fault == "ok"]
        fate = "left out"
        if len(used) < len(faults) and (
            len(used) < MIN_MICS
            or np.ptp(self._profile.positions_m[used, :2], 0).max() < MIN_SPACING_M
        ):
            used, fate = list(range(len(faults))), "too few others remain"
        self.trouble = "; ".join(
            f"channel {channel} is {fault}, and {fate}"
            for channel, fault in zip(channels, faults, strict=True)
            if fault != "ok"
        )
        pairs = zip(channels, verdicts, strict=True)
        return used, [MicEntry(channel, round(db, 1), state) for channel, (db, state) in pairs]

    def _hand_over(self, used: list[int]) -> list[Heard]:
        """Hear the last seconds again with other microphones, so that no string is broken."""
        channels = [self._profile.mic_channels[mic] for mic in used]
        self._features = self._method.features(geometry_of(self._profile, channels))
        self._used, stft, tracks = used, Stft(len(used)), dict[Talker, list[Heard]]()
        for block in self._recent:
            heard = self._hear(stft.push(block.take(used, 1)))
            tracks = {h.talker: [*tracks.get(h.talker, []), h] for h in heard}
        before, self._number_of, heard = self._number_of, {}, []
        for talker in sorted(tracks, key=lambda talker: -talker.strength):
            apart = {
                t: float(degrees_apart(t.place.azimuth_deg, talker.place.azimuth_deg))
                for t in before
            }
            same = min(apart, key=apart.__getitem__, default=None)
            frames = 0
            if same and apart[same] < SAME_DEG:
                self._number_of[talker], frames = before.pop(same), BLOCK_FRAMES
            features = np.concatenate([h.features for h in tracks[talker]])
            sounds = [h.sound for h in tracks[talker] if h.sound is not None]
            heard.append(
                Heard(
                    talker, features[-frames:], np.concatenate(sounds)[-frames:] if sounds else None
                )
            )
        return heard
