"""What the default method costs, with CPU as a ratio to PocketSphinx's on one channel.

    python benchmarks/speed.py SCENES [RUNS]

SCENES holds the referee's talker-300, chatter, office-noise and prompt. A run takes six minutes,
and should have the machine to itself. Rows give the median, the least and the most.
"""

import os
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import soundfile
from common import (
    PHRASES,
    command_cost,
    daemon,
    row,
    saved,
    through_python,
    virtual_card,
    wait_for,
    watched,
    yardstick,
)

from rtarray.frontend.stft import RATE_HZ

LONG_S = 360


def first_stream(scene):
    wav = Path(sys.argv[1], scene, "00.wav")
    return soundfile.read(wav, 60 * RATE_HZ, dtype="float32")[0], wav.with_suffix(".toml")


def offline(folder, peer):
    """Over six minutes. The command's start-up is taken off, as the referee does."""
    samples, array = first_stream("talker-300")
    short, long = (
        saved(folder / f"{seconds}.wav", np.resize(samples, (seconds * RATE_HZ, 6)))
        for seconds in (1, 1 + LONG_S)
    )
    start_s, whole_s = (
        min(command_cost("transcribe", path, "--array", array)[1] for _ in range(2))
        for path in (short, long)
    )
    yield "`transcribe`, talker-300", (whole_s - start_s) / LONG_S / peer()
    yield "Python, talker-300", through_python(long, array) / peer()
    once = saved(folder / "once.wav", samples)
    ten, thousand = (through_python(once, array, phrases=PHRASES[:n]) for n in (10, 1000))
    yield "Python, talker-300, ten phrases", ten / peer()
    yield "A thousand phrases, over ten", thousand / ten


def live(folder, peer):
    (samples, array), ages_s = first_stream("talker-300"), defaultdict(list)

    def ratio(samples, array):
        before, seen = peer(), watched(folder, samples, array)
        for event in seen.events:
            ages_s[event.type].append(event.age_s)
        sizes_mb.append((seen.size_mb, seen.files_mb))
        return 2 * seen.cost / (before + peer())

    sizes_mb = []
    seconds_to_listen(folder)  # which may have to compile, and then holds more memory
    yield "Live, talker-300", ratio(samples, array)
    hiss = np.random.default_rng(0).normal(0, 1e-3, samples.shape)
    yield "Live, an empty room", ratio(hiss, array)
    for scene in ("chatter", "office-noise", "prompt"):
        yield f"Live, {scene}", ratio(*first_stream(scene))
    yield from zip(("Memory in talker-300, MB", "Of that, files"), sizes_mb[0], strict=True)
    for kind in ("partial", "final"):
        yield f"Card to {kind}, 99th percentile, ms", 1000 * np.percentile(ages_s[kind], 99)


def rates(folder, _):
    """At the same time, as the machine's speed drifts by more than they differ."""

    def cost(rate_hz):
        (own := folder / str(rate_hz)).mkdir()
        return watched(own, *first_stream("talker-300"), rate_hz).cost

    with ThreadPoolExecutor() as pool:
        high, usual = pool.map(cost, (48_000, RATE_HZ))
    yield "Live at 48 kHz, over 16 kHz", high / usual


def seconds_to_listen(folder, **env):
    samples, array = first_stream("talker-300")
    env, began = virtual_card(folder, samples).env | env, time.monotonic()
    with daemon(folder, "--array", array, "--device", "array", env=env) as (_, subscriber):
        wait_for(subscriber, lambda event: getattr(event, "state", "") == "listening")
        return time.monotonic() - began


def starts(folder, _):
    for cache in ("cold", "warm"):
        waited_s = seconds_to_listen(folder, NUMBA_CACHE_DIR=str(folder / "cache"))
        yield f"Start to listening, {cache}, s", waited_s


if __name__ == "__main__":
    sphinx, figures = yardstick(first_stream("talker-300")[0][:, 1]), defaultdict(list)
    for _, part in product(
        range(int(sys.argv[2]) if sys.argv[2:] else 1), (offline, live, rates, starts)
    ):
        with tempfile.TemporaryDirectory() as scratch:
            for name, value in part(Path(scratch), sphinx):
                figures[name].append(float(value))
        figures["PocketSphinx, CPU s/s"].append(sphinx())
        figures["Load average"].append(os.getloadavg()[0])
    for name, values in figures.items():
        row(name, float(np.median(values)), min(values), max(values))
