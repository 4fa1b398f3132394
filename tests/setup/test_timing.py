"""Channels that are late, or on another clock."""

import math

import numpy as np
import pytest
import soundfile
import soxr
from support import DEMO, RATE, events_of, finals, free_field, profile_of, ring, speech

from rtarray.profile import load_profile
from rtarray.setup.doctor.examination import examine

RING = profile_of(ring(4, 0.032))
NAMES = ("3590", "8142", "3590")
# With no echoes, only talkers in several directions tell a delay from a direction.
AZIMUTHS = [70, 190, 320]
SOUND = free_field(
    RING.positions_m, 11, [(AZIMUTHS[n], 1.3 + 3.2 * n, speech(s)) for n, s in enumerate(NAMES)]
)


def late(channels, samples, sound=SOUND):
    sound = sound.copy()
    sound[:, channels] = np.roll(sound[:, channels], samples, axis=0)
    return sound


def drifting(ppm):
    said = [(70, 1.3 + 3.4 * n, speech(name)) for n, name in enumerate(2 * NAMES)]
    sound = free_field(RING.positions_m, 22, said)
    sound[:, 2:] = soxr.resample(sound[:, 2:], 1e6, 1e6 + ppm)[: len(sound)]
    return sound


@pytest.mark.parametrize(("channels", "samples"), [([2, 3], 16), ([1, 3], 160), ([0], 80)])
def test_the_doctor_names_a_delay_and_its_profile_mends_it(channels, samples, recognisers):
    report = examine(late(channels, samples), RATE, RING)
    (problem,) = report.problems
    assert f"{', '.join(map(str, channels))} {'are' if channels[1:] else 'is'}" in problem
    assert "ms late" in problem
    delays = [mic.delay_ms * RATE / 1000 for mic in report.profile.mics]
    assert delays == pytest.approx([samples * (c in channels) for c in range(4)], abs=1)
    assert not examine(late(channels, samples), RATE, report.profile).problems
    heard = finals(events_of(late(channels, samples), report.profile, recognisers["auto"]))
    assert [final.digits for final in heard] == list(NAMES)
    assert [final.azimuth_deg for final in heard] == pytest.approx(AZIMUTHS, abs=10)


def test_the_doctor_names_a_drift_and_offers_no_false_cure():
    report = examine(drifting(50)[: 10 * RATE], RATE, RING)
    (problem,) = report.problems
    assert problem.startswith("Channels 2, 3 are on another clock")
    assert float(problem.split(" ppm")[0].split()[-1]) == pytest.approx(50, abs=5)
    assert report.profile == RING


@pytest.mark.parametrize(
    ("sound", "profile", "words"),
    [
        (lambda: late([2, 3], 16), RING, "channels 2, 3 are late"),
        (lambda: drifting(50), RING, "channels 2, 3 are drifting"),
        (
            lambda: soundfile.read(DEMO, dtype="float32")[0][:, [2, 3, 4, 5, 0, 1]],
            load_profile("linear6"),
            "do not fit",
        ),
    ],
    ids=["late", "drifting", "shuffled"],
)
def test_a_status_says_so(sound, profile, words, recognisers):
    events = events_of(sound(), profile, recognisers["auto"])
    assert any(words in event.detail for event in events if event.type == "status")


@pytest.mark.parametrize(
    "sound", [lambda: late([2, 3], 16, drifting(0)), lambda: drifting(50)], ids=["late", "drifting"]
)
def test_once_that_is_known_each_string_comes_once(sound, recognisers):
    events = events_of(sound(), RING, recognisers["auto"])
    known_s = next(event.emitted_s for event in events if event.type == "status")
    first = math.ceil((known_s - 1.3) / 3.4)
    heard = [final.digits for final in finals(events) if final.start_s > 1.2 + 3.4 * first]
    assert heard and heard == list(2 * NAMES)[first:]
