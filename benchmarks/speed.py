"""CPU through each interface, over that of PocketSphinx on one channel in the same run.

python benchmarks/speed.py SPEECH.tsv [grid] [interfaces] [files]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import psutil
import soundfile
from common import (
    RTARRAY,
    cpu_s,
    daemon,
    family,
    family_cpu_s,
    row,
    saved,
    scene,
    sphinx,
    strings_of,
    wait_for,
)

import rtarray
from rtarray.frontend.stft import RATE_HZ

ARRAYS = {4: "respeaker-usb-4", 6: "linear6", 11: "nested11", 16: "minidsp-uma-16"}
CASES = [  # method, microphones, talkers, rate
    ("auto", 6, 2, 16_000),
    ("auto", 6, 2, 48_000),
    ("auto", 6, 0, 16_000),
    ("auto", 11, 2, 16_000),
    ("evidence", 6, 2, 16_000),
    ("subband", 11, 1, 16_000),
]
SETTLED_S, WATCHED_S = 12, 12


def yardstick(material):
    """Measures PocketSphinx on the two-talker scene whenever it is called, in CPU s/s."""
    channel, recognise = scene(material, "linear6", 2)[0][: 20 * RATE_HZ, 1], sphinx(False)
    return lambda: cpu_s(lambda: list(map(recognise, np.split(channel, 4)))) / 20


def through_python(path, array, method):
    def work():
        for _ in rtarray.transcribe(path, array, method=method):
            pass

    return min(cpu_s(work) for _ in range(2)) / soundfile.info(path).duration


def command_cost(*arguments):
    """Wall and CPU seconds, and the most resident MB."""
    began = time.monotonic()
    process = subprocess.Popen([*RTARRAY, *map(str, arguments)], stdout=subprocess.DEVNULL)
    peak_mb, watched = 0, psutil.Process(process.pid)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    while process.poll() is None:
        peak_mb = max(peak_mb, watched.memory_info().rss / 1e6)
        time.sleep(0.02)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic() - began, sum(after[:2]) - sum(before[:2]), peak_mb


def through_command(path, array, method):
    """Less start-up, which a file that is five times as long shows."""
    samples, rate_hz = soundfile.read(path, dtype="int16")
    soundfile.write(longer := path.with_name("longer.wav"), np.tile(samples, (5, 1)), rate_hz)
    once, often = (
        command_cost("transcribe", p, "--array", array, "--method", method)[1]
        for p in (path, longer)
    )
    return (often - once) / (4 * len(samples) / rate_hz)


def through_daemon(path, array, method):
    """In real time, all processes: CPU s/s, and MB counted whole and with shared pages divided."""
    arguments = ("--array", array, "--replay", path, "--method", method)
    with daemon(path.parent, *arguments) as (process, subscriber):
        start_s = wait_for(subscriber, lambda event: event.emitted_s > SETTLED_S).emitted_s
        before = family_cpu_s(processes := family(process))
        end_s = wait_for(subscriber, lambda event: event.emitted_s > start_s + WATCHED_S).emitted_s
        cpu = (family_cpu_s(processes) - before) / (end_s - start_s)
        sizes = [p.memory_full_info() for p in processes]
        return cpu, sum(size.rss for size in sizes) / 1e6, sum(size.pss for size in sizes) / 1e6


def grid(material, folder, peer):
    row("Microphones, through Python", *(f"{n} talkers" for n in range(5)))
    for mics, array in ARRAYS.items():
        paths = [saved(folder / f"{n}.wav", scene(material, array, n)[0]) for n in range(5)]
        costs, unit = [through_python(path, array, "auto") for path in paths], peer()
        row(mics, *(f"{cost / unit:.2f}" for cost in costs))


def interfaces(material, folder, peer):
    row(
        "Method",
        "Mics",
        "Talkers",
        "kHz",
        "Python",
        "transcribe",
        "Daemon",
        "Its s/s",
        "RSS",
        "PSS",
        "Unit",
    )
    for method, mics, talkers, rate_hz in CASES:
        job = (
            saved(folder / "a.wav", scene(material, ARRAYS[mics], talkers)[0], rate_hz),
            ARRAYS[mics],
            method,
        )
        live, *sizes_mb = through_daemon(*job)
        costs, unit = (through_python(*job), through_command(*job), live), peer()
        row(
            method,
            mics,
            talkers,
            rate_hz // 1000,
            *(f"{cost / unit:.2f}" for cost in costs),
            live,
            *sizes_mb,
            unit,
        )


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
    with tempfile.TemporaryDirectory() as scratch:
        for part in (grid, interfaces, files):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(speech, Path(scratch), yardstick(speech))
