"""The front end and the decoder in one process: samples in, events out."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rtarray.audio.files import blocks_of, open_recording
from rtarray.decoder import Decoder
from rtarray.errors import InputError
from rtarray.events import Event
from rtarray.frames import Message
from rtarray.frontend import Frontend
from rtarray.methods import Recogniser
from rtarray.profile import Profile, check_rate


class Pipeline:
    def __init__(
        self, profile: Profile, rate_hz: int, recogniser: Recogniser, stream: str = ""
    ) -> None:
        check_rate(rate_hz, "the audio")
        self._channels = profile.channels
        self._frontend = Frontend(profile, rate_hz, recogniser.method)
        self._decoder = Decoder(lambda _: recogniser, stream)

    def push(self, samples: np.ndarray) -> list[Event]:
        """Any number of frames, (frames, the profile's channels), with full scale at 1."""
        if samples.ndim != 2 or samples.shape[1] != self._channels or samples.dtype.kind != "f":
            raise InputError(
                f"got {samples.dtype} samples of shape {samples.shape}; "
                f"give floats of shape (frames, {self._channels})"
            )
        return self._decode(self._frontend.push(samples.astype(np.float32, copy=False)))

    def finish(self) -> list[Event]:
        """The audio has ended: close every open string."""
        return self._decode(self._frontend.finish())

    def _decode(self, messages: list[Message]) -> list[Event]:
        return [event for message in messages for event in self._decoder.push(message)]


def transcribe(
    path: Path, profile: Profile, recogniser: Recogniser, stream: str = ""
) -> Iterator[Event]:
    with open_recording(path, profile) as file:
        pipeline = Pipeline(profile, file.samplerate, recogniser, stream)
        for block in blocks_of(file, file.samplerate):
            yield from pipeline.push(block)
    yield from pipeline.finish()
