"""Adapt to a site whose talkers the model has never heard, and score before and after.

    python benchmarks/adaptation.py FOLDER

The talkers are espeak-ng's Scottish voices. Those who are scored are not those who were learnt.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from common import RTARRAY

from rtarray.acoustic.vocabulary import WORDS

VOICES = {"site": ("m1", "m2", "m3", "f1", "f2"), "check": ("m4", "m7", "f3", "f4")}
ARRAY = ("--array", "respeaker-usb-4")


def run(*arguments):
    subprocess.run([*RTARRAY, *map(str, arguments)], check=True)


def main(folder):
    rng = np.random.default_rng(0)
    folder.mkdir()
    for part, voices in VOICES.items():
        rows = ["path\ttext"]
        for index in range(80):
            text, name = " ".join(rng.choice(WORDS, rng.integers(3, 7))), f"{part}{index}.wav"
            voice = f"en-gb-scotland+{rng.choice(voices)}"
            subprocess.run(["espeak-ng", "-v", voice, "-w", folder / name, text], check=True)
            rows.append(f"{name}\t{text}")
        (speech := folder / f"{part}.tsv").write_text("\n".join(rows))
        room = ("--rivals", 0, "--seed", len(part))
        run("simulate", folder / part, *ARRAY, "--speech", speech, *room)
    model = folder / "site.npz"
    run("train", model, "--recordings", folder / "site/recordings.tsv", *ARRAY, "--steps", 80)
    for choice in ((), ("--model", model)):
        run("evaluate", folder / "check/recordings.tsv", *ARRAY, *choice)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
