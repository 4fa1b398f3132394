"""A day of audio at replay speed through capture, decoder and hub, with faults. Exits 1 on a miss.

    python benchmarks/soak.py SPEECH.tsv [HOURS]

The audio is a loop: four strings beside a rival, then a silent room. The first and last
hours have no faults. Processes are killed only in the first quarter, so that those whose memory is
judged have had time to grow. A new capture process goes on from the next loop, whose number is its
array's name.
"""

import io
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import psutil
import soundfile
import zmq
from common import row, running, scene, strings_of
from msgspec.structs import replace

import rtarray
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.evaluate.scoring import confusions
from rtarray.profile import as_toml, load_profile

LOOP_S = 512  # a whole number of blocks
IN_AUDIO = ("NaN", "zeros", "dead", "noisy", "clipped", "offset", "quiet")
IN_PROCESSES = (
    "stop decoder",
    "stop hub",
    "stop capture",
    "stop reading",
    "garbage",
    "kill capture",
    "kill decoder",
    "kill hub",
)
FAULTS_AN_HOUR = 5
KILLED = 3 * ("capture", "decoder", "hub")  # the first faults; any later are by chance
# Run inside each decoder: what it published, so that a loss is not confused with a rejection.
LOGGING = """
import os
from rtarray.daemon.publisher import Publisher
publish, log = Publisher.publish, os.open(os.environ["LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
def logged(self, event):
    if event.type in ("final", "talkers"):
        os.write(log, b"%d %d %f\\n" % (event.type == "final", int(event.array), event.emitted_s))
    publish(self, event)
Publisher.publish = logged
"""


def spoilt(loop, fault, rng):
    samples, mic = loop.copy(), rng.integers(6)
    span = samples[rng.integers(10 * RATE_HZ) :][: rng.integers(5 * RATE_HZ, 40 * RATE_HZ)]
    if fault in ("dead", "noisy"):
        span[:, mic] = rng.normal(0, 0.1 * (fault == "noisy"), len(span))
    elif fault == "clipped":
        span[:] = (100 * span).clip(-1, 1)
    else:
        span[:] = span * {"NaN": np.nan, "zeros": 0, "quiet": 1e-4}.get(fault, 1) + 0.3 * (
            fault == "offset"
        )
    return samples


def feed(pipe, loop, indices, faults):
    """`indices` is an iterator, which the next capture's feeder goes on with."""
    header, rng = io.BytesIO(), np.random.default_rng(0)
    soundfile.write(header, loop[:0], RATE_HZ, "FLOAT", format="WAV")
    with suppress(BrokenPipeError), pipe:
        pipe.write(header.getvalue())
        for index in indices:
            pipe.write(spoilt(loop, faults[index], rng) if faults.get(index) in IN_AUDIO else loop)


def captured(stack, folder, loop, first, indices, faults):
    """A capture process, and the thread that feeds it."""
    profile = Path(folder, f"{first}.toml")
    profile.write_text(as_toml(replace(load_profile("linear6"), name=str(first))))
    replay = (
        "--array",
        profile,
        "--replay",
        "-",
        "--speed",
        0,
        "--frames",
        f"ipc://{folder}/frames",
    )
    process = stack.enter_context(running("capture", *replay, stdin=subprocess.PIPE))
    arguments = [process.stdin, loop, chain([first], indices), faults]
    feeder = threading.Thread(target=feed, args=arguments, daemon=True)
    feeder.start()
    return process, feeder


def on_one_clock(event):
    """With its times counted from the first capture's start."""
    start_s = int(event.array or 0) * LOOP_S
    names = [name for name in ("emitted_s", "start_s", "end_s") if hasattr(event, name)]
    return replace(event, **{name: round(getattr(event, name) + start_s, 3) for name in names})


def own_mb(process):
    """Without the pages of files, which come and go with the machine's other work."""
    memory = psutil.Process(process.pid).memory_info()
    return (memory.rss - memory.shared) / 1e6


def watched(folder, loop, loops, faults):
    """The finals, the gaps, the last event, and each process's MB after an hour and at the end."""
    inlet, inner, outer = (f"ipc://{folder}/{name}" for name in ("frames", "inner", "outer"))
    commands = {
        "decoder": ("decode", "--frames", inlet, "--publish", inner),
        "hub": ("hub", inner, "--publish", outer),
    }
    Path(folder, "sitecustomize.py").write_text(LOGGING)
    path = os.pathsep.join([folder, *sys.path])
    envs = {"decoder": {"PYTHONPATH": path, "LOG": f"{folder}/log"}, "hub": {}}
    finals, gaps, sizes_mb, due, heard_s = [], [], [], dict(faults), 0.0
    with ExitStack() as stack:
        subscriber = stack.enter_context(rtarray.subscribe(outer))
        stray = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.DEALER))
        stray.linger = 0
        stray.connect(inlet)
        processes = {
            name: stack.enter_context(running(*command, env=envs[name]))
            for name, command in commands.items()
        }
        indices = iter(range(loops))
        processes["capture"], feeder = captured(stack, folder, loop, next(indices), indices, faults)
        marks_s = [3600, (loops - 1) * LOOP_S]
        for event in map(on_one_clock, subscriber):
            if isinstance(event, rtarray.Final):
                finals.append(event)
            elif isinstance(event, rtarray.Gap):
                # A new decoder knows only that it has heard nothing so far.
                is_from_nothing = event.start_s == int(event.array) * LOOP_S
                gaps.append(
                    (
                        max(event.start_s, gaps[-1][1] if is_from_nothing and gaps else 0),
                        event.end_s,
                    )
                )
            elif isinstance(event, rtarray.Status) and event.state == "ended":
                break
            heard_s = max(heard_s, event.emitted_s)
            if marks_s and heard_s > marks_s[0]:
                marks_s.pop(0)
                sizes_mb.append({n: own_mb(p) for n, p in processes.items()})
            index, within_s = divmod(heard_s, LOOP_S)
            fault = due.pop(index, "") if within_s > 10 else ""
            action, _, name = fault.partition(" ")
            if action == "kill":
                processes[name].kill()
                processes[name].wait()
            if fault == "kill capture":
                feeder.join()
                processes[name], feeder = captured(
                    stack, folder, loop, next(indices), indices, faults
                )
            elif action == "kill":
                processes[name] = stack.enter_context(running(*commands[name], env=envs[name]))
            elif action == "stop" and name in processes:
                processes[name].send_signal(signal.SIGSTOP)
                time.sleep(1)
                processes[name].send_signal(signal.SIGCONT)
            elif action == "stop":
                time.sleep(20)
            elif action == "garbage":
                for size in (0, 99, 5 << 20):
                    stray.send(os.urandom(size))
    return finals, gaps, event, sizes_mb


def main(manifest, hours):
    material, rng = strings_of(manifest), np.random.default_rng(0)
    speech, said = scene(material, "linear6", 2, strings=4)
    loop = rng.normal(0, speech.std() / 100, (LOOP_S * RATE_HZ, 6)).astype(np.float32)
    loop[: len(speech)] = speech
    loops, hour = int(hours * 3600 / LOOP_S + 1), 3600 // LOOP_S + 1
    places = np.sort(
        rng.choice(range(hour, loops - hour), int(FAULTS_AN_HOUR * (hours - 2)), replace=False)
    )
    faults = {}
    for index in places.tolist():
        kinds = [
            kind for kind in IN_AUDIO + IN_PROCESSES if "kill" not in kind or index < loops / 4
        ]
        faults[index] = str(rng.choice(kinds))
    for index, name in zip(places.tolist(), KILLED, strict=False):
        faults[index] = f"kill {name}"
    with tempfile.TemporaryDirectory() as folder:
        finals, gaps, last, (early_mb, late_mb) = watched(folder, loop, loops, faults)
        is_final, firsts, times_s = np.loadtxt(f"{folder}/log").T
        times_s = (times_s + firsts * LOOP_S).round(3)

    heard = defaultdict(list)  # for each loop and string
    for final in finals:
        index, start_s = divmod(final.start_s, LOOP_S)
        end_s = final.end_s - index * LOOP_S
        for n, string in enumerate(said):
            if (
                start_s < string.end_s
                and end_s > string.start_s
                and abs(final.azimuth_deg - string.azimuth_deg) < 20
            ):
                heard[int(index), n].append(final)
    first, final_hour = range(hour), range(loops - hour, loops)

    def error_pct(indices):
        wrong = sum(
            len(confusions(s.digits, "".join(f.digits for f in heard[i, n])))
            for i in indices
            for n, s in enumerate(said)
        )
        return 100 * wrong / len(indices) / sum(len(s.digits) for s in said)

    def start(indices, n):
        """The sample of a loop at which string `n` is most often placed."""
        starts_s = [heard[i, n][0].start_s - i * LOOP_S for i in indices if heard[i, n]]
        return statistics.mode(round(start_s * RATE_HZ) for start_s in starts_s)

    sure = [n for n in range(len(said)) if all(heard[index, n] for index in first)]

    def unreported(at_s):
        return sum(not any(a - 0.3 <= t <= b + 0.3 for a, b in gaps) for t in at_s)

    published = Counter(times_s[is_final == 1].tolist())
    received = Counter(final.emitted_s for final in finals)
    missing = published - received
    ticks_s = times_s[is_final == 0]  # five a second, so a longer wait is audio never decoded
    holes_s = [
        t
        for first_loop in set(firsts)  # between two captures, nothing was heard
        for a, b in pairwise(ticks_s[firsts[is_final == 0] == first_loop])
        if b - a > 0.2
        for t in np.linspace(a, b, 3)
    ]
    lost = unreported(missing.elements()) + unreported(holes_s)
    doubled = (received - published).total()
    drift = float(np.median([start(final_hour, n) - start(first, n) for n in sure]))
    growth = max(late_mb[name] / early_mb[name] - 1 for name in early_mb)
    row("Faults", len(faults), dict(Counter(faults.values())))
    row(
        "Finals",
        len(finals),
        "lost",
        lost,
        "doubled",
        doubled,
        "gaps",
        len(gaps),
        "seconds in them",
        sum(b - a for a, b in gaps),
    )
    row("Finals in gaps", missing.total(), "and the gaps", [(round(a), round(b)) for a, b in gaps])
    row("Digit error, first and last hour", error_pct(first), error_pct(final_hour))
    row(
        "Samples by which the clock is off",
        round((last.emitted_s - loops * LOOP_S) * RATE_HZ),
        "and the words",
        drift,
    )
    row("MB", *(f"{name} {early_mb[name]:.1f} to {late_mb[name]:.1f}" for name in early_mb))
    is_worse = error_pct(final_hour) > error_pct(first) + 1
    return bool(
        lost or doubled or drift or is_worse or growth > 0.05 or last.emitted_s != loops * LOOP_S
    )


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 24))
