"""Recordings as people have them."""

import numpy as np
import pytest
import soundfile
from support import DEMO, RATE, SHARED, require

from rtarray.audio.files import blocks_of, open_audio
from rtarray.errors import InputError

SAMPLES = soundfile.read(DEMO, dtype="float32", frames=3000)[0]


def read(path):
    with open_audio(path) as file:
        return np.concatenate([np.empty((0, file.channels)), *blocks_of(file, 1024)])


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [
        ("WAV", "PCM_24"),
        ("WAV", "DOUBLE"),
        ("WAVEX", "PCM_32"),
        ("RF64", "PCM_16"),
        ("W64", "FLOAT"),
        ("FLAC", "PCM_16"),
    ],
)
def test_formats_whatever_the_name(folder, kind, subtype):
    soundfile.write(folder / "à b.raw", SAMPLES, RATE, subtype, format=kind)
    np.testing.assert_array_equal(read(folder / "à b.raw"), SAMPLES)


@pytest.mark.parametrize("kind", ["WAV", "WAVEX"])
@pytest.mark.parametrize(
    ("riff", "data"), [(0, 0), (36, 0), (2**31 + 36, 2**31), (2**32 - 1, 2**32 - 1)]
)
def test_a_header_left_unfinished(folder, kind, riff, data):
    soundfile.write(folder / "a.wav", SAMPLES, RATE, "PCM_16", format=kind)
    content = bytearray((folder / "a.wav").read_bytes())
    at = content.index(b"data") + 4
    content[4:8], content[at : at + 4] = riff.to_bytes(4, "little"), data.to_bytes(4, "little")
    (folder / "a.wav").write_bytes(content + b"\x01")
    np.testing.assert_array_equal(read(folder / "a.wav"), SAMPLES)


def test_a_finished_empty_file_with_tags_stays_empty(folder):
    soundfile.write(folder / "a.wav", SAMPLES[:0], RATE, "PCM_16")
    content = (folder / "a.wav").read_bytes()[8:] + b"JUNK\x40\0\0\0" + bytes(64)
    (folder / "a.wav").write_bytes(b"RIFF" + len(content).to_bytes(4, "little") + content)
    assert len(read(folder / "a.wav")) == 0


def test_other_projects_files_are_read_or_refused_with_a_cause():
    require(SHARED.exists(), "../shared")
    lengths, causes = [], []
    for path in (SHARED / "formats").rglob("*.wav"):
        try:
            lengths.append(len(read(path)))
        except InputError as error:
            causes.append(str(error))
    assert len(lengths) > len(causes)
    assert all("as audio: " in cause for cause in causes)
