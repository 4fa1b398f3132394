"""Digit error when a scene's recordings are spoilt, and the doctor's verdict on every scene.

    python benchmarks/robustness.py REFEREE SCENES

REFEREE is the folder of score.py, and SCENES what its scenes.py wrote.
"""

import importlib
import json
import sys
from pathlib import Path

import msgspec
import numpy as np
import soundfile
import soxr
from common import row

import rtarray
from rtarray.frontend.stft import RATE_HZ
from rtarray.profile import load_profile
from rtarray.setup.doctor.examination import examine


def with_mic(samples, level):
    """From the tenth second, one microphone carries only noise, at `level` times the speech's."""
    span = samples[10 * RATE_HZ :, 2]
    span[:] = np.random.default_rng(0).normal(0, level * samples.std(), len(span))
    return samples, RATE_HZ


CHANGES = {
    "As it is": lambda x: (x, RATE_HZ),
    "A microphone dies": lambda x: with_mic(x, 0),
    "A microphone turns to noise, 10 dB over the speech": lambda x: with_mic(x, 3.2),
    "50 dB lower": lambda x: (x * 10**-2.5, RATE_HZ),
    "At 44.1 kHz": lambda x: (soxr.resample(x, RATE_HZ, 44_100), 44_100),
    "At 8 kHz": lambda x: (soxr.resample(x, RATE_HZ, 8000), 8000),
}


def main(referee, scenes):
    sys.path.insert(0, str(referee))
    judge = importlib.import_module("score").judge
    for name, change in CHANGES.items():
        tallies = []
        for wav in sorted(scenes.glob("talker-300/*.wav")):
            samples, rate_hz = change(soundfile.read(wav, dtype="float32")[0])
            events = rtarray.Transcriber(wav.with_suffix(".toml"), rate_hz).run([samples])
            finals = [msgspec.to_builtins(e) for e in events if isinstance(e, rtarray.Final)]
            tallies.append(judge(json.loads(wav.with_suffix(".json").read_text()), finals))
        row(name, 100 * sum(t["errors"] for t in tallies) / sum(t["digits"] for t in tallies))
    wavs, healthy = sorted(scenes.glob("*/*.wav")), 0
    for wav in wavs:
        samples = soundfile.read(wav, 30 * RATE_HZ, dtype="float32")[0]
        if problems := examine(samples, RATE_HZ, load_profile(wav.with_suffix(".toml"))).problems:
            row(wav, *problems)
        healthy += not problems
    row("Healthy, by the doctor", healthy, "of", len(wavs))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
