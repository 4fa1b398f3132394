"""Samples in, blocks of frames out."""

import numpy as np
import soxr

from rtarray.events import State
from rtarray.frames import Block, Message, Notice, Track
from rtarray.methods import method_named
from rtarray.profile import Listening, Profile
from rtarray.spatial.geometry import Geometry, degrees_apart
from rtarray.spatial.stft import BLOCK, BLOCK_FRAMES, BLOCK_S, RATE_HZ, Stft

FLUSH_BLOCKS = 5  # of silence after the end, to bring the last frames through every look-ahead
IGNORED_DEG = 15  # either side of a direction to ignore


class Frontend:
    """Takes samples in pieces of any size. It works in fixed blocks, so that changes nothing."""

    def __init__(self, profile: Profile, rate_hz: int, method: str = "auto") -> None:
        self._profile, self._rate_hz, self._method = profile, rate_hz, method
        self._geometry, self._channels = Geometry(profile.positions_m), profile.mic_channels
        self._samples = 0  # pushed or skipped
        self._talker_base = self._last_talker = 0
        self._restart()

    def _restart(self) -> None:
        mics = self._geometry.mics
        self._features = method_named(self._method).features(self._geometry)
        self._stft = Stft(mics)
        self._resampler = soxr.ResampleStream(self._rate_hz, RATE_HZ, mics, quality="MQ")
        self._waiting = np.empty((0, mics), np.float32)
        self._origin_s, self._blocks = self._samples / self._rate_hz, 0
        self._talker_base = self._last_talker

    def push(self, samples: np.ndarray) -> list[Message]:
        """`samples` is float32 (frames, the profile's channels), with full scale at 1."""
        self._samples += len(samples)
        mics = samples.take(self._channels, axis=1)
        if self._rate_hz != RATE_HZ:
            mics = self._resampler.resample_chunk(mics)
        return self._analyse(mics)

    def skip(self, frames: int) -> None:
        """Audio was lost. What was learnt of the talkers may no longer hold, so start afresh."""
        self._samples += frames
        self._restart()

    def finish(self) -> list[Message]:
        silence = np.zeros((FLUSH_BLOCKS * BLOCK, self._geometry.mics), np.float32)
        tail = self._resampler.resample_chunk(silence[:0], last=True)
        return [*self._analyse(np.concatenate([tail, silence])), self.notice("ended")]

    def notice(self, state: State, detail: str = "") -> Notice:
        now_s = self._samples / self._rate_hz
        return Notice(self._profile.name, "", None, now_s, state, detail[:1000])

    def _analyse(self, mics: np.ndarray) -> list[Message]:
        if len(self._waiting):
            mics = np.concatenate([self._waiting, mics])
        whole = len(mics) - len(mics) % BLOCK
        self._waiting = mics[whole:]
        return [self._block(mics[start : start + BLOCK]) for start in range(0, whole, BLOCK)]

    def _block(self, mics: np.ndarray) -> Block:
        index, profile, tracks = self._blocks, self._profile, []
        self._blocks += 1
        end_frame = self._blocks * BLOCK_FRAMES - self._features.lag_frames
        for talker, features in self._features.push(self._stft.push(mics)).items():
            azimuth_deg = (talker.place.azimuth_deg + profile.azimuth_offset_deg) % 360
            number = self._talker_base + talker.id
            self._last_talker = max(self._last_talker, number)
            # Those who are not listened to are still followed, so that the beams can avoid them.
            if is_wanted(azimuth_deg, profile.listening):
                first, values = end_frame - len(features), features.astype("<f4").tobytes()
                tracks.append(Track(number, azimuth_deg, talker.activity, first, values))
        emitted_s = min(self._origin_s + self._blocks * BLOCK_S, self._samples / self._rate_hz)
        return Block(
            profile.name, "", None, emitted_s,
            self._method, self._origin_s, index, tracks, profile.listening.length,
        )  # fmt: skip


def is_wanted(azimuth_deg: float, listening: Listening) -> bool:
    if listening.sector_deg:
        first_deg, last_deg = listening.sector_deg
        if (azimuth_deg - first_deg) % 360 > ((last_deg - first_deg) % 360 or 360):
            return False
    return all(degrees_apart(azimuth_deg, deg) > IGNORED_DEG for deg in listening.ignore_deg)
