"""What the benchmarks share: recordings, the yardstick, and daemons to watch."""

import os
import resource
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pocketsphinx
import psutil
import soundfile
import soxr

import rtarray
from rtarray.acoustic.vocabulary import WORDS
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.simulate.recordings import Conditions, Material, render
from rtarray.profile import load_profile

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from virtual_array import VirtualArray

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each start would compile every module
RTARRAY = (sys.executable, "-m", "rtarray")
# The first checks of the channels end with ten seconds of speech. Later ones are ever rarer.
SETTLED_S, WATCHED_S = 14, 22
NAMES = "red blue green tall short old new east west top".split()
PHRASES = ["{number}", *(" ".join(w) + " [please]" for w in islice(product(NAMES, repeat=3), 999))]


def strings_of(manifest):
    """The dev split's adult digit strings, and its sentences."""
    whole = Material.load([manifest], [], "dev", skip=["speechocean762"])
    return Material([s for s in whole.strings if len(s[1]) > 1], whole.prose, [])


def scene(material, array, talkers, strings=8, seed=0):
    """One talker says digits while the others read. With no talker, there is only hiss."""
    profile, rng = load_profile(array), np.random.default_rng(seed)
    if not talkers:
        hiss = rng.normal(0, 1e-3, (30 * RATE_HZ, profile.channels)).astype(np.float32)
        hiss[:, profile.loopback] = 0
        return hiss, []
    chosen = rng.permutation(len(material.strings))[:strings].tolist()
    return render(profile, material, chosen, Conditions(rivals=talkers - 1, apart_deg=35), rng)


def resampled(samples, rate_hz):
    return samples if rate_hz == RATE_HZ else soxr.resample(samples, RATE_HZ, rate_hz)


def saved(path, samples, rate_hz=RATE_HZ):
    soundfile.write(path, resampled(samples, rate_hz), rate_hz, "PCM_16")
    return path


def sphinx(with_words=True):
    """PocketSphinx with a digit grammar, as a function from one channel to words.

    Fetching the words runs a second pass, which doubles its cost. The referee leaves that out.
    """
    decoder = pocketsphinx.Decoder(lm=None, loglevel="FATAL", wip=1e-3)
    decoder.add_jsgf_string("g", f"#JSGF V1.0; grammar g; public <d> = ({' | '.join(WORDS)})+ ;")
    decoder.activate_search("g")

    def recognise(samples):
        decoder.start_utt()
        decoder.process_raw((samples * 20_000).astype(np.int16).tobytes(), full_utt=True)
        decoder.end_utt()
        best = decoder.hyp() if with_words else None
        return best.hypstr.split() if best else []

    return recognise


def cpu_s(work):
    before = time.process_time()
    work()
    return time.process_time() - before


def yardstick(channel):
    """Measures PocketSphinx on 20 s of one channel whenever it is called, in CPU s/s."""
    pieces, recognise = np.split(channel[: 20 * RATE_HZ], 4), sphinx(with_words=False)
    return lambda: min(cpu_s(lambda: list(map(recognise, pieces))) for _ in range(2)) / 20


def through_python(path, array, **settings):
    """CPU s/s."""
    spent_s = min(
        cpu_s(lambda: list(rtarray.transcribe(path, array, **settings))) for _ in range(2)
    )
    return spent_s / soundfile.info(path).duration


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


def virtual_card(folder, samples, rate_hz=RATE_HZ):
    """The tests' own, called "array", which loops samples of RATE_HZ at `rate_hz`."""
    whole = np.rint(32767 * resampled(samples, rate_hz).clip(-1, 1))
    return VirtualArray(Path(folder), whole, rate_hz)


def family(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def family_cpu_s(processes):
    """From the scheduler, which counts nanoseconds where `times` counts ticks."""
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


@contextmanager
def running(*arguments, env=None, **options):
    command = [*RTARRAY, *map(str, arguments)]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    process = subprocess.Popen(command, env=os.environ | (env or {}), **options)
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.kill()


@contextmanager
def daemon(folder, *arguments, env=None):
    """`rtarray run`, and a subscriber to it."""
    endpoint = f"ipc://{folder}/events"
    with (
        rtarray.subscribe(endpoint) as subscriber,
        running("run", *arguments, "--publish", endpoint, env=env) as process,
    ):
        yield process, subscriber


def wait_for(subscriber, is_it):
    while not is_it(event := subscriber.receive(120) or sys.exit("the daemon fell silent")):
        pass
    return event


def size_mb(processes):
    """Resident: in all, and of that the pages of files, which count once and whole. PSS would pass
    a share of them on to any other Python.
    """
    maps, files = [m for process in processes for m in process.memory_maps()], Counter()
    for mapped in maps:
        files[mapped.path] = max(files[mapped.path], mapped.rss - mapped.anonymous)
    return (sum(mapped.anonymous for mapped in maps) + files.total()) / 1e6, files.total() / 1e6


class Watched(NamedTuple):
    cost: float  # CPU s/s
    size_mb: float
    files_mb: float
    events: list


def watched(folder, samples, array, rate_hz=RATE_HZ, options=()):
    """All of the daemon's processes, on the virtual card."""
    env, source = virtual_card(folder, samples, rate_hz).env, ("--device", "array", *options)
    with daemon(folder, "--array", array, *source, env=env) as (process, subscriber):
        start_s = wait_for(subscriber, lambda event: event.emitted_s > SETTLED_S).emitted_s
        before, events = family_cpu_s(processes := family(process)), []
        while (event := wait_for(subscriber, bool)).emitted_s < start_s + WATCHED_S:
            events.append(event)
        cost = (family_cpu_s(processes) - before) / (event.emitted_s - start_s)
        return Watched(cost, *size_mb(processes), events)


def row(*cells):
    print(
        "|",
        " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )
