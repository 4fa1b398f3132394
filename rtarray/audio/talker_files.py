"""Each talker's cleaned audio, as a WAV file of their own."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote

import numpy as np
import soundfile

from rtarray.errors import InputError
from rtarray.events import AUDIO_RATE_HZ, Audio

MOST_OPEN = 128
LONGEST_S, LONGEST_HOLE_S = 3600, 60  # after which another file begins


@contextmanager
def new_audio_file(
    path: Path, rate_hz: int, channels: int, subtype: str
) -> Iterator[soundfile.SoundFile]:
    """Private to its owner, as it may hold PINs, and never in place of another file."""
    kind = path.suffix[1:].upper()
    if not soundfile.check_format(kind, subtype):
        raise InputError(
            f"cannot tell a format from the name {path}; end it in .wav, .rf64 or .w64"
        )
    with _writing(path):
        path.touch(0o600, exist_ok=False)
        with soundfile.SoundFile(path, "w", rate_hz, channels, subtype, format=kind) as file:
            yield file


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise InputError(f"{path} exists; remove it, or give another name") from None
    # soundfile tells of a short write by an assertion.
    except (OSError, soundfile.LibsndfileError, AssertionError) as error:
        cause = getattr(error, "strerror", None) or "the disk may be full"
        raise InputError(f"cannot write {path}: {cause}; check the path and the disk") from None


class TalkerFiles:
    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot make {folder}: {error.strerror}; name another folder"
            ) from None
        self._folder = folder
        self._open: OrderedDict[tuple[str, int], tuple[float, soundfile.SoundFile, ExitStack]] = (
            OrderedDict()
        )

    def write(self, audio: Audio) -> None:
        with _writing(self._folder):
            self._write(audio)

    def _write(self, audio: Audio) -> None:
        key = (audio.stream, audio.talker)
        if key in self._open:
            start_s, file, _ = self._open[key]
            hole = round((audio.start_s - start_s) * AUDIO_RATE_HZ) - file.frames
            if hole <= LONGEST_HOLE_S * AUDIO_RATE_HZ and file.frames < LONGEST_S * AUDIO_RATE_HZ:
                # After a short rest, a track reaches back over what it has already given.
                samples = np.frombuffer(audio.pcm, "<i2")[max(0, -hole) :]
                file.write(np.pad(samples, (max(0, hole), 0)))
                self._open.move_to_end(key)
                return
            self._open.pop(key)[2].close()
        if len(self._open) == MOST_OPEN:
            self._open.popitem(last=False)[1][2].close()
        start_s, stack = max(0.0, audio.start_s), ExitStack()
        who = f"{quote(audio.stream, '')}-talker{audio.talker}-{audio.azimuth_deg:.0f}deg"
        name = f"{who}-from{start_s:.3f}s.wav"
        file = stack.enter_context(new_audio_file(self._folder / name, AUDIO_RATE_HZ, 1, "PCM_16"))
        file.write(
            np.frombuffer(audio.pcm, "<i2")[round((start_s - audio.start_s) * AUDIO_RATE_HZ) :]
        )
        self._open[key] = (start_s, file, stack)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1][2].close()
