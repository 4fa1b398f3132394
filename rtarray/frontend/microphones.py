"""Which of a profile's microphones are in use."""

import numpy as np

from rtarray.events import MicEntry
from rtarray.frontend.health import Health
from rtarray.frontend.spatial.geometry import Geometry, SubArray
from rtarray.profile import MIN_MICS, MIN_SPACING_M, Profile


def geometry_of(profile: Profile, channels: list[int] | None = None) -> Geometry:
    """Of the microphones on `channels`: by default, all."""
    channels = channels or profile.mic_channels
    sub_arrays = [
        SubArray(b.low_hz, b.high_hz, [channels.index(c) for c in b.channels if c in channels])
        for b in profile.bands
    ]
    positions_m = profile.positions_m[[profile.mic_channels.index(c) for c in channels]]
    return Geometry(positions_m, sub_arrays, profile.listening.position_m)


class Microphones:
    """`used` holds the indices of those that work, and `trouble` says what ails the others."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._health = profile, Health(geometry_of(profile))
        self._channels = profile.mic_channels
        self.used, self.trouble = list(range(len(profile.mics))), ""

    @property
    def is_in_doubt(self) -> bool:
        return self._health.is_in_doubt

    def push(self, block: np.ndarray, spectra: np.ndarray) -> None:
        self._health.push(block, spectra)

    def check(self, out_of_step: set[int]) -> list[MicEntry]:
        """Decide again which to use. Call it every few blocks."""
        verdicts, faults = self._health.judge(), self._health.faults
        channels = self._channels
        used = [mic for mic, fault in enumerate(faults) if fault == "ok"]
        in_step, fate = [mic for mic in used if mic not in out_of_step], "left out"
        if len(in_step) == len(faults) or self._can_locate(in_step):
            self.used = in_step
        elif self._can_locate(used):
            self.used = used
        else:
            self.used, fate = list(range(len(faults))), "too few others remain"
        self.trouble = "; ".join(
            f"channel {channel} is {fault}, and {fate}"
            for channel, fault in zip(channels, faults, strict=True)
            if fault != "ok"
        )
        pairs = zip(channels, verdicts, strict=True)
        return [MicEntry(channel, round(10 * db) / 10, state) for channel, (db, state) in pairs]

    def _can_locate(self, mics: list[int]) -> bool:
        positions_m = self._profile.positions_m[mics, :2]
        return len(mics) >= MIN_MICS and np.ptp(positions_m, 0).max() >= MIN_SPACING_M
