"""Each stage's CPU, and how near the default method's come to the machine's arithmetic limit.

    python benchmarks/stages.py SPEECH.tsv

The limit is a float32 matrix product by BLAS on one core. Operations are counted from each stage's
leading terms, with a complex multiply and add as eight.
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
from common import cpu_s, row, scene, strings_of

import rtarray
from rtarray.acoustic import bands, gaussians, network, second_pass
from rtarray.decoding.rescoring import Rescorer
from rtarray.decoding.talker_set import TalkerSet
from rtarray.frontend import health, stft
from rtarray.frontend.features import enhanced, evidence
from rtarray.frontend.spatial import (
    dereverberation,
    localisation,
    separation,
    superdirective,
    talkers,
)
from rtarray.frontend.stft import BINS, BLOCK_FRAMES, RATE_HZ, WINDOW

T = BLOCK_FRAMES


def factoring(size):
    return 8 * size**3 / 6


def wpe_operations(self, spectra, *_, is_idle):
    mics, order = spectra.shape[1], self.taps * spectra.shape[1]
    learning = 8 * T * order * (order / 2 + 2 * mics)
    solving = (factoring(order) + 8 * mics * order**2) / dereverberation.SOLVE_EVERY
    return dereverberation.PREDICTED_BINS * (learning + solving) * (not is_idle)


def mask_operations(spectra, _, slots, *__):
    mics = spectra.shape[1]
    return BINS * len(slots) * (factoring(mics) + (8 * T + 6) * mics**2)


def beam_operations(spectra, _, slots, *__):
    mics = spectra.shape[1]
    density, solving = (
        4 * T * mics**2,
        (2 * factoring(mics) + 24 * mics**2) / separation.SOLVE_EVERY,
    )
    return BINS * (density + (len(slots) - 1) * (2 * density + solving))


def network_operations(self, features):
    weights = sum(layer.size for layer in self._network.layers[::2])
    return 2 * weights * sum(map(len, features.values())) / network.STRIDE


def encoder_operations(self, rows):
    names = [n for n in self.layers if not n.startswith("decoder") or n.endswith("offer")]
    return sum(self.layers[name][0].size for name in ["first", *names]) * len(rows)


STAGES = {  # what is timed, and its operations
    "STFT": (
        stft.Stft,
        "push",
        lambda _, block: T * block.shape[1] * 2.5 * WINDOW * np.log2(WINDOW),
    ),
    "Microphone health": (health.Health, "push", None),
    "Dereverberation": (dereverberation.Dereverberator, "push", wpe_operations),
    "Finding talkers": (talkers.Tracker, "push", None),
    "Masks": (separation, "classify", mask_operations),
    "Covariances and weights": (separation, "_learn", beam_operations),
    "Beams and features": (enhanced, "_describe", lambda x, _, s, *__: 16 * x.size * (len(s) - 1)),
    "Network": (network.NetworkScorer, "push", network_operations),
    "Clustering": (localisation.Localiser, "_masks", None),
    "Evidence": (evidence, "evidence", None),
    "Mixtures under evidence": (gaussians.EvidenceScorer, "push", None),
    "Sub-arrays": (superdirective.Beamformer, "push", None),
    "Bands' mixtures": (bands.BandScorer, "push", None),
    "Search and endpoints": (TalkerSet, "push", None),
    "Second pass: encoder": (second_pass.SecondPass, "hear", encoder_operations),
    "Second pass: decoder": (second_pass.Transcripts, "_decode", None),
    "Rescoring": (Rescorer, "__call__", None),
}


def main(manifest):
    square = np.ones((1024, 1024), np.float32)
    limit = 2 * 1024**3 / min(cpu_s(lambda: square @ square) for _ in range(10))
    print(f"The limit is {limit / 1e9:.0f} GFLOPS.")
    material, spent, operations = strings_of(manifest), Counter(), Counter()

    def timed(name, function, count):
        def wrapper(*arguments, **keys):
            operations[name] += count(*arguments, **keys) if count else 0
            began = time.thread_time() - spent.total()  # a stage within this one counts once
            result = function(*arguments, **keys)
            spent[name] += time.thread_time() - spent.total() - began
            return result

        return wrapper

    for method, array, people in [
        ("auto", "linear6", 2),
        ("evidence", "linear6", 2),
        ("subband", "nested11", 1),
    ]:
        samples = scene(material, array, people, strings=16)[0]
        with ExitStack() as stack:
            for name, (owner, key, count) in STAGES.items():
                stack.enter_context(
                    mock.patch.object(owner, key, timed(name, getattr(owner, key), count))
                )
            for _ in range(2):  # the first loads the kernels
                spent.clear()
                operations.clear()
                transcriber, began = rtarray.Transcriber(array, method=method), time.thread_time()
                transcriber.push(samples)
                spent["The rest, mostly Python"] = time.thread_time() - began - spent.total()
        row(method, "ms a second", "Share of the limit")
        for name, seconds in spent.items():
            share = f"{operations[name] / seconds / limit:.0%}" if operations[name] else ""
            row(name, f"{1000 * seconds * RATE_HZ / len(samples):.2f}", share)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
