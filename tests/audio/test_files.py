"""Recordings as people have them."""

import shutil
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import DEMO, DEMO_DIGITS, RATE, SHARED, digits, require, results

import rtarray
from rtarray.audio.files import open_audio
from rtarray.errors import InputError

SAMPLES = soundfile.read(DEMO, dtype="float32", frames=3000)[0]


def read(path):
    with open_audio(path) as file:
        return file.read(1 << 22 if file.seekable() else 1 << 16, always_2d=True)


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


@pytest.mark.parametrize("tool", ["ffmpeg -v error -i DEMO -f wav -", "sox DEMO -b 24 -t wav -"])
def test_a_pipe(tool, processes):
    require(shutil.which(tool.split()[0]), tool.split()[0])
    command = ("transcribe", "--array", "linear6")
    with subprocess.Popen(
        tool.replace("DEMO", str(DEMO)).split(), stdout=subprocess.PIPE
    ) as source:
        piped = processes.json(*command, "-", stdin=source.stdout)
    assert results(piped) == results(processes.json(*command, DEMO))


def test_a_mono_file_for_each_microphone(processes, folder):
    (folder / "mics").mkdir()
    paths = [folder / f"mics/piste é {number}.wav" for number in range(7, 13)]
    for path, channel in zip(paths, soundfile.read(DEMO)[0].T, strict=True):
        soundfile.write(path, channel, RATE)
    command = ("transcribe", "--array", "linear6")
    expected = results(processes.json(*command, DEMO))
    assert results(processes.json(*command, *sorted(paths))) == expected
    assert results(processes.json(*command, folder / "mics")) == expected
    soundfile.write(paths[2], np.zeros(RATE), RATE)
    assert "it lasts 1.0 s" in processes.refusal(*command, *paths)


def test_a_float_file_50_db_down(folder, recognisers):
    soundfile.write(folder / "a.wav", soundfile.read(DEMO)[0] * 10**-2.5, RATE, "FLOAT")
    assert sorted(digits(rtarray.transcribe(folder / "a.wav", "linear6"))) == DEMO_DIGITS


def test_memory_does_not_grow_with_a_files_length(folder, recognisers):
    peaks = []
    for repeats in (2, 10):
        soundfile.write(folder / "a.wav", np.tile(soundfile.read(DEMO)[0], (repeats, 1)), RATE)
        events = rtarray.transcribe(folder / "a.wav", "linear6")
        tracemalloc.start()
        assert sum(event.type == "final" for event in events) > 3 * repeats
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_raw_samples_on_a_pipe(processes, folder):
    soundfile.read(DEMO, dtype="int16")[0].tofile(folder / "a.raw")
    source = processes.program("cat", folder / "a.raw")
    command = ("transcribe", "-", "--array", "linear6", "--raw", "S16_LE", RATE)
    assert (
        sorted(r[0] for r in results(processes.json(*command, stdin=source.stdout))) == DEMO_DIGITS
    )


def test_a_pipe_that_ends_where_arecord_gives_up_is_no_ordinary_end(processes, folder, monkeypatch):
    monkeypatch.setattr("rtarray.audio.files.WAV_PIPE_BYTES", 2 * SAMPLES.size + 8)
    soundfile.write(folder / "a.wav", SAMPLES, RATE, "PCM_16")
    pipe = Path(f"/dev/fd/{processes.program('cat', folder / 'a.wav').stdout.fileno()}")
    with pytest.raises(InputError, match="-t raw"):
        list(rtarray.transcribe(pipe, "linear6"))
