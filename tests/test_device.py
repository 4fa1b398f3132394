"""The daemon on a sound card that PortAudio really opens."""

import ctypes.util
import importlib.util
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import DEMO, RATE, SHARED, plain_subscriber, require, results, state
from virtual_array import VirtualArray

from rtarray.audio.device import Card, find_card
from rtarray.errors import InputError

LIVE = ("run", "--array", "linear6", "--device", "array")


@pytest.fixture
def plug_in(processes, folder):
    has_tools = shutil.which("gcc") and Path("/usr/include/alsa").exists()
    require(
        has_tools and ctypes.util.find_library("portaudio"), "gcc, libasound2-dev and libportaudio2"
    )

    def plug_in(path=DEMO):
        array = VirtualArray(folder, *soundfile.read(path, dtype="int16"))
        processes.env |= array.env
        return array

    return plug_in


@pytest.fixture
def until(folder):
    with plain_subscriber(f"ipc://{folder}/rtarray/events") as until:
        yield until


def referee_stream(scene, stem):
    spec = importlib.util.spec_from_file_location("scenes", SHARED / "referee/scenes.py")
    sys.modules["scenes"] = scenes = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(scenes)
    corpus = scenes.Corpus(SHARED / "corpus", "dev")
    scenes.render(
        scenes.SCENES[scene], corpus.pools["strings"][:4], corpus, stem, np.random.default_rng(0)
    )
    return stem.with_suffix(".wav"), stem.with_suffix(".toml")


@pytest.mark.parametrize("method", ["auto", "evidence"])
@pytest.mark.parametrize(("scene", "channels"), [("talker-300", 6), ("band-noise", 11)])
def test_real_speech_live_gives_what_transcribe_gives(
    scene, channels, method, plug_in, processes, until, folder
):
    require(SHARED.exists(), "../shared")
    wav, profile = referee_stream(scene, folder / "stream")
    seconds = soundfile.info(wav).frames / RATE
    assert soundfile.info(wav).channels == channels
    expected = results(
        processes.json("transcribe", wav, "--array", profile, "--method", method), seconds - 0.001
    )
    plug_in(wav)
    processes.start("run", "--array", profile, "--device", "array", "--method", method)
    events = until(lambda event: event["emitted_s"] > seconds)
    assert expected
    assert results(events, seconds - 0.001) == expected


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
    assert "no free input device is called 'array'" in processes.refusal(*LIVE)
    processes.start(*LIVE, "--wait")
    until(state("interrupted"))
    array.plug()
    assert until(lambda event: event["type"] == "final")[-1]["digits"] == "4127"


def test_killed_children_are_replaced(plug_in, processes, until):
    _, daemon = plug_in(), processes.start(*LIVE)
    first = until(lambda event: event["type"] == "talkers")[-1]["stream"]
    for pid in Path(f"/proc/{daemon.pid}/task/{daemon.pid}/children").read_text().split():
        if "spawn_main" in Path(f"/proc/{pid}/cmdline").read_text():
            os.kill(int(pid), signal.SIGKILL)
    assert until(lambda e: e["type"] == "final" and e["stream"] != first)[-1]["digits"] == "4127"


def test_too_few_channels(plug_in, processes):
    plug_in()
    assert "array: 6 channels" in processes.run("devices").stdout
    message = processes.refusal("run", "--array", "nested11", "--device", "array")
    assert "has 6 input channels, but the profile nested11 needs 11" in message


def test_choosing_a_card():
    cards = [Card(0, "USB Array", 6, RATE, ""), Card(1, "USB Array 2", 6, RATE, "second")]
    assert [find_card(name, cards).number for name in ("USB Array", "array 2", "second")] == [
        0,
        1,
        1,
    ]
    with pytest.raises(InputError, match="give more of the name"):
        find_card("usb", cards)
