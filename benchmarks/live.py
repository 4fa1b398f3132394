"""The daemon by the wall clock, on the tests' virtual sound card.

python benchmarks/live.py SPEECH.tsv [faults] [latency] [arrays]
"""

import os
import sys
import tempfile
import time
from collections import defaultdict
from itertools import batched, product
from pathlib import Path

import numpy as np
import zmq
from common import (
    daemon,
    family,
    family_cpu_s,
    row,
    running,
    scene,
    strings_of,
    virtual_card,
    wait_for,
)

import rtarray
from rtarray import frames
from rtarray.audio.ring import STEP_S
from rtarray.frontend.stft import RATE_HZ
from rtarray.frontend.stream import Frontend
from rtarray.methods import method_named
from rtarray.profile import load_profile

LIVE = ("--array", "linear6", "--device", "array")
LATENCY_S, ARRAYS = 600, 32


def seconds_until(subscriber, kind, state=None):
    began = time.monotonic()
    wait_for(subscriber, lambda e: isinstance(e, kind) and getattr(e, "state", None) == state)
    return time.monotonic() - began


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
    """From the card's delivery of a step to its events at a subscriber."""
    ages_s = defaultdict(list)
    with daemon(card.folder, *LIVE, env=card.env) as (_, subscriber):
        while (event := wait_for(subscriber, bool)).emitted_s < LATENCY_S:
            ages_s[event.type].append(event.age_s)
    row("Delay, ms", "Count", "Median", "99th percentile", "Most")
    for kind in ("partial", "final"):
        row(kind, len(ages_s[kind]), *(1000 * np.percentile(ages_s[kind], [50, 99, 100])).tolist())
    row("gap", len(ages_s["gap"]))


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
        steps = batched(blocks, frames.STEP_BLOCKS, strict=False)
        for index, (step, array) in enumerate(product(steps, range(ARRAYS))):
            time.sleep(max(0, began + index * STEP_S / ARRAYS - time.monotonic()))
            for block in step:
                block.sender = frames.Sender(str(array))
            socket.send_multipart(list(map(frames.encode, step)))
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
        virtual = virtual_card(scratch, two_talkers)
        for part in (faults, latency, arrays):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(virtual, two_talkers)
