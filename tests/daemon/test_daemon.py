"""Real processes and sockets, fed by replay."""

import json
import os
import pty
import signal
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import numpy as np
import pytest
import zmq
from support import (
    DEMO,
    DEMO_DIGITS,
    of_type,
    plain_subscriber,
    results,
    state,
)

from rtarray import frames
from rtarray.daemon.router import SILENT_S
from rtarray.methods import METHODS, method_named
from rtarray.methods.loading import shipped_model

REPLAY = ("--array", "linear6", "--replay", DEMO)


def children_of(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def is_running(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


@pytest.mark.parametrize("method", METHODS)
def test_a_replay_publishes_what_transcribe_prints_and_logs_no_digits(method, processes, folder):
    path, options = DEMO, ("--array", "linear6", "--method", method)
    with plain_subscriber(f"ipc://{folder}/rtarray/events") as until:
        daemon = processes.start("run", *options, "--replay", path, "--speed", 5)
        events = until(state("ended"))
    output = daemon.communicate(timeout=20)
    assert daemon.returncode == 0
    assert results(events)
    assert results(events) == results(processes.json("transcribe", path, *options))
    assert output[0] == ""
    assert not any(digits in output[1] for digits in DEMO_DIGITS)
    assert abs(events[-1]["unix_time"] - time.time()) < 60


def test_run_shows_digits_on_a_terminal(processes):
    screen, terminal = pty.openpty()
    assert processes.start("run", *REPLAY, "--speed", 0, stdout=terminal).wait(90) == 0
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert "4127..." in shown
    assert all(f"  {digits}  " in shown for digits in DEMO_DIGITS)


def test_one_decoder_serves_two_arrays_that_started_first(processes, endpoint):
    captures = [processes.start("capture", *REPLAY, "--speed", 4, "--method", m) for m in METHODS]
    listener, events = processes.start("listen", endpoint, "--json"), []
    time.sleep(2)
    processes.start("decode")
    while sum(map(state("ended"), events)) < len(captures):
        events.append(json.loads(listener.stdout.readline()))
    assert [capture.wait(20) for capture in captures] == [0] * len(captures)
    streams = {e["stream"] for e in events if e["seq"]}
    assert len(streams) == len(captures)
    assert DEMO_DIGITS in [
        sorted(r[0] for r in results(e for e in events if e["stream"] == s)) for s in streams
    ]
    assert not [event for event in events if event["type"] == "gap"]


def test_the_end_of_a_replay_waits_for_a_decoder_that_is_behind(processes, folder):
    with plain_subscriber(f"ipc://{folder}/rtarray/events") as until:
        decoder = processes.start("decode")
        processes.start("capture", *REPLAY, "--speed", 4)
        events = until(lambda event: event["emitted_s"] > 3)
        decoder.send_signal(signal.SIGSTOP)
        time.sleep(3)
        decoder.send_signal(signal.SIGCONT)
        events += until(state("ended"))
    assert sorted(r[0] for r in results(events)) == DEMO_DIGITS


def test_a_decoder_that_was_frozen_does_not_blame_the_source(processes, folder):
    def send(*indices):
        for index in indices:
            sender = frames.Sender("run", "source_id")
            block = frames.Block("a", 0.064 * (index + 1), "auto", 0.0, index, [], sender=sender)
            dealer.send(frames.encode(block))

    decoder = processes.start("decode")
    with plain_subscriber(f"ipc://{folder}/rtarray/events") as until, zmq.Context() as context:
        until(state("waiting"))
        with context.socket(zmq.DEALER) as dealer:
            dealer.connect(f"ipc://{folder}/rtarray/frames")
            send(0, 1, 2)
            until(of_type("talkers"))
            decoder.send_signal(signal.SIGSTOP)
            time.sleep(SILENT_S + 0.5)
            decoder.send_signal(signal.SIGCONT)
            time.sleep(0.2)  # what was sent meanwhile takes a moment to arrive
            send(3, 4, 5)
            assert [event["type"] for event in until(of_type("talkers"))] == ["talkers"]
            assert until(state("interrupted"))[-1]["detail"] == "no frames are arriving"


def test_bad_frames_are_dropped_and_counted(processes, folder):
    def block(features, method="auto"):
        return frames.encode(
            frames.Block(
                "a",
                0.1,
                method,
                0.0,
                0,
                [frames.Track(1, 0.0, 0.0, 0, features)],
                sender=frames.Sender("b"),
            )
        )

    good = np.zeros((4, method_named("auto").width), np.float32)
    bad = [
        b"",
        b"\x80\x04K\x01.",
        msgspec.msgpack.encode(["block/9"]),
        block(b""),
        bytes(5 << 20),
        bytes(20 << 20),
    ]
    bad += [
        block(b"123"),
        block((good + np.nan).tobytes()),
        block(good.tobytes(), "best"),
        block(good.tobytes(), "evidence"),
    ]
    decoder = processes.start("decode")
    with plain_subscriber(f"ipc://{folder}/rtarray/events") as until, zmq.Context() as context:
        until(state("waiting"))
        with context.socket(zmq.DEALER) as dealer:
            dealer.connect(f"ipc://{folder}/rtarray/frames")
            for message in bad:
                dealer.send(message)
        processes.start("capture", *REPLAY, "--speed", 0)
        events = until(state("ended"))
    assert sorted(r[0] for r in results(events)) == DEMO_DIGITS
    assert [event for event in events if "load" in event][-1]["load"]["dropped"] == len(bad)
    decoder.terminate()
    assert "(8 so far)" in decoder.communicate()[1]


def test_a_capture_that_reaches_no_decoder_does_not_feed_its_watchdog(plug_in, processes, folder):
    plug_in()
    code = (
        "import rtarray.daemon.capture as c, rtarray.__main__ as m; c.DECODER_WAIT_S = 0; m.main()"
    )
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(folder / "notify"))
        systemd.settimeout(60)
        env = processes.env | {"NOTIFY_SOCKET": str(folder / "notify")}
        live = ("capture", "--array", "linear6", "--device", "array")
        capture = processes.program(sys.executable, "-c", code, *live, env=env)
        assert systemd.recv(99) == b"READY=1"
        systemd.settimeout(2)
        with pytest.raises(TimeoutError):
            systemd.recv(99)
    assert capture.poll() is None


def test_run_gives_up_on_a_damaged_model(plug_in, processes, folder):
    plug_in()
    content = bytearray(shipped_model("auto").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4096] = bytes(4096)
    (folder / "model.npz").write_bytes(content)
    live = ("run", "--array", "linear6", "--device", "array")
    assert "cannot use" in processes.refusal(*live, "--model", folder / "model.npz")


def test_the_default_endpoint_is_private_and_has_one_owner(processes, folder):
    with plain_subscriber(f"ipc://{folder}/rtarray/events") as until:
        processes.start("decode")
        until(state("waiting"))
    assert stat.S_IMODE((folder / "rtarray").stat().st_mode) == 0o700
    assert stat.S_IMODE((folder / "rtarray/events").stat().st_mode) == 0o770
    assert "another rtarray" in processes.refusal("run", *REPLAY)


def test_an_endpoint_never_replaces_a_file(processes, folder):
    (folder / "notes").write_text("mine")
    assert "not a socket" in processes.refusal("decode", "--publish", f"ipc://{folder}/notes")
    assert (folder / "notes").read_text() == "mine"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_no_orphan(number, processes, folder):
    processes.env["TMPDIR"] = str(folder)
    with plain_subscriber(f"ipc://{folder}/rtarray/events") as until:
        daemon = processes.start("run", *REPLAY, "--speed", 0.1)
        until(state("listening"))
    children = children_of(daemon)
    daemon.send_signal(number)
    assert "Traceback" not in daemon.communicate(timeout=20)[1]
    assert daemon.returncode == (-number if number == signal.SIGKILL else 0)
    time.sleep(0.3)
    assert len(children) >= 2
    assert not any(map(is_running, children))


@pytest.mark.parametrize(
    "work",
    [
        "type('A', (), {'__del__': lambda _: signal.raise_signal(15)})(); time.sleep(30)",
        "\n    try: signal.raise_signal(15)\n    except KeyboardInterrupt: raise ImportError",
    ],
)
def test_a_signal_that_lands_inside_a_library_prints_nothing(work, processes):
    code = f"""
import signal, sys, time, types
from rtarray.daemon.process import run_half
def decode(*_): {work}
sys.modules["rtarray.daemon.decode"] = types.SimpleNamespace(decode=decode)
run_half(None)
"""
    process = processes.program(sys.executable, "-c", code)
    assert (process.communicate(timeout=20), process.returncode) == (("", ""), 0)


def test_the_daemon_imports_nothing_of_the_lab():
    code = "import sys, rtarray.cli.app, rtarray.daemon.capture, rtarray.daemon.decode"
    code += "; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "numba" in modules
    assert not modules & {"rtarray.lab", "torch", "hmmlearn", "pyroomacoustics", "sounddevice"}
