"""A result's age: from when it was said, whatever held it up and whatever the clocks show."""

import io
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest
import soundfile
from support import DEMO, RATE, ROOT, free_field, of_type, speech, state

from rtarray.profile import load_profile

PIPE = ("capture", "--array", "linear6", "--replay", "-")
# Another host: it has been up for longer, and its wall clock is an hour ahead.
ELSEWHERE = """
import time, rtarray.__main__, rtarray.clock as clock
now, wall = clock.now, time.time
clock.now, clock.clock_id, time.time = lambda: now() + 5000, lambda: "far", lambda: wall() + 3600
rtarray.__main__.main()
"""


def wav(samples):
    soundfile.write(file := io.BytesIO(), samples, RATE, "PCM_16", format="WAV")
    return file.getvalue()


def test_a_pin_that_waited_in_a_pipe_opens_nothing(processes, until, endpoint):
    said = [(70, 0.3, speech("7")), (70, 2.2, speech("3590"))]
    content = wav(free_field(load_profile("linear6").positions_m, 5.5, said))
    example = ROOT / "examples/pin_pad.py"
    pad = processes.program(sys.executable, example, endpoint, env=processes.env | {"PIN": "3590"})
    capture = processes.start(*PIPE, stdin=subprocess.PIPE)

    def write():
        with suppress(BrokenPipeError), capture.stdin:
            capture.stdin.buffer.write(content)

    threading.Thread(target=write, daemon=True).start()
    time.sleep(12)
    processes.start("decode")
    events = until(of_type("final"))
    assert [event["reason"] for event in events if event["type"] == "rejected"] == ["cut"]
    assert events[-1]["digits"] == "3590" and events[-1]["age_s"] > 5
    assert time.time() - events[-1]["unix_time"] == pytest.approx(events[-1]["age_s"], abs=1)
    while (line := pad.stdout.readline().strip()) != "ended":
        assert line in ("waiting", "listening")


def test_another_hosts_clocks_change_no_age(processes, until):
    processes.start("decode")
    until(state("waiting"))
    processes.program(sys.executable, "-c", ELSEWHERE, *PIPE[:-1], DEMO, "--speed", 2)
    final = until(of_type("final"))[-1]
    assert final["unix_time"] > time.time() + 3000
    assert 0 < final["age_s"] < 5


def test_what_a_live_pipes_writer_dropped_is_a_gap(processes, until):
    processes.start("decode")
    capture = processes.start(*PIPE, "--raw", "S16_LE", RATE, stdin=subprocess.PIPE)
    until(state("listening"))
    began = time.monotonic()
    for tenth in (*range(35), *range(50, 75)):
        time.sleep(max(0, began + tenth / 10 - time.monotonic()))
        os.write(capture.stdin.fileno(), bytes(12 * RATE // 10))
    gap = until(of_type("gap"), 10)[-1]
    assert gap["end_s"] - gap["start_s"] == pytest.approx(1.5, abs=0.7)
