"""The front end at rest in a quiet room, and waking."""

import numpy as np
import pytest
import scipy.signal
from support import RATE, digits, events_of, finals, free_field, speech

from rtarray.events import Gap, Status, Talkers
from rtarray.frames import Block, unbroken
from rtarray.frontend import gate, rest
from rtarray.frontend.features.enhanced import WIDTH
from rtarray.frontend.stft import BLOCK, FULL_SCALE, HOP, QUIETEST_POWER
from rtarray.frontend.stream import Frontend
from rtarray.methods import method_named
from rtarray.methods.pipeline import Pipeline
from rtarray.profile import load_profile

LINEAR6 = load_profile("linear6")


def room(seconds, *said):
    return free_field(LINEAR6.positions_m, seconds, [(a, s, speech(name)) for a, s, name in said])


def blocks_of(samples):
    return Frontend(LINEAR6, RATE, method_named("auto")).push(samples)


def test_the_gate_against_its_literal_form():
    gains = np.repeat([1, 1, 3, 1, 30, 30, 1, 1, 1, 0], 8 * BLOCK)[:, None]
    samples = (np.random.default_rng(0).normal(0, 1e-3, (len(gains), 3)) * gains).astype("f4")
    tested, floor, recent, verdicts = gate.Gate(), None, np.ones((gate.BANDS, 1)), []
    for count, block in enumerate(samples.reshape(-1, BLOCK, 3), 1):
        spectra = np.fft.rfft(FULL_SCALE * block.T * scipy.signal.get_window("hann", BLOCK))
        powers = (abs(spectra) ** 2).sum(axis=0)[gate.FIRST_BIN :] + QUIETEST_POWER
        powers = powers[: 16 * gate.BANDS].reshape(-1, 16)
        floor = powers if floor is None else floor
        rises = np.minimum(powers / floor, 10 * gate.MOST_RISE).mean(axis=1, keepdims=True)
        recent += (1 - gate.RECENT_FORGETTING) * (rises - recent)
        shares = np.where(recent < 1 / gate.RISE, gate.FALLING, gate.FOLLOWING).clip(1 / count)
        floor = floor + shares * (np.minimum(powers, gate.MOST_RISE * floor) - floor)
        verdicts.append((tested.push(block), recent.max() > gate.RISE))
    assert set(verdicts) == {(True, True), (False, False)}


@pytest.mark.parametrize("gain", [0, 1, 300])
def test_steady_noise_at_any_level_gives_only_a_heartbeat(gain, recognisers):
    hum = 1e-3 * np.sin(2 * np.pi * 300 / RATE * np.arange(9 * RATE, dtype=np.float32))
    samples = gain * (room(9) + hum[:, None])
    late = [block for block in blocks_of(samples) if block.emitted_s > 4]
    assert {(block.skipped, len(block.tracks), len(block.mics)) for block in late} == {(2, 0, 6)}
    events = events_of(samples, LINEAR6, recognisers["auto"])
    assert not any(isinstance(event, Gap) for event in events)
    times_s = [event.emitted_s for event in events if isinstance(event, Talkers)]
    np.testing.assert_allclose(np.diff(times_s[:-2]), 0.192)


@pytest.mark.parametrize("again_s", [9.5, 14], ids=["briefly", "for long"])
def test_a_talker_is_heard_after_a_rest_as_without_one(again_s, recognisers, monkeypatch):
    samples = room(again_s + 3.5, (70, 1, "3590"), (70, again_s, "8142"))
    blocks = blocks_of(samples)
    assert any(block.skipped and block.emitted_s > 5 for block in blocks)
    runs = unbroken([t for block in blocks for t in block.tracks if t.talker == 1], WIDTH)
    assert len(runs) == 2
    assert runs[1][0].first_frame * HOP / RATE < again_s - 1
    rested = finals(events_of(samples, LINEAR6, recognisers["auto"]))
    monkeypatch.setattr(gate, "RISE", 1e-9)
    awake = finals(events_of(samples, LINEAR6, recognisers["auto"]))
    assert [(f.digits, f.talker) for f in rested] == [("3590", 1), ("8142", 1)]
    for key in ("start_s", "end_s", "confidence"):
        np.testing.assert_allclose(
            *([getattr(f, key) for f in r] for r in (rested, awake)), atol=0.07
        )


def test_a_talker_is_forgotten_in_a_long_rest_and_the_next_is_heard(recognisers):
    pipeline, hiss = Pipeline(LINEAR6, RATE, recognisers["auto"]), room(10)
    events = list(pipeline.run([room(4, (70, 1, "3590")), *[hiss] * 12, room(3, (85, 0.2, "7"))]))
    assert digits(events) == ["3590", "7"]
    assert finals(events)[1].talker != finals(events)[0].talker


def test_pieces_of_any_size_rest_alike():
    samples = room(7, (70, 5, "7"))
    frontend = Frontend(LINEAR6, RATE, method_named("auto"))
    pieces = np.array_split(samples, 157)
    assert [block for piece in pieces for block in frontend.push(piece)] == blocks_of(samples)


@pytest.mark.parametrize("rate", [16_000, 48_000])
def test_the_frames_that_are_wanted_complete_a_step_or_two_heartbeats(rate):
    frontend, rng = Frontend(LINEAR6, rate, method_named("auto")), np.random.default_rng(0)
    counts = []
    while frontend.seconds < 4:
        samples = rng.normal(0, 1e-3, (frontend.frames_wanted, 6)).astype(np.float32)
        counts.append(len(samples) * RATE / rate / BLOCK)
        earlier = frontend.push(samples[:-1])
        (block,) = frontend.push(samples[-1:]) or [None]
        assert isinstance(block, Block) or frontend.seconds > rest.AFTER_NOBODY_S
    assert (counts[0], counts[-1], earlier[0].skipped, block.skipped) == (2, 6, 2, 2)


def test_a_microphone_that_dies_at_rest_is_reported(recognisers):
    samples = room(10)
    samples[5 * RATE :, 2] = 0
    events = events_of(samples, LINEAR6, recognisers["auto"])
    status = next(event for event in events if isinstance(event, Status))
    assert status.detail == "channel 2 is dead, and left out"
    assert status.emitted_s < 8.5
