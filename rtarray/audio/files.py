"""Audio files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from rtarray.audio.unfinished import Mended
from rtarray.errors import InputError
from rtarray.profile import Profile, check_rate


@contextmanager
def open_audio(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        # Opened here first, as libsndfile calls every failure to open "System error".
        handle = Mended(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    try:
        # libsndfile closes a descriptor that it fails to read, so it gets one of its own.
        source = os.dup(handle.fileno()) if handle.length_at is None else handle
        with handle, soundfile.SoundFile(source) as file:
            yield file
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise InputError(f"cannot read {path} as audio: {cause}; give a WAV or FLAC file") from None


@contextmanager
def open_recording(path: Path, profile: Profile) -> Iterator[soundfile.SoundFile]:
    """A file that the array of this profile could have recorded."""
    with open_audio(path) as file:
        if file.channels != profile.channels:
            raise InputError(
                f"{path} has {file.channels} channel{'s' * (file.channels != 1)}, but the profile "
                f"{profile.name} has {profile.channels}; "
                "give the profile of the array that recorded it"
            )
        check_rate(file.samplerate, str(path))
        yield file


def blocks_of(file: soundfile.SoundFile, frames: int) -> Iterator[np.ndarray]:
    """Float32 (frames, channels), the last perhaps shorter."""
    while len(block := file.read(frames, dtype="float32", always_2d=True)):
        yield block
