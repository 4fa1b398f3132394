"""Microphones that fail while the daemon listens."""

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace
from support import DEMO, DEMO_DIGITS, RATE, digits, events_of, free_field, speech, state

from rtarray.events import Status, Talkers
from rtarray.profile import load_profile

LINEAR6 = load_profile("linear6")
ONCE = soundfile.read(DEMO, dtype="float32")[0]


def troubles(events):
    return [
        event.detail for event in events if isinstance(event, Status) and event.state == "listening"
    ]


@pytest.mark.parametrize(("fault", "level"), [("dead", 0), ("dead", 1e-5), ("noisy", 0.2)])
def test_a_failed_microphone_is_left_out_and_taken_back(fault, level, recognisers):
    samples = np.tile(ONCE, (3, 1))
    samples[RATE : 2 * len(ONCE), 2] = np.random.default_rng(0).normal(
        0, level, 2 * len(ONCE) - RATE
    )
    events = events_of(samples, LINEAR6, recognisers["auto"])
    assert troubles(events) == [f"channel 2 is {fault}, and left out", ""]
    assert sorted(digits(events)[-8:]) == sorted(2 * DEMO_DIGITS)
    middle = next(e for e in events if isinstance(e, Talkers) and e.emitted_s > 10)
    assert [mic.state for mic in middle.mics] == ["ok", "ok", fault, "ok", "ok", "ok"]


def test_clipping_is_shown_and_no_microphone_is_dropped_for_it(recognisers):
    events = events_of(np.vstack([(30 * ONCE).clip(-1, 1), ONCE]), LINEAR6, recognisers["auto"])
    assert {mic.state for e in events if isinstance(e, Talkers) for mic in e.mics} == {
        "ok",
        "clipped",
    }
    assert sorted(digits(events)[-4:]) == DEMO_DIGITS


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4, 5], [2, 3, 4, 5, 0, 1]])
def test_the_daemon_notices_channels_out_of_order(order, processes, until, folder):
    soundfile.write(folder / "a.wav", np.tile(ONCE[:, order], (4, 1)), RATE)
    processes.start("run", "--array", "linear6", "--replay", folder / "a.wav", "--speed", 10)
    details = {event.get("detail", "") for event in until(state("ended"))}
    assert any("rtarray doctor" in detail for detail in details) == (order != sorted(order))


@pytest.mark.parametrize(
    ("good", "fault", "level"),
    [
        ([0, 1, 2], "dead", 0),
        ([0, 5], "dead", 0),
        ([0, 1], "dead", 1e-6),
        ([1, 2, 4], "noisy", 0.2),
    ],
)
def test_however_few_work_they_give_what_a_profile_of_them_gives(good, fault, level, recognisers):
    sound = free_field(
        LINEAR6.positions_m, 9, [(70, 1.5, speech("3590")), (70, 5.5, speech("8142"))]
    )
    samples = np.random.default_rng(1).normal(0, level, sound.shape).astype(np.float32)
    samples[:, good] = sound[:, good]
    events = events_of(samples, LINEAR6, recognisers["auto"])
    fewer = replace(LINEAR6, mics=tuple(LINEAR6.mics[mic] for mic in good))
    assert (
        digits(events) == digits(events_of(sound, fewer, recognisers["auto"])) == ["3590", "8142"]
    )
    last = [event for event in events if isinstance(event, Talkers)][-1]
    assert [mic.state for mic in last.mics] == ["ok" if m in good else fault for m in range(6)]


def test_muted_microphones_are_not_ok(recognisers):
    events = events_of(np.zeros((11 * RATE, 6), np.float32), LINEAR6, recognisers["auto"])
    assert {mic.state for mic in [e for e in events if isinstance(e, Talkers)][-1].mics} == {"dead"}
