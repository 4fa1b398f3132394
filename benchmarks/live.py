"""The daemon by the wall clock, on the tests' virtual sound card.

python benchmarks/live.py SPEECH.tsv [starts] [faults] [latency] [arrays]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zmq
from common import daemon, family, family_cpu_s, row, running, scene, strings_of, wait_for

import rtarray
from rtarray import frames
from rtarray.frontend.stft import BLOCK_S, RATE_HZ
from rtarray.frontend.stream import Frontend
from rtarray.methods import method_named
from rtarray.profile import load_profile

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from virtual_array import VirtualArray

LIVE = ("--array", "linear6", "--device", "array")
LATENCY_S, ARRAYS = 600, 64
# Run inside the capture process: when each sample reached the ring, by the clock that all share.
STAMPING = """
import os, time
from rtarray.audio.ring import Ring
write, log = Ring.write, os.open(os.environ["STAMPS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
def stamped(self, block, lost=0):
    os.write(log, b"[%d, %f]\\n" % (self._written + len(block), time.monotonic()))
    write(self, block, lost)
Ring.write = stamped
"""


def seconds_until(subscriber, kind, state=None):
    began = time.monotonic()
    wait_for(subscriber, lambda e: isinstance(e, kind) and getattr(e, "state", None) == state)
    return time.monotonic() - began


def starts(card, *_):
    env = card.env | {"NUMBA_CACHE_DIR": str(card.folder / "cache")}
    for cache in ("cold", "warm", "warm", "warm"):
        with daemon(card.folder, *LIVE, env=env) as (_, subscriber):
            row(
                f"Start to listening, {cache}",
                seconds_until(subscriber, rtarray.Status, "listening"),
            )


def faults(card, *_):
    for fault in (card.unplug, card.stall):
        with daemon(card.folder, *LIVE, env=card.env) as (process, subscriber):
            noticed_s, back_s = [], []
            for absent_s in (0.5, 1.2, 2.3, 3.6):
                seconds_until(subscriber, rtarray.Talkers)
                fault()
                noticed_s.append(seconds_until(subscriber, rtarray.Status, "interrupted"))
                time.sleep(absent_s)
                card.plug()
                back_s.append(seconds_until(subscriber, rtarray.Gap))
            fault()
            began = time.monotonic()
            process.terminate()
            process.wait()
            row(
                fault.__name__,
                "status",
                max(noticed_s),
                "audio again",
                max(back_s),
                "SIGTERM",
                time.monotonic() - began,
            )
        card.plug()
    card.unplug()
    with daemon(card.folder, *LIVE, env=card.env) as (_, subscriber):
        row(
            "Start to status, with no device",
            seconds_until(subscriber, rtarray.Status, "interrupted"),
        )
    card.plug()


def latency(card, *_):
    """From a block's arrival in the ring to its event's at a subscriber, with a core kept busy."""
    (card.folder / "sitecustomize.py").write_text(STAMPING)
    env = card.env | {"PYTHONPATH": str(card.folder), "STAMPS": str(card.folder / "stamps")}
    arrivals, gaps = [], 0
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            with daemon(card.folder, *LIVE, env=env) as (_, subscriber):
                while (event := wait_for(subscriber, bool)).emitted_s < LATENCY_S:
                    gaps += isinstance(event, rtarray.Gap)
                    if event.emitted_s:
                        arrivals.append((round(event.emitted_s * RATE_HZ), time.monotonic()))
        finally:
            busy.kill()
    stamps = np.array(list(map(json.loads, (card.folder / "stamps").read_text().splitlines())))
    needed, arrived = np.transpose(arrivals)
    delays_ms = 1000 * (arrived - stamps[np.searchsorted(stamps[:, 0], needed), 1])
    row(
        "Delay, ms: median, 99th percentile, most",
        *map(float, np.percentile(delays_ms, [50, 99, 100])),
        "gaps",
        gaps,
    )


def arrays(card, samples):
    """One decoder, fed in real time with many arrays' frames."""
    blocks, inlet = (
        Frontend(load_profile("linear6"), RATE_HZ, method_named("auto")).push(samples),
        f"ipc://{card.folder}/frames",
    )
    with (
        running("decode", "--frames", inlet, "--publish", f"ipc://{card.folder}/events") as process,
        rtarray.subscribe(f"ipc://{card.folder}/events") as subscriber,
        zmq.Context() as context,
        context.socket(zmq.DEALER) as socket,
    ):
        wait_for(subscriber, bool)
        socket.connect(inlet)
        began, before = time.monotonic(), family_cpu_s(family(process))
        for index, (block, array) in enumerate((b, a) for b in blocks for a in range(ARRAYS)):
            time.sleep(max(0, began + index * BLOCK_S / ARRAYS - time.monotonic()))
            block.sender = frames.Sender(str(array))
            socket.send(frames.encode(block))
        load = (family_cpu_s(family(process)) - before) / (time.monotonic() - began)
    row(
        f"A decoder's share of a core with {ARRAYS} arrays",
        load,
        "so a core carries",
        int(ARRAYS / load),
    )


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    two_talkers = scene(strings_of(Path(sys.argv[1])), "linear6", 2)[0]
    with tempfile.TemporaryDirectory() as scratch:
        virtual = VirtualArray(Path(scratch), np.rint(32767 * two_talkers), RATE_HZ)
        for part in (starts, faults, latency, arrays):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(virtual, two_talkers)
