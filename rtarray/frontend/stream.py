"""Samples in, blocks of frames out."""

import itertools
import math

import numpy as np

from rtarray.events import MicEntry, State
from rtarray.frames import (
    REST_BLOCKS,
    STEP_BLOCKS,
    TALKERS_EVERY,
    Block,
    Message,
    Notice,
    Track,
    encode,
)
from rtarray.frontend.channels import ChannelMap
from rtarray.frontend.echo import EchoCanceller, warm_canceller
from rtarray.frontend.failover import Failover, Heard
from rtarray.frontend.features import Extractor
from rtarray.frontend.microphones import Microphones
from rtarray.frontend.numbering import TalkerNumbers
from rtarray.frontend.resampling import resampler_from
from rtarray.frontend.rest import LOOK_BACK_BLOCKS, Rest
from rtarray.frontend.silence import DigitalSilence
from rtarray.frontend.spatial.geometry import degrees_apart
from rtarray.frontend.spatial.talkers import Talker
from rtarray.frontend.stft import BLOCK, BLOCK_FRAMES, BLOCK_S, RATE_HZ, Stft, Synthesis
from rtarray.profile import Listening, Profile

FLUSH_BLOCKS = 5  # of silence after the end, to bring the last frames through every look-ahead
IGNORED_DEG = 15  # either side of a direction to ignore
GLANCE_BLOCKS = 10 * TALKERS_EVERY  # between looks at the microphones' health, at rest


class Frontend:
    """Takes samples in pieces of any size. It works in fixed blocks, so that changes nothing.

    At rest it gives only every TALKERS_EVERY-th block, with no tracks.
    """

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
        self._resampler = resampler_from(self._rate_hz, self._width)
        self._waiting = np.empty((0, self._width), np.float32)
        self._syntheses: dict[int, Synthesis] = {}
        self._origin_s, self._blocks, self._skipped = self.seconds, 0, 0
        self._rest, self._mics = Rest(), list[MicEntry]()
        self._glance = Stft(mics)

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

    @property
    def frames_wanted(self) -> int:
        """How many more make it worth waking for."""
        every = REST_BLOCKS if self._rest.blocks else STEP_BLOCKS
        samples = (every - self._blocks % every) * BLOCK - len(self._waiting)
        return math.ceil(samples * self._rate_hz / RATE_HZ)

    def notice(self, state: State, detail: str = "") -> Notice:
        return Notice(self._profile.name, self.seconds, state, detail[:1000])

    def _analyse(self, mics: np.ndarray) -> list[Message]:
        if len(self._waiting):
            mics = np.concatenate([self._waiting, mics])
        whole = len(mics) - len(mics) % BLOCK
        self._waiting = mics[whole:]
        blocks = [self._block(mics[start : start + BLOCK]) for start in range(0, whole, BLOCK)]
        return [block for block in blocks if block]

    def _mics_of(self, samples: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(samples[:, : len(self._channels)])

    def _block(self, samples: np.ndarray) -> Block | None:
        self._blocks += 1
        mics, is_due = self._mics_of(samples), self._blocks % TALKERS_EVERY == 0
        if not self._has_ended:
            self._silence.push(mics)
        if not self._rest.push(samples, mics, is_due, self._failover.has_talkers):
            heard = (
                self._wake(samples, is_due) if self._rest.blocks else self._hear(samples, is_due)
            )
            return self._message(self._tracks(heard), is_due)
        if not is_due:
            self._skipped += 1
            return None
        if self._rest.blocks % GLANCE_BLOCKS == GLANCE_BLOCKS // 2 + 1:
            self._glance.push(self._mics_of(self._rest.unheard[-2]))
            self._microphones.push(mics, self._glance.push(mics))
            self._check()
        block = self._message([], is_due)
        block.resting = [
            Track(number, azimuth_deg, 0.0, 0, b"")
            for number, talker in self._failover.lingering(self._rest.blocks).items()
            if (azimuth_deg := self._azimuth_deg(talker)) is not None
        ]
        return block

    def _check(self) -> None:
        self._mics = self._microphones.check(self.out_of_step)
        if self._microphones.is_in_doubt:
            self._rest.stir()

    def _hear(self, samples: np.ndarray, checks: bool) -> dict[int, Heard]:
        mics, microphones = self._mics_of(samples), self._microphones
        spectra = self._stft.push(mics)
        microphones.push(mics, spectra)
        if checks:
            self._check()
        if self._canceller:
            loopback = samples[:, len(self._channels) :]
            spectra = self._canceller.push(spectra, loopback, microphones.used)
            if self._canceller.is_playing:
                self._rest.stir()
        return self._failover.push(spectra, microphones.used)

    def _wake(self, samples: np.ndarray, checks: bool) -> dict[int, Heard]:
        """The decoder has let every talker go, so each track reaches back as a new one does."""
        blocks, unheard = self._rest.end()
        if blocks > LOOK_BACK_BLOCKS:
            self._stft.push(self._mics_of(unheard.pop(0)))
            self._failover.skip(blocks - LOOK_BACK_BLOCKS)
        for block in unheard:
            self._hear(block, checks=False)
        self._hear(samples, checks)
        self._syntheses = {}
        return self._failover.reaching_back()

    def _azimuth_deg(self, talker: Talker) -> float | None:
        """None for one who is not listened to, and is followed only so that beams avoid them."""
        azimuth_deg = (talker.place.azimuth_deg + self._profile.azimuth_offset_deg) % 360
        is_heard = talker.is_fixed or is_wanted(azimuth_deg, self._profile.listening)
        return azimuth_deg if is_heard else None

    def _tracks(self, heard: dict[int, Heard]) -> list[Track]:
        tracks = []
        end_frame = self._blocks * BLOCK_FRAMES - self._failover.lag_frames
        if heard.keys() != self._syntheses.keys():
            self._syntheses = {n: self._syntheses.get(n) or Synthesis() for n in heard}
        for number, (talker, features, sound) in heard.items():
            if (azimuth_deg := self._azimuth_deg(talker)) is not None:
                first, values = end_frame - len(features), np.asarray(features, "<f4")
                beam = b"" if sound is None else self._syntheses[number].push(sound).tobytes()
                tracks.append(
                    Track(number, azimuth_deg, talker.activity, first, values.tobytes(), beam)
                )
        return tracks

    def _message(self, tracks: list[Track], with_mics: bool) -> Block:
        mics, muted = self._mics if with_mics else [], self._silence.trouble
        if muted:
            mics = [MicEntry(mic.channel, mic.level_db, "dead") for mic in mics]
        emitted_s = min(self._origin_s + self._blocks * BLOCK_S, self.seconds)
        skipped, self._skipped = self._skipped, 0
        return Block(
            self._profile.name, emitted_s, self._method.name, self._origin_s, self._blocks - 1,
            tracks, self._listening, self._with_audio, self._silence.seconds,
            mics, (muted or self._microphones.trouble or self.warning)[:1000],
            bool(self._canceller and self._canceller.is_deaf), skipped=skipped,
        )  # fmt: skip


def is_wanted(azimuth_deg: float, listening: Listening) -> bool:
    if listening.position_m:
        return False
    return all(degrees_apart(azimuth_deg, deg) > IGNORED_DEG for deg in listening.ignore_deg)
