"""The daemon on a sound card that PortAudio really opens."""

import re
import shutil
import signal
import socket
import stat
import sys
import time

import numpy as np
import psutil
import pytest
import soundfile
from support import (
    DEMO,
    DEMO_DIGITS,
    RATE,
    free_field,
    of_type,
    referee_stream,
    require,
    results,
    speech,
    state,
    taken_until,
)

import rtarray
from rtarray.decoding.interruptions import FINDING_S
from rtarray.profile import load_profile

LIVE = ("run", "--array", "linear6", "--device", "array")


@pytest.mark.parametrize(
    ("scene", "channels", "method"),
    [
        ("talker-300", 6, "auto"),
        ("talker-300", 6, "evidence"),
        ("band-noise", 11, "auto"),
        ("band-noise", 11, "subband"),
    ],
)
def test_real_speech_live_gives_what_transcribe_gives(
    scene, channels, method, plug_in, processes, until, folder
):
    wav, profile = referee_stream(scene, folder / "stream")
    seconds = soundfile.info(wav).frames / RATE
    assert soundfile.info(wav).channels == channels
    expected = results(
        processes.json("transcribe", wav, "--array", profile, "--method", method), seconds - 0.001
    )
    plug_in(wav)
    processes.start("run", "--array", profile, "--device", "array", "--method", method)
    events = until(lambda event: event["emitted_s"] > seconds)
    whole = [result for result in expected if result[3] > 0.9 + FINDING_S]  # clear of the opening
    assert whole
    assert results(events, seconds - 0.001) == whole


@pytest.mark.parametrize("fault", ["unplug", "stall"])
def test_a_lost_device_is_reported_and_taken_up_again(fault, plug_in, processes, until):
    array, _ = plug_in(), processes.start(*LIVE)
    until(lambda event: event["emitted_s"] > 0.3)
    getattr(array, fault)()
    until(state("interrupted"))
    array.plug()
    gap = until(lambda event: event["type"] == "gap")[-1]
    assert gap["end_s"] > gap["start_s"] + 0.5
    assert until(lambda event: event["type"] == "final")[-1]["digits"] in (
        "4127",
        "9350",
        "8615",
        "682",
    )


def test_waiting_for_a_device(plug_in, processes, until):
    array = plug_in()
    array.unplug()
    assert "no input device is called 'array'" in processes.refusal(*LIVE, "--no-wait")
    processes.start(*LIVE)
    assert "no input device" in until(state("interrupted"))[-1]["detail"]
    array.plug()
    assert (
        until(lambda event: event["type"] == "final")[-1]["digits"] == "9350"
    )  # the opening cuts 4127


@pytest.mark.parametrize("child", [0, 1], ids=["decoder", "capture"])
def test_a_killed_child_is_replaced_and_the_restart_is_a_gap(child, plug_in, processes, folder):
    _, daemon = plug_in(), processes.start(*LIVE)
    with rtarray.subscribe(f"ipc://{folder}/rtarray/events") as subscriber:
        first = taken_until(subscriber, lambda event: event["emitted_s"] > 0.3)[-1]["stream"]
        halves = [
            p for p in psutil.Process(daemon.pid).children() if "spawn_main" in str(p.cmdline())
        ]
        sorted(halves, key=lambda p: p.pid)[child].kill()
        events = taken_until(subscriber, lambda e: e["type"] == "final" and e["stream"] != first)
    assert "restart" in [event["cause"] for event in events if event["type"] == "gap"]
    assert events[-1]["digits"] in DEMO_DIGITS


@pytest.mark.parametrize("fault", ["unplug", "stall"])
def test_a_signal_ends_all_whatever_the_device_does(fault, plug_in, processes, until):
    array, daemon = plug_in(), processes.start(*LIVE)
    until(of_type("talkers"))
    children = psutil.Process(daemon.pid).children()
    getattr(array, fault)()
    daemon.terminate()
    assert daemon.wait(10) == 0
    time.sleep(0.5)
    assert not [p for p in children if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def test_a_frozen_decoder_costs_a_gap_and_no_memory(plug_in, processes, until):
    plug_in()
    decoder, _ = processes.start("decode"), processes.start("capture", *LIVE[1:])
    until(of_type("talkers"))
    decoder.send_signal(signal.SIGSTOP)
    time.sleep(10)
    decoder.send_signal(signal.SIGCONT)
    until(lambda event: event["type"] == "gap" and event["end_s"] - event["start_s"] > 1)
    assert until(of_type("final"))[-1]["digits"] in DEMO_DIGITS


@pytest.mark.parametrize(
    ("hold_up", "lost_s"),
    [
        ("ctypes.PyDLL(None).sleep(2)", (0, 0)),  # which keeps the interpreter's lock
        ("os.system('kill -STOP $PPID; sleep 2; kill -CONT $PPID')", (1.5, 4)),
    ],
)
def test_an_overrun_is_measured_and_the_interpreter_causes_none(
    hold_up, lost_s, plug_in, processes
):
    plug_in()
    code = f"""
import ctypes, os
from rtarray.audio.device import Device
from rtarray.audio.ring import Ring
from rtarray.profile import load_profile
ring, device = Ring(1 << 17, 6), Device("array", load_profile("linear6"))
device.start(ring)
ring.read(1024, 10)
{hold_up}
print(sum(ring.read(1024, 10)[0] for _ in range(16)) / 16_000)
device.release()
"""
    said = processes.program(sys.executable, "-c", code).communicate(timeout=60)[0]
    assert lost_s[0] <= float(said) <= lost_s[1]


def test_the_watchdog_is_fed_only_while_frames_flow(plug_in, processes, until, folder):
    array, _ = plug_in(), processes.start("decode")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(folder / "notify"))
        systemd.settimeout(60)
        processes.start(
            "capture", *LIVE[1:], env=processes.env | {"NOTIFY_SOCKET": str(folder / "notify")}
        )
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        array.stall()
        until(state("interrupted"))
        systemd.settimeout(1.5)
        with pytest.raises(TimeoutError):
            for _ in range(5):  # those sent before the stall
                systemd.recv(99)
        array.plug()
        systemd.settimeout(30)
        assert systemd.recv(99) == b"WATCHDOG=1"


def test_run_finds_the_one_known_array(plug_in, processes, until, folder):
    ring = load_profile("respeaker-usb-4").positions_m
    samples = np.pad(free_field(ring, 6, [(200, 1.5, speech("3590"))]), ((0, 0), (1, 1)))
    soundfile.write(folder / "ring.wav", samples, RATE)
    plug_in(folder / "ring.wav")
    assert "no known array is plugged in" in processes.refusal("run")
    config = folder / "asound.conf"
    config.write_text(config.read_text().replace("pcm.array", 'pcm."ReSpeaker 4 Mic Array"'))
    assert "rtarray run --array respeaker-usb-4" in processes.run("devices").stdout
    processes.start("run")
    final = until(of_type("final"))[-1]
    assert (final["array"], final["digits"]) == ("respeaker-usb-4", "3590")


def test_record_keeps_every_sample_in_a_private_new_file(plug_in, processes, folder):
    plug_in()
    command = ("record", folder / "take.wav", *LIVE[1:], "--seconds", 1.5)
    assert processes.run(*command).returncode == 0
    recorded = soundfile.read(folder / "take.wav")[0]
    np.testing.assert_array_equal(recorded, soundfile.read(DEMO, frames=24_000)[0])
    assert stat.S_IMODE((folder / "take.wav").stat().st_mode) == 0o600
    assert "exists" in processes.refusal(*command)


def test_arecord_piped_in(plug_in, processes):
    require(shutil.which("arecord"), "alsa-utils")
    plug_in()
    recorder = processes.program(*"arecord -q -D array -c 6 -r 16000 -f S16_LE".split())
    reader = processes.start("transcribe", "-", "--array", "linear6", stdin=recorder.stdout)
    reader.stdout.readline()  # which arecord may have cut, as the pipe fills during start-up
    assert reader.stdout.readline().split()[7] in DEMO_DIGITS


def test_too_few_channels(plug_in, processes):
    plug_in()
    assert "array: 6 channels" in processes.run("devices").stdout
    message = processes.refusal("run", "--array", "nested11", "--device", "array")
    assert "has 6 input channels, but the profile nested11 needs 11" in message


def test_a_card_that_does_not_keep_its_rate(plug_in, processes, until):
    plug_in(speed=1.5)
    doctor, _ = processes.start("doctor", *LIVE[1:]), processes.start(*LIVE)
    status = until(lambda event: "runs at" in event.get("detail", ""))[-1]
    for words in (status["detail"], doctor.communicate(timeout=60)[0]):
        assert int(re.search(r"about (\d+) Hz, not 16000", words)[1]) == pytest.approx(24_000, 0.05)
    assert doctor.returncode == 1


def test_a_killed_decoders_partial_is_withdrawn_though_nobody_reads_the_log(
    plug_in, processes, until
):
    _, daemon = plug_in(), processes.start(*LIVE)
    daemon.stderr.close()
    partial = until(lambda event: event["type"] == "partial" and event["digits"])[-1]
    halves = [p for p in psutil.Process(daemon.pid).children() if "spawn_main" in str(p.cmdline())]
    min(halves, key=lambda p: p.pid).kill()
    events = until(
        lambda event: event["type"] == "talkers" and event["stream"] != partial["stream"]
    )
    own = [
        e
        for e in events
        if (e["stream"], e.get("talker")) == (partial["stream"], partial["talker"])
    ]
    assert own[-1]["type"] != "partial" or not own[-1]["digits"]
