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
        self.used, self.trouble = list(range(len(profile.mics))), ""

    def push(self, block: np.ndarray, spectra: np.ndarray) -> None:
        self._health.push(block, spectra)

    def check(self) -> list[MicEntry]:
        """Decide again which to use. Call it every few blocks."""
        verdicts, faults = self._health.judge(), self._health.faults
        channels = self._profile.mic_channels
        used = [mic for mic, fault in enumerate(faults) if fault == "ok"]
        fate = "left out"
        if len(used) < len(faults) and (
            len(used) < MIN_MICS
            or np.ptp(self._profile.positions_m[used, :2], 0).max() < MIN_SPACING_M
        ):
            used, fate = list(range(len(faults))), "too few others remain"
        self.used = used
        self.trouble = "; ".join(
            f"channel {channel} is {fault}, and {fate}"
            for channel, fault in zip(channels, faults, strict=True)
            if fault != "ok"
        )
        pairs = zip(channels, verdicts, strict=True)
        return [MicEntry(channel, round(db, 1), state) for channel, (db, state) in pairs]
