"""Audio files, and an array's recording in one or several of them."""

import fcntl
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from rtarray.audio.unfinished import is_unfinished, open_rest, read_header
from rtarray.errors import InputError
from rtarray.profile import Profile, check_rate

STDIN = Path("-")
SUFFIXES = (".wav", ".flac", ".w64", ".rf64")  # of the files in a folder that count
UNEQUAL_S = 1.0  # by which the files of one recording may differ

WAV_PIPE_BYTES = 1 << 31  # after which arecord stops
# ALSA's names for sample formats, libsndfile's, and their bytes.
RAW_FORMATS = {
    "S16_LE": ("PCM_16", 2),
    "S24_3LE": ("PCM_24", 3),
    "S32_LE": ("PCM_32", 4),
    "FLOAT_LE": ("FLOAT", 4),
}


@dataclass(frozen=True)
class Raw:
    """Interleaved samples with no header."""

    path: Path
    format: str
    rate_hz: int


# One file with every channel, a folder of mono files, or mono files in order.
Source = Path | Raw | tuple[Path, ...]


@contextmanager
def open_audio(
    path: Path, raw: Raw | None = None, channels: int = 0
) -> Iterator[soundfile.SoundFile]:
    if path == STDIN and os.isatty(0):
        raise InputError("standard input is a terminal; pipe a WAV stream in, or name a file")
    with ExitStack() as stack:
        try:
            # Opened here first, as libsndfile calls every failure to open "System error".
            handle = stack.enter_context(open(os.dup(0) if path == STDIN else path, "rb", 0))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
        try:
            yield stack.enter_context(
                _opened_raw(handle, raw, channels) if raw else _opened(handle, path)
            )
        except soundfile.LibsndfileError as error:
            cause = error.error_string.rstrip(".")
            raise InputError(
                f"cannot read {path} as audio: {cause}; give a WAV or FLAC file"
            ) from None


def _opened_raw(handle: IO[bytes], raw: Raw, channels: int) -> soundfile.SoundFile:
    check_rate(raw.rate_hz, str(raw.path))
    if raw.format not in RAW_FORMATS:
        raise InputError(f"cannot read {raw.format} samples; use one of {', '.join(RAW_FORMATS)}")
    subtype = RAW_FORMATS[raw.format][0]
    return soundfile.SoundFile(
        os.dup(handle.fileno()), "r", raw.rate_hz, channels, subtype, "LITTLE", "RAW"
    )


def _opened(handle: IO[bytes], path: Path) -> soundfile.SoundFile:
    header = read_header(handle)
    if handle.seekable() and not (header and is_unfinished(header, handle)):
        handle.seek(0)
        # libsndfile closes a descriptor that it fails to read, so it gets one of its own.
        return soundfile.SoundFile(os.dup(handle.fileno()))
    if not header:
        raise InputError(
            f"{path} is a pipe that carries no WAV; send WAV, as `ffmpeg -f wav -` does, "
            "or give --raw"
        )
    try:
        return open_rest(header, handle)
    except ValueError:
        raise InputError(f"{path} is compressed WAV of unknown length; convert it to PCM") from None


class Recording:
    def __init__(self, files: list[soundfile.SoundFile], channels: list[int], width: int) -> None:
        self._files, self._channels, self._width = files, channels, width
        self.rate_hz: int = files[0].samplerate
        self.is_pipe, self._frames = not files[0].seekable(), 0
        self.seconds = None if self.is_pipe else max(f.frames for f in files) / self.rate_hz

    def blocks(self, frames: int) -> Iterator[np.ndarray]:
        """Float32 (frames, the profile's channels), the last perhaps shorter."""
        while True:
            parts = [file.read(frames, dtype="float32", always_2d=True) for file in self._files]
            block = parts[0]
            if len(parts) > 1:
                block = np.zeros((max(map(len, parts)), self._width), np.float32)
                for channel, part in zip(self._channels, parts, strict=True):
                    block[: len(part), channel] = part[:, 0]
            if not len(block):
                return self._check_end()
            self._frames += len(block)
            yield block

    def _check_end(self) -> None:
        frame_bytes = dict(RAW_FORMATS.values()).get(self._files[0].subtype, 1) * self._width
        if self.is_pipe and abs(self._frames * frame_bytes - WAV_PIPE_BYTES) < frame_bytes:
            raise InputError(
                "the pipe ended at 2 GiB, where arecord ends a WAV; give arecord `-t raw`, "
                "and rtarray --raw FORMAT RATE"
            )


def _counted(path: Path) -> list[str | int]:
    """A key by which mic2 comes before mic10."""
    parts = re.split(r"([0-9]+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def sources_in(paths: Sequence[Path], profile: Profile) -> list[Source]:
    """Each path is a recording, unless they are a mono file for each microphone or channel."""
    if len(paths) in (len(profile.mics), profile.channels) and paths[0].is_file():
        with open_audio(paths[0]) as first:
            if first.channels == 1:
                # A shell's wildcard puts mic10 before mic2.
                by_number = sorted(paths, key=_counted)
                is_by_letter = [p.stem for p in paths] == sorted(p.stem for p in paths)
                return [tuple(by_number if is_by_letter else paths)]
    return list(paths)


def is_pipe(source: Source) -> bool:
    return any(path == STDIN or path.is_fifo() for path in _paths(source))


def widen(paths: Sequence[Path]) -> None:
    """Make room in a pipe on standard input, so that a recorder loses nothing while we start."""
    with suppress(OSError):
        if STDIN in paths:
            fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, max(1 << 20, fcntl.fcntl(0, fcntl.F_GETPIPE_SZ)))


def name_of(source: Source) -> str:
    return str(_paths(source)[0])


def _paths(source: Source) -> tuple[Path, ...]:
    if isinstance(source, Raw):
        return (source.path,)
    return (source,) if isinstance(source, Path) else source


@contextmanager
def open_recording(source: Source, profile: Profile) -> Iterator[Recording]:
    """What the array of this profile could have recorded."""
    name, mics = name_of(source), len(profile.mics)
    paths, raw = _paths(source), source if isinstance(source, Raw) else None
    if is_folder := paths[0].is_dir() and not raw:
        found = (p for p in paths[0].glob("[!.]*") if p.suffix.lower() in SUFFIXES)
        paths = tuple(sorted(found, key=_counted))
    if is_folder and len(paths) not in (mics, profile.channels):
        raise InputError(
            f"{name} is a folder of {len(paths)} audio files; give a recording, or a folder "
            f"with one mono file for each of the {mics} microphones"
        )
    with ExitStack() as stack:
        files = [stack.enter_context(open_audio(path, raw, profile.channels)) for path in paths]
        for path, file in zip(paths, files, strict=True):
            check_rate(file.samplerate, str(path))
            if len(files) > 1:
                _check_part(path, file, files[0], name)
            elif file.channels != profile.channels:
                cure = f", or a mono file for each of its {mics} microphones" * (file.channels == 1)
                raise InputError(
                    f"{path} has {file.channels} channel{'s' * (file.channels != 1)}, but the "
                    f"profile {profile.name} has {profile.channels}; "
                    f"give the profile of the array that recorded it{cure}"
                )
        channels = sorted(profile.mic_channels) if len(files) == mics else range(profile.channels)
        yield Recording(files, list(channels), profile.channels)


def _check_part(
    path: Path, file: soundfile.SoundFile, first: soundfile.SoundFile, name: str
) -> None:
    if file.channels != 1:
        cause = f"it has {file.channels} channels"
    elif file.samplerate != first.samplerate:
        cause = f"its rate is {file.samplerate} Hz, not {first.samplerate}"
    elif abs(file.frames - first.frames) > UNEQUAL_S * first.samplerate:
        cause = "it lasts {:.1f} s, not {:.1f}".format(
            *(f.frames / f.samplerate for f in (file, first))
        )
    else:
        return
    raise InputError(
        f"{path} is not one microphone of the recording {name}: {cause}; "
        "give mono files that were recorded together"
    )
