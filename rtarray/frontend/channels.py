"""A card's channels as microphones and loopbacks: picked out, the right way up, and in step."""

import numpy as np

from rtarray.profile import Profile


class ChannelMap:
    def __init__(self, profile: Profile, rate_hz: int) -> None:
        loopbacks = len(profile.loopback)
        self._channels = [*profile.mic_channels, *profile.loopback]
        first, end = self._channels[0], self._channels[-1] + 1
        self._span = slice(first, end) if self._channels == [*range(first, end)] else None
        self._lags = profile.lags(rate_hz) + [0] * loopbacks
        signs = np.pad(profile.signs, (0, loopbacks), constant_values=1)
        self._signs = signs if min(signs) < 0 else None
        self._held = np.zeros((max(self._lags), len(self._lags)), np.float32)

    def push(self, samples: np.ndarray) -> np.ndarray:
        """(frames, the profile's channels) to (frames, the microphones and then the loopbacks)."""
        mics = samples[:, self._span].copy() if self._span else samples.take(self._channels, 1)
        if self._signs is not None:
            mics *= self._signs
        if held := len(self._held):
            whole = np.concatenate([self._held, mics])
            for mic, lag in enumerate(self._lags):
                mics[:, mic] = whole[held - lag : len(whole) - lag, mic]
            self._held = whole[-held:].copy()
        return mics
