"""Samples in, blocks of frames out."""

import itertools

import numpy as np
import soxr

from rtarray.events import MicEntry, State
from rtarray.frames import TALKERS_EVERY, Block, Message, Notice, Track, encode
from rtarray.frontend.channels import ChannelMap
from rtarray.frontend.echo import EchoCanceller, warm_canceller
from rtarray.frontend.failover import Failover
from rtarray.frontend.features import Extractor
from rtarray.frontend.microphones import Microphones
from rtarray.frontend.numbering import TalkerNumbers
from rtarray.frontend.silence import DigitalSilence
from rtarray.frontend.spatial.geometry import degrees_apart
from rtarray.frontend.stft import BLOCK, BLOCK_FRAMES, BLOCK_S, RATE_HZ, Stft, Synthesis
from rtarray.profile import Listening, Profile

FLUSH_BLOCKS = 5  # of silence after the end, to bring the last frames through every look-ahead
IGNORED_DEG = 15  # either side of a direction to ignore


class Frontend:
    """Takes samples in pieces of any size. It works in fixed blocks, so that changes nothing."""

    def __init__(
        self, profile: Profile, rate_hz: int, method: Extractor, with_audio: bool = False
    ) -> None:
        self._profile, self._rate_hz, self._method = profile, rate_hz, method
        self._with_audio, self._channels = with_audio, profile.mic_channels
        self._listening, self._has_ended = encode(profile.listening), False
        self._samples = 0  # pushed or skipped
        self._numbers = itertools.count(1)
        self.warning = ""  # that the caller wants published
        self.out_of_step: set[int] = set()  # microphones that the caller wants left out
        mics, loopbacks = len(self._channels), len(profile.loopback)
        self._width = mics + loopbacks
        self._canceller = EchoCanceller(mics, loopbacks) if loopbacks else None  # outlasts a gap
        if loopbacks:
            warm_canceller()
        self._restart()

    def _restart(self) -> None:
        mics, numbers = len(self._channels), TalkerNumbers(self._numbers)
        self._stft, self._microphones = Stft(mics), Microphones(self._profile)
        with_beams = self._with_audio or self._method.needs_beams
        self._failover = Failover(self._profile, self._method, numbers, with_beams)
        self._channel_map = ChannelMap(self._profile, self._rate_hz)
        self._silence = DigitalSilence()
        self._resampler = soxr.ResampleStream(self._rate_hz, RATE_HZ, self._width, quality="MQ")
        self._waiting = np.empty((0, self._width), np.float32)
        self._syntheses: dict[int, Synthesis] = {}
        self._origin_s, self._blocks = self.seconds, 0

    def push(self, samples: np.ndarray) -> list[Message]:
        """`samples` is float32 (frames, the profile's channels), with full scale at 1."""
        self._samples += len(samples)
        mics = self._channel_map.push(samples)
        if self._rate_hz != RATE_HZ:
            mics = self._resampler.resample_chunk(mics)
        return self._analyse(mics)

    def skip(self, frames: int) -> None:
        """Audio was lost. What was learnt of the talkers may no longer hold, so start afresh."""
        self._samples += frames
        self._restart()

    def finish(self) -> list[Message]:
        silence = np.zeros((FLUSH_BLOCKS * BLOCK, self._width), np.float32)
        self._has_ended = True
        tail = self._resampler.resample_chunk(silence[:0], last=True)
        return [*self._analyse(np.concatenate([tail, silence])), self.notice("ended")]

    @property
    def seconds(self) -> float:
        """Of audio so far, lost audio included."""
        return self._samples / self._rate_hz

    def notice(self, state: State, detail: str = "") -> Notice:
        return Notice(self._profile.name, self.seconds, state, detail[:1000])

    def _analyse(self, mics: np.ndarray) -> list[Message]:
        if len(self._waiting):
            mics = np.concatenate([self._waiting, mics])
        whole = len(mics) - len(mics) % BLOCK
        self._waiting = mics[whole:]
        return [self._block(mics[start : start + BLOCK]) for start in range(0, whole, BLOCK)]

    def _block(self, samples: np.ndarray) -> Block:
        index, profile, microphones, tracks = self._blocks, self._profile, self._microphones, []
        self._blocks += 1
        loopback = samples[:, len(self._channels) :]
        samples = np.ascontiguousarray(samples[:, : len(self._channels)])
        spectra = self._stft.push(samples)
        microphones.push(samples, spectra)
        if not self._has_ended:
            self._silence.push(samples)
        mics = microphones.check(self.out_of_step) if self._blocks % TALKERS_EVERY == 0 else []
        if self._silence.trouble:
            mics = [MicEntry(mic.channel, mic.level_db, "dead") for mic in mics]
        if self._canceller:
            spectra = self._canceller.push(spectra, loopback, microphones.used)
        heard = self._failover.push(spectra, microphones.used)
        end_frame = self._blocks * BLOCK_FRAMES - self._failover.lag_frames
        self._syntheses = {n: self._syntheses.get(n) or Synthesis() for n in heard}
        for number, (talker, features, sound) in heard.items():
            azimuth_deg = (talker.place.azimuth_deg + profile.azimuth_offset_deg) % 360
            # Those who are not listened to are still followed, so that the beams can avoid them.
            if talker.is_fixed or is_wanted(azimuth_deg, profile.listening):
                first, values = end_frame - len(features), np.asarray(features, "<f4")
                beam = b"" if sound is None else self._syntheses[number].push(sound).tobytes()
                tracks.append(
                    Track(number, azimuth_deg, talker.activity, first, values.tobytes(), beam)
                )
        emitted_s = min(self._origin_s + self._blocks * BLOCK_S, self.seconds)
        return Block(
            profile.name, emitted_s, self._method.name, self._origin_s, index, tracks,
            self._listening, self._with_audio, self._silence.seconds,
            mics, (self._silence.trouble or microphones.trouble or self.warning)[:1000],
            bool(self._canceller and self._canceller.is_deaf),
        )  # fmt: skip


def is_wanted(azimuth_deg: float, listening: Listening) -> bool:
    if listening.position_m:
        return False
    return all(degrees_apart(azimuth_deg, deg) > IGNORED_DEG for deg in listening.ignore_deg)
