"""Each stage's CPU in the default method, and how near it comes to the machine's limit.

    python benchmarks/stages.py SCENES

SCENES holds the referee's talker-300 and prompt. The limit is the fastest of 50 products of square
matrices on one core: in float32 by BLAS, and in 8 bits by our own kernel. Operations are counted
from each stage's leading terms, with a complex multiply and add as eight.
"""

import os
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import soundfile
from common import cpu_s, row

import rtarray
from rtarray.acoustic import network, second_pass
from rtarray.acoustic.transformer import through
from rtarray.decoding.rescoring import Rescorer
from rtarray.decoding.talker_set import TalkerSet
from rtarray.frontend import echo, echo_path, gate, health, stft
from rtarray.frontend.features import enhanced
from rtarray.frontend.spatial import dereverberation, separation, talkers
from rtarray.frontend.stft import BINS, BLOCK_FRAMES, RATE_HZ, WINDOW
from rtarray.setup.doctor.watch import ChannelWatch
from rtarray.simd.vector import LANES

T, FFT, SIDE = BLOCK_FRAMES, 2.5 * WINDOW * np.log2(WINDOW), 768


def factoring(size):
    return 8 * size**3 / 6


def least_squares(mics, order, every):
    """For one bin: predicting, learning, and its share of solving."""
    return 8 * T * order * (order / 2 + 2 * mics) + (factoring(order) + 8 * mics * order**2) / every


def wpe_operations(self, spectra, *_, is_idle):
    mics = spectra.shape[1]
    each = least_squares(mics, self.taps * mics, dereverberation.SOLVE_EVERY)
    return dereverberation.PREDICTED_BINS * each * (not is_idle)


def echo_operations(self, *_):
    _, mics, order = self._filters.shape
    return BINS * (least_squares(mics, order, echo_path.SOLVE_EVERY) + 4 * T * order**2)


def mask_operations(spectra, _, slots, *__):
    mics = spectra.shape[1]
    return BINS * len(slots) * (factoring(mics) + (8 * T + 6) * mics**2)


def beam_operations(spectra, _, slots, *__):
    mics = spectra.shape[1]
    learning = 4 * T * mics**2
    solving = (2 * factoring(mics) + 24 * mics**2) / separation.SOLVE_EVERY
    return BINS * (learning + (len(slots) - 1) * (2 * learning + solving))


def network_operations(self, features):
    weights = sum(layer.size for layer in self._network.layers[::2])
    return 2 * weights * sum(map(len, features.values())) / network.STRIDE


def is_decoders(name):
    return name.startswith("decoder") and not name.endswith("offer")


def encoder_operations(self, rows):
    names = [name for name in self.layers if not is_decoders(name)]
    return sum(self.layers[name][0].size for name in ["first", *names]) * len(rows)


def decoder_operations(self, nodes):
    net = self._network
    layers = [net.vocabulary.embedding, *(net.layers[n] for n in net.layers if is_decoders(n))]
    return 2 * len(nodes) * sum(panels.size for panels, _ in layers)


FLOAT_STAGES = {  # what is timed, and its operations
    "Gate": (gate.Gate, "push", lambda _, block: block.shape[1] * FFT),
    "STFT": (stft.Stft, "push", lambda _, block: T * block.shape[1] * FFT),
    "Microphone health": (health.Health, "push", None),
    "Checks of the channels": (ChannelWatch, "_check", None),
    "Echo path": (echo_path.EchoPath, "push", echo_operations),
    "Echo delay and residue": (echo.EchoCanceller, "push", None),
    "Dereverberation": (dereverberation.Dereverberator, "push", wpe_operations),
    "Finding talkers": (talkers.Tracker, "push", None),
    "Masks": (separation, "classify", mask_operations),
    "Covariances and weights": (separation, "_learn", beam_operations),
    "Beams and features": (enhanced, "_describe", lambda x, _, s, *__: 16 * x.size * (len(s) - 1)),
    "Inverse STFT": (stft.Synthesis, "push", lambda _, spectra: len(spectra) * FFT),
    "Search and endpoints": (TalkerSet, "push", None),
    "Rescoring": (Rescorer, "__call__", None),
}
INTEGER_STAGES = {
    "Network": (network.NetworkScorer, "push", network_operations),
    "Second pass: encoder": (second_pass.SecondPass, "hear", encoder_operations),
    "Second pass: decoder": (second_pass.Transcripts, "_decode", decoder_operations),
}


def limits():
    """Operations a second, in float32 and in 8 bits."""
    square = np.ones((SIDE, SIDE), np.float32)
    layer = np.ones((SIDE // LANES, SIDE, LANES), np.int8), square[:2]
    works = (lambda: square @ square), (lambda: through(layer, square))
    return [2 * SIDE**3 / min(cpu_s(work) for _ in range(50)) for work in works]


def measured(wavs):
    """Each stage's CPU and operations, for a second of audio."""
    spent, operations, seconds = Counter(), Counter(), 0.0

    def timed(name, function, count):
        def wrapper(*arguments, **keys):
            operations[name] += count(*arguments, **keys) if count else 0
            began = time.thread_time() - spent.total()  # a stage within this one counts once
            result = function(*arguments, **keys)
            spent[name] += time.thread_time() - spent.total() - began
            return result

        return wrapper

    list(rtarray.transcribe(wavs[0], wavs[0].with_suffix(".toml")))  # which loads the kernels
    with ExitStack() as stack:
        for name, (owner, key, count) in (FLOAT_STAGES | INTEGER_STAGES).items():
            wrapper = timed(name, getattr(owner, key), count)
            stack.enter_context(mock.patch.object(owner, key, wrapper))
        for wav in wavs:
            samples = soundfile.read(wav, dtype="float32")[0]
            push = rtarray.Transcriber(wav.with_suffix(".toml")).push
            timed("The rest, mostly Python", push, None)(samples)
            seconds += len(samples) / RATE_HZ
    return {name: (spent[name] / seconds, operations[name] / seconds) for name in spent}


if __name__ == "__main__":
    for scene in ("talker-300", "prompt"):
        stages, both = measured(sorted(Path(sys.argv[1], scene).glob("*.wav"))[:4]), limits()
        print(f"The limits are {both[0] / 1e9:.0f} GFLOPS and {both[1] / 1e9:.0f} GOPS.")
        row(scene, "ms a second", "Share of the limit")
        for name, (cost, count) in stages.items():
            share = f"{count / cost / both[name in INTEGER_STAGES]:.0%}" if count else ""
            row(name, f"{1000 * cost:.2f}", share)
