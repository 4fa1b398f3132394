"""The front end and the decoder in one process: samples in, events out."""

from collections.abc import Iterable, Iterator
from typing import Unpack

import numpy as np

from rtarray.audio.files import Source, open_recording
from rtarray.decoding.decoder import Decoder
from rtarray.decoding.recogniser import Recogniser
from rtarray.errors import InputError
from rtarray.events import Event
from rtarray.expectation import Expectation, Expected, checked
from rtarray.frames import Message
from rtarray.frontend.stream import Frontend
from rtarray.methods import method_named
from rtarray.profile import Profile, check_rate
from rtarray.setup.doctor.watch import ChannelWatch


class Pipeline:
    def __init__(
        self,
        profile: Profile,
        rate_hz: float,
        recogniser: Recogniser,
        stream: str = "",
        audio: bool = False,
    ) -> None:
        if not isinstance(rate_hz, int | float | np.integer | np.floating):
            raise InputError(f"the rate is {rate_hz!r:.40}; give a number of hertz, such as 16000")
        check_rate(rate_hz, "the audio")
        self._channels, self._has_ended = profile.channels, False
        rate_hz = round(rate_hz)
        self._listening, self._method = profile.listening, method_named(recogniser.method)
        frontend = Frontend(profile, rate_hz, self._method, audio)
        self._frontend = ChannelWatch(frontend, profile, rate_hz, is_live=False)
        self._decoder = Decoder(lambda _: recogniser, stream)

    def push(self, samples: np.ndarray) -> list[Event]:
        """Any number of frames, (frames, the profile's channels), as int16, int32, or floats with
        full scale at 1.
        """
        if self._has_ended:
            raise InputError("the audio was finished; start a new one for more")
        if not isinstance(samples, np.ndarray):
            raise InputError(
                f"the samples are of type {type(samples).__name__}; "
                f"give a NumPy array of shape (frames, {self._channels})"
            )
        if samples.dtype in (np.int16, np.int32):
            samples = samples * np.float32(2.0 ** (1 - 8 * samples.itemsize))
        if samples.ndim != 2 or samples.shape[1] != self._channels or samples.dtype.kind != "f":
            raise InputError(
                f"got {samples.dtype} samples of shape {samples.shape}; "
                f"give floats, int16 or int32 of shape (frames, {self._channels})"
            )
        return self._decode(self._frontend.push(samples.astype(np.float32, copy=False)))

    def expect(self, **expected: Unpack[Expected]) -> list[Event]:
        """Replace what is expected, as `rtarray.expect` does for a daemon."""
        expectation = checked(Expectation, expected)
        try:
            listening = expectation.applied_to(self._listening)
        except ValueError as error:
            raise InputError(str(error)) from None
        self._method.check(listening)
        return self._decoder.expect(expectation)

    def finish(self) -> list[Event]:
        """The audio has ended: close every open string."""
        had_ended, self._has_ended = self._has_ended, True
        return [] if had_ended else self._decode(self._frontend.finish())

    def run(self, blocks: Iterable[np.ndarray]) -> Iterator[Event]:
        """Push them all, and finish."""
        for block in blocks:
            yield from self.push(block)
        yield from self.finish()

    def _decode(self, messages: list[Message]) -> list[Event]:
        return [event for message in messages for event in self._decoder.push(message)]


def transcribe(
    source: Source, profile: Profile, recogniser: Recogniser, stream: str = "", audio: bool = False
) -> Iterator[Event]:
    with open_recording(source, profile) as recording:
        rate_hz = recording.rate_hz
        frames = rate_hz // 8 if recording.seconds is None else rate_hz  # a pipe may be live
        yield from Pipeline(profile, rate_hz, recogniser, stream, audio).run(
            recording.blocks(frames)
        )


def messages_of(source: Source, profile: Profile) -> Iterator[Message]:
    """What the default method's front end makes of a recording."""
    with open_recording(source, profile) as recording:
        frontend = Frontend(profile, recording.rate_hz, method_named("auto"))
        for samples in recording.blocks(recording.rate_hz):
            yield from frontend.push(samples)
        yield from frontend.finish()
