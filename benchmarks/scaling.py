"""CPU by microphones and talkers, over that of PocketSphinx; the other methods; and long files.

python benchmarks/scaling.py SPEECH.tsv [grid] [methods] [files]
"""

import os
import sys
import tempfile
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import soundfile
from common import command_cost, row, saved, scene, strings_of, through_python, yardstick

from rtarray.frontend.stft import RATE_HZ

ARRAYS = {4: "respeaker-usb-4", 6: "linear6", 11: "nested11", 16: "minidsp-uma-16"}
PAIR = """name = "pair"
channels = 2
mics = [{channel = 0, position_m = [-0.04, 0, 0]}, {channel = 1, position_m = [0.04, 0, 0]}]
"""


def grid(material, folder, peer):
    (folder / "pair.toml").write_text(PAIR)
    row("Microphones, through Python", *(f"{n} talkers" for n in range(4)))
    for mics, array in ({2: folder / "pair.toml"} | ARRAYS).items():
        paths = [saved(folder / f"{n}.wav", scene(material, array, n)[0]) for n in range(4)]
        costs, unit = [through_python(path, array) for path in paths], peer()
        row(mics, *(f"{cost / unit:.2f}" for cost in costs))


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
        for part in (grid, methods, files):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(speech, Path(scratch), peer)
