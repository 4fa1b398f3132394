"""Expectations, through real processes and sockets."""

import asyncio
import json

import numpy as np
import psutil
import pytest
import scipy.signal
import soundfile
import zmq
from support import (
    RATE,
    free_field,
    free_port,
    line,
    of_type,
    speech,
    state,
    taken_until,
    talking_to,
)

import rtarray
from rtarray.daemon import controller


@pytest.fixture
def control(endpoint):
    return endpoint.replace("events", "control")


def result(event):
    return event["type"] in ("final", "rejected")


def test_questions_change_while_it_listens(processes, until, control):
    processes.start("decode")
    with talking_to(processes) as say:
        say("7")
        assert until(result)[-1]["tag"] is None
        asked = processes.run(
            "expect", "--phrase", "yes|no", "--tag", "sure?", "--control", control
        )
        assert (asked.returncode, asked.stdout) == (0, "")
        assert until(of_type("status"))[-1]["expected"] == {"phrases": ["yes|no"], "tag": "sure?"}
        for bad, cause in [
            ({"phrases": ["(yes"]}, "bracket"), ({"array": "lift"}, "no array is called"),
            ({"length": (6, 4)}, "swap"), ({"pause_s": 60}, "pause_s"), ({"mutte": True}, "mutte"),
        ]:  # fmt: skip
            with pytest.raises(rtarray.InputError, match=cause):
                rtarray.expect(control, **bad)
        say("no")
        assert until(result)[-1]["text"] == "no"
        say("3590")
        last = until(result)[-1]
        assert (last["type"], last["reason"], last["tag"]) == ("rejected", "no_match", "sure?")
        expected = rtarray.expect_async(control, array="linear6", sector_deg=(100, 160), length=4)
        assert asyncio.run(expected) == ("linear6",)
        say("3590", 70)
        say("8142", 130)
        assert until(result)[-1]["digits"] == "8142"
        rtarray.expect(control)
        assert until(of_type("status"))[-1]["expected"] is None


def test_the_wire_form(processes, until, control):
    processes.start("decode")
    until(state("waiting"))
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.rcvtimeo, socket.linger = 30_000, 0
        socket.connect(control)
        for request in (
            b"",
            b"[" * 100_000,
            b'{"length": 0}',
            bytes(5 << 20),
            b'{"length": [4, 6]}',
        ):
            socket.send(request)
            reply = json.loads(socket.recv())
            assert reply["ok"] == request.endswith(b"]}") == ("error" not in reply)


def test_a_muted_array_stays_so_when_either_half_of_run_is_killed(
    plug_in, processes, endpoint, control
):
    plug_in()
    daemon = processes.start("run", "--array", "linear6", "--device", "array", "--audio")
    with rtarray.subscribe(endpoint, audio=True) as subscriber:
        taken_until(subscriber, of_type("talkers"))
        rtarray.expect(control, mute=True)
        events = taken_until(subscriber, lambda event: event.get("expected"))[-1:]
        for half in (0, -1):
            halves = [
                p for p in psutil.Process(daemon.pid).children() if "spawn_main" in str(p.cmdline())
            ]
            min(
                halves, key=lambda p: p.pid
            ).kill()  # the decoder, and then the capture is the older
            known = {event["stream"] for event in events}
            events += taken_until(
                subscriber, lambda e, known=known: e["stream"] not in known and e["seq"] > 20
            )
            assert [e for e in events if state("listening")(e)][half]["expected"] == {"mute": True}
    assert {event["type"] for event in events} == {"status", "talkers", "gap"}
    assert not any(event.get("talkers") for event in events)


def test_an_expectation_outlives_a_decoder_of_its_own(processes, until, control):
    decoder = processes.start("decode")
    until(state("waiting"))
    processes.run("expect", "--tag", "kept", "--control", control)
    decoder.kill()
    decoder.wait()
    processes.start("decode")
    with talking_to(processes) as say:
        say("7")
        assert until(result)[-1]["tag"] == "kept"


def test_only_a_controllers_key_works_and_a_hub_passes_requests_on(processes, folder, monkeypatch):
    keys, (inner, outer) = folder / "keys", (f"tcp://127.0.0.1:{free_port()}" for _ in range(2))
    processes.run("keys", keys, "--array", "door", "--subscriber", "log", "--controller", "kiosk")
    server, events = ("--keys", keys / "server"), f"ipc://{folder}/inner"
    processes.start("decode", "--publish", events, "--control", inner, *server)
    processes.start("hub", events, "--control", outer, "--forward", inner, *server)
    with (
        rtarray.subscribe(f"ipc://{folder}/rtarray/events") as subscriber,
        talking_to(processes) as say,
    ):
        say("7")
        taken_until(subscriber, result)
        assert rtarray.expect(outer, keys=keys / "kiosk", array="linear6", tag="a") == ("linear6",)
        with pytest.raises(rtarray.InputError, match="no array is called"):
            rtarray.expect(outer, keys=keys / "kiosk", array="lift", tag="b")
        monkeypatch.setattr(controller, "TIMEOUT_S", 0.5)
        for endpoint, name in ((outer, "door"), (outer, "log"), (inner, "log"), (outer, None)):
            with pytest.raises(rtarray.InputError):
                rtarray.expect(endpoint, keys=name and keys / name, tag="c")
        say("7")
        assert taken_until(subscriber, result)[-1]["tag"] == "a"


def test_with_no_daemon_expect_says_so(control, monkeypatch):
    monkeypatch.setattr(controller, "TIMEOUT_S", 0.1)
    with pytest.raises(rtarray.InputError, match="no daemon answers"):
        rtarray.expect(control, mute=True)


def test_pcm_is_one_stream_of_whoever_speaks(processes, until, folder, endpoint):
    said = [(60, 1.0, speech("3590")), (125, 4.0, speech("8142"))]
    soundfile.write(folder / "a.wav", free_field(line(6, 0.0425), 8, said), RATE)
    processes.start("decode")
    until(state("waiting"))
    listener = processes.start("listen", endpoint, "--pcm")
    until(state("waiting"))  # which is repeated when the listener subscribes
    processes.start(
        "capture", "--array", "linear6", "--replay", folder / "a.wav", "--audio", "--speed", 0
    )
    heard = np.frombuffer(listener.stdout.buffer.read(2 * 8 * RATE), "<i2").astype(float)
    assert not heard[: RATE // 100].any()
    for _, start_s, own in said:
        span = heard[int(start_s * RATE) + 70 :][: len(own)]
        assert scipy.signal.coherence(span, own, RATE, nperseg=512)[1][10:110].mean() > 0.7
