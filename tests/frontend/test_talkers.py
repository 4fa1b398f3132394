import numpy as np
import pytest
import soundfile
from support import RATE, SHARED, events_of, free_field, line, profile_of, require, ring, speech

from rtarray.events import Talkers
from rtarray.frontend.spatial.geometry import Geometry, degrees_apart
from rtarray.methods import METHODS
from rtarray.profile import load_profile, shipped_profiles


def sightings(samples, profile, recogniser):
    return [e for e in events_of(samples, profile, recogniser) if isinstance(e, Talkers)]


@pytest.mark.parametrize("name", shipped_profiles())
def test_every_shipped_array_finds_a_planted_angle(name, recognisers):
    positions = load_profile(name).positions_m
    samples = free_field(positions, 2.5, [(52, 0.4, speech("3590"))])
    (talker,) = sightings(samples, profile_of(positions), recognisers["auto"])[-1].talkers
    assert degrees_apart(talker.azimuth_deg, 52) < 3


def test_a_line_reports_the_half_plane_to_its_left(recognisers):
    samples = free_field(line(4, 0.04), 2.5, [(290, 0.4, speech("3590"))])
    (talker,) = sightings(samples, profile_of(line(4, 0.04)), recognisers["auto"])[-1].talkers
    assert talker.azimuth_deg == pytest.approx(70, abs=2)
    assert Geometry(line(4, 0.04)[:, [1, 0, 2]]).first_deg == -90


def test_the_offset_turns_what_is_reported(recognisers):
    samples = free_field(ring(4, 0.03), 2.5, [(300, 0.4, speech("3590"))])
    profile = profile_of(ring(4, 0.03), azimuth_offset_deg=90)
    assert sightings(samples, profile, recognisers["auto"])[-1].talkers[
        0
    ].azimuth_deg == pytest.approx(30, abs=3)


def test_a_walking_talker_stays_one_talker_across_north(recognisers):
    steps = np.array_split(np.tile(speech("prose"), 2), 40)
    sources = [
        (330 + 1.5 * k, 0.4 + k * len(steps[0]) / RATE, step) for k, step in enumerate(steps)
    ]
    samples = free_field(ring(6, 0.046), sources[-1][1] + 0.5, sources)
    seen = [
        t
        for e in sightings(samples, profile_of(ring(6, 0.046)), recognisers["auto"])
        for t in e.talkers
    ]
    assert {talker.talker for talker in seen} == {1}
    assert degrees_apart(seen[-1].azimuth_deg, 28) < 6


def test_a_silent_talker_is_retired_and_hiss_is_nobody(recognisers):
    samples = free_field(line(2, 0.08), 80, [(60, 5, speech("7"))])
    counts = {
        e.emitted_s: len(e.talkers)
        for e in sightings(samples, profile_of(line(2, 0.08)), recognisers["auto"])
    }
    assert len(counts) / 80 == pytest.approx(5, abs=0.3)
    assert {n for at_s, n in counts.items() if at_s < 5 or at_s > 75} == {0}
    assert {n for at_s, n in counts.items() if 6 < at_s < 20} == {1}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["180deg_1", "180deg_2", "180-225deg_1", "180-225deg_2"])
def test_sources_in_a_real_room(name, method, recognisers):
    require(SHARED.exists(), "../shared")
    samples = soundfile.read(SHARED / f"recordings/{name}.wav", dtype="float32")[0]
    profile = profile_of(0.02285 * np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0]]))
    seen = np.array(
        [t.azimuth_deg for e in sightings(samples, profile, recognisers[method]) for t in e.talkers]
    )
    for azimuth in name.partition("deg")[0].split("-"):
        assert np.mean(degrees_apart(seen, int(azimuth)) <= 12) >= 0.2
