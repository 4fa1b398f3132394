"""A card's channels as the profile's microphones: picked out, the right way up, and in step."""

import numpy as np

from rtarray.profile import Profile


class ChannelMap:
    def __init__(self, profile: Profile, rate_hz: int) -> None:
        self._channels, self._lags = profile.mic_channels, profile.lags(rate_hz)
        self._signs = profile.signs if min(profile.signs) < 0 else None
        self._held = np.zeros((max(self._lags), len(self._lags)), np.float32)

    def push(self, samples: np.ndarray) -> np.ndarray:
        """(frames, the profile's channels) to (frames, mics)."""
        mics = samples.take(self._channels, axis=1)
        if self._signs is not None:
            mics *= self._signs
        if held := len(self._held):
            whole = np.concatenate([self._held, mics])
            for mic, lag in enumerate(self._lags):
                mics[:, mic] = whole[held - lag : len(whole) - lag, mic]
            self._held = whole[-held:].copy()
        return mics
