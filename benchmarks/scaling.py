"""CPU by microphones, talkers and features, over that of PocketSphinx; other methods; long files.

python benchmarks/scaling.py SPEECH.tsv [grid] [features] [methods] [files]
"""

import os
import sys
import tempfile
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import soundfile
from common import command_cost, row, saved, scene, strings_of, through_python, watched, yardstick

from rtarray.frontend.stft import RATE_HZ
from rtarray.profile import load_profile

ARRAYS = {4: "respeaker-usb-4", 6: "linear6", 11: "nested11", 16: "minidsp-uma-16"}
PAIR = """name = "pair"
channels = 2
mics = [{channel = 0, position_m = [-0.04, 0, 0]}, {channel = 1, position_m = [0.04, 0, 0]}]
"""
FEATURES = {  # each one's rate, its settings in Python, and its options
    "Numbers": (RATE_HZ, {}, []),
    "A length": (RATE_HZ, {"length": 5}, ["--length", 5]),
    "Phrases": (RATE_HZ, {"phrases": ["yes", "{number}"]}, ["--phrase=yes", "--phrase={number}"]),
    "Audio": (RATE_HZ, {"audio": True}, ["--audio"]),
    "44.1 kHz": (44_100, {}, []),
}


def grid(material, folder, peer):
    (folder / "pair.toml").write_text(PAIR)
    row("Microphones", *(f"Python, {n} talkers" for n in range(4)), "Live, 2 talkers", "MB")
    for mics, array in ({2: folder / "pair.toml"} | ARRAYS).items():
        scenes = [scene(material, array, n)[0] for n in range(4)]
        ratios = [through_python(saved(folder / "a.wav", s), array) / peer() for s in scenes]
        live = watched(folder, scenes[2], array, load_profile(array).rate_hz or RATE_HZ)
        row(mics, *(f"{r:.2f}" for r in [*ratios, live.cost / peer()]), round(live.size_mb))


def features(material, folder, peer):
    samples = scene(material, "linear6", 2)[0]
    row("Two talkers", "Python", "Live")
    for name, (rate_hz, settings, options) in FEATURES.items():
        path = saved(folder / "a.wav", samples, rate_hz)
        offline = through_python(path, "linear6", **settings) / peer()
        live = watched(folder, samples, "linear6", rate_hz, options).cost / peer()
        row(name, f"{offline:.2f}", f"{live:.2f}")


def methods(material, folder, peer):
    for method, mics, talkers in [("evidence", 6, 2), ("subband", 11, 1)]:
        path = saved(folder / "a.wav", scene(material, ARRAYS[mics], talkers)[0])
        row(method, mics, f"{through_python(path, ARRAYS[mics], method=method) / peer():.2f}")


def files(material, folder, _):
    samples = scene(material, "linear6", 2)[0]
    row("Files", "Wall, s", "CPU, s", "MB")
    for count, seconds in [(1, 1), (1, 360), (1, 3600), (10, 360)]:
        with soundfile.SoundFile(folder / "a.wav", "w", RATE_HZ, 6, "PCM_16") as file:
            while left := seconds * RATE_HZ - file.frames:
                file.write(samples[:left])
        row(
            f"{count} of {seconds} s",
            *command_cost("transcribe", *[folder / "a.wav"] * count, "--array", "linear6"),
        )


if __name__ == "__main__":
    speech = strings_of(Path(sys.argv[1]))
    peer = yardstick(scene(speech, "linear6", 2)[0][:, 1])
    with tempfile.TemporaryDirectory() as scratch:
        for part in (grid, features, methods, files):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(speech, Path(scratch), peer)
