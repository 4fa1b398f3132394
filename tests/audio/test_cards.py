"""Choosing a card, on a copy of what the kernel and PortAudio show of two identical arrays."""

import grp
import os
from types import SimpleNamespace

import pytest

from rtarray.audio import alsa, cards
from rtarray.audio.cards import Card, DeviceAbsentError, find_card, known_arrays, list_cards
from rtarray.audio.device import Device
from rtarray.cli.devices import devices
from rtarray.cli.options import array_and_device
from rtarray.errors import InputError
from rtarray.profile import load_profile

NAME = "ReSpeaker 4 Mic Array (UAC1.0)"
DOOR, LIFT = (1, "Array", "usb-0000:01:00.0-1.1"), (2, "Array_1", "usb-0000:01:00.0-1.2")


@pytest.fixture
def plug(tmp_path, monkeypatch):
    monkeypatch.setattr(alsa, "PROC", tmp_path)
    monkeypatch.setattr(alsa, "NODES", tmp_path)
    (tmp_path / "4242").mkdir()
    (tmp_path / "4242/comm").write_text("pipewire\n")

    def plug(*plugged, busy=(), forbidden=()):
        rows = " 0 [Headphones     ]: bcm2835_headpho - bcm2835 Headphones\n   bcm2835 Headphones\n"
        pcms, free = "00-00: bcm2835 Headphones : bcm2835 Headphones : playback 8\n", []
        for card in plugged:
            number, card_id, port = card
            rows += f"{number:2} [{card_id:15}]: USB-Audio - {NAME}\n"
            rows += f"{'':22}SEEED {NAME} at {port}, full speed\n"
            pcms += f"{number:02}-00: USB Audio : USB Audio : playback 1 : capture 1\n"
            (sub := tmp_path / f"asound/card{number}/pcm0c/sub0").mkdir(parents=True, exist_ok=True)
            status = "state: RUNNING\nowner_pid   : 4242\n" if card in busy else "closed\n"
            (sub / "status").write_text(status)
            (tmp_path / f"pcmC{number}D0c").touch()
            if card not in (*busy, *forbidden):
                name = f"{NAME}: USB Audio (hw:{number},0)"
                keys = {"max_input_channels": 6, "default_samplerate": 16_000.0}
                free.append({"index": number, "name": name, **keys})
        (tmp_path / "asound/cards").write_text(rows)
        (tmp_path / "asound/pcm").write_text(pcms)
        monkeypatch.setattr(cards, "portaudio", lambda: SimpleNamespace(query_devices=lambda: free))
        monkeypatch.setattr(os, "access", lambda *_: not forbidden)
        return list_cards()

    return plug


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("Array", 1), ("Array_1", 2), ("hw:CARD=Array_1,DEV=0", 2), ("hw:Array", 1),
        ("plughw:2,0", 2), ("hw:1", 1), (LIFT[2], 2), (f"{NAME}: USB Audio (hw:2,0)", 2),
    ],
)  # fmt: skip
def test_names_of_a_card(plug, name, number):
    assert find_card(name, plug(DOOR, LIFT)).number == number


def test_part_of_a_name():
    found = [Card(0, "USB Array"), Card(1, "USB Array 2")]
    assert [find_card(name, found).number for name in ("USB Array", "array 2")] == [0, 1]
    with pytest.raises(InputError, match="give 'USB Array' or 'USB Array 2'"):
        find_card("usb", found)


def test_a_twin_never_stands_in(plug):
    with pytest.raises(InputError, match=f"give '{LIFT[2]}' or '{DOOR[2]}'"):
        find_card("ReSpeaker", plug(DOOR, LIFT, busy=[DOOR]))
    with pytest.raises(DeviceAbsentError, match=r"busy, held by pipewire \(process 4242\)"):
        find_card("Array", plug(DOOR, LIFT, busy=[DOOR]))
    with pytest.raises(DeviceAbsentError, match="no input device"):
        find_card("Array", plug(LIFT))


def test_a_lost_card_may_return_at_another_port_but_its_neighbour_is_not_taken(plug):
    device, _ = Device("ReSpeaker", load_profile("respeaker-usb-4")), plug(DOOR)
    device.find()
    plug(LIFT)
    for _ in range(2):
        with pytest.raises(DeviceAbsentError):
            device.find()
    plug(LIFT, (3, "Array", "usb-0000:01:00.0-1.4"))
    assert device.find() == 16_000


def test_a_forbidden_card_names_the_group(plug):
    with pytest.raises(DeviceAbsentError, match=f"join the group {grp.getgrgid(os.getgid())[0]},"):
        find_card("Array", plug(DOOR, forbidden=[DOOR]))


def test_bare_run_chooses_a_busy_array_so_as_to_wait_for_it(plug):
    plug(DOOR, busy=[DOOR])
    assert array_and_device(None, None, None) == ("respeaker-usb-4", "ReSpeaker 4 Mic Array")


def test_devices_recommends_names_that_last(plug, capsys):
    for plugged, names in (([DOOR], ["hw:CARD=Array,DEV=0"]), ([DOOR, LIFT], [LIFT[2], DOOR[2]])):
        plug(*plugged, busy=[DOOR])
        devices()
        text = capsys.readouterr().out
        assert [row.split()[-1] for row in text.splitlines() if "--device" in row] == names
        assert "held by pipewire" in text and "with the seeed-voicecard driver" in text


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("nanoSHARC micArray16 UAC2.0", "minidsp-uma-16"),
        ("UMA16v2", "minidsp-uma-16"),
        ("USB Camera-B4.04.27.1", "playstation-eye"),
        ("USB Camera-B4.09.24.1", "playstation-eye"),
    ],
)
def test_arrays_that_go_by_two_names(name, profile):
    assert [p.name for _, p in known_arrays([Card(0, f"{name}: USB Audio (hw:1,0)")])] == [profile]
