import numpy as np
import pytest
import soxr
from support import RATE, events_of, finals, free_field, line, profile_of, ring, speech

from rtarray.decoding.interruptions import Interruptions
from rtarray.decoding.utterance import Utterance
from rtarray.events import Talkers
from rtarray.frontend.spatial import motion
from rtarray.frontend.spatial.geometry import Geometry, degrees_apart, direction
from rtarray.frontend.spatial.talkers import Tracker
from rtarray.frontend.stft import BINS, BLOCK, BLOCK_S, Stft

START_S = 0.5
STRING = np.concatenate([speech("3590"), speech("8142")])


def walking(positions, dry, first_deg, speed_deg_s):
    """A talker at 1.5 m, in a free field, who walks while they speak."""
    fine, times = soxr.resample(dry, 1, 8), np.arange(len(dry)) / RATE
    ranges = Geometry(positions).ranges_m(1.5 * direction(first_deg + speed_deg_s * times, 0))
    image = np.interp(times[:, None] - ranges / 343, np.arange(len(fine)) / (8 * RATE), fine)
    return np.pad(image, ((int(START_S * RATE), 2 * RATE), (0, 0))).astype(np.float32)


@pytest.mark.parametrize(
    ("positions", "first_deg", "speed_deg_s", "rival_deg"),
    [(ring(4, 0.032), 300, 45, 200), (line(6, 0.0425), 165, -35, None), (ring(6, 0.05), 0, 0, 90)],
)
def test_a_walkers_string_stays_one(positions, first_deg, speed_deg_s, rival_deg, recognisers):
    samples = walking(positions, STRING, first_deg, speed_deg_s)
    rivals = [(rival_deg, 0.1, speech("prose"))] if rival_deg else []
    samples += free_field(positions, len(samples) / RATE + 0.1, rivals)[: len(samples)]
    events = events_of(samples, profile_of(positions), recognisers["auto"])
    (final,) = finals(events)
    assert final.digits == "35908142"
    errors = [
        degrees_apart(talker.azimuth_deg, first_deg + speed_deg_s * (event.emitted_s - START_S))
        for event in events
        if isinstance(event, Talkers)
        for talker in event.talkers
        if talker.talker == final.talker and event.emitted_s < final.end_s
    ]
    assert np.median(errors) < 6
    # Only onsets vote, so the direction may be that of the last word's start.
    assert degrees_apart(final.azimuth_deg, first_deg + speed_deg_s * (final.end_s - START_S)) < (
        2 + abs(speed_deg_s) * (final.end_s - final.words[-1].start_s)
    )


@pytest.mark.parametrize("speed_deg_s", [0, -20, 45])
def test_only_a_walker_has_a_speed(speed_deg_s):
    positions, speeds = ring(6, 0.046), []
    samples = walking(positions, STRING, 10, speed_deg_s)[: len(STRING)]
    stft, tracker = Stft(6), Tracker(Geometry(positions), BINS)
    for start in range(0, len(samples) - BLOCK, BLOCK):
        tracker.push(stft.push(samples[start : start + BLOCK]))
        speeds += [talker.speed * talker.course[motion.STEP_DEG] for talker in tracker.talkers]
    assert np.median(speeds) == pytest.approx(speed_deg_s, rel=0.4)  # vowels cast few votes


def test_the_course_is_a_kalman_filter():
    course = motion.course_from(20.0, 2.0)
    course[motion.SPEED] = 5
    state, covariance = np.array([20.0, 5]), np.diag([1, motion.FIRST_SPEED_VARIANCE / 4])
    step = np.array([[1, BLOCK_S], [0, 1 - BLOCK_S / motion.SPEAKING_COAST_S]])
    for seen, votes in [(21, 3.0), (21.5, 0.5), (23, 8.0)]:
        motion._predict(course, 1.0)
        motion._correct(course, seen - course[motion.MOVING], votes)
        state, covariance = step @ state, step @ covariance @ step.T
        covariance[1, 1] += BLOCK_S * motion.ACCELERATION / 4
        gain = covariance[0] / (covariance[0, 0] + motion.VOTE_VARIANCE / votes)
        state = state + gain * (seen - state[0])
        covariance = covariance - np.outer(gain, covariance[0])
    found = course[motion.MOVING : motion.SPEED_VARIANCE + 1]
    np.testing.assert_allclose(found, [*state, *covariance[np.triu_indices(2)]])


@pytest.mark.parametrize(
    ("steps", "azimuth_deg", "is_cut"),
    [((0, 31), 40, True), ((25, 60), 60, True), ((0, 60), 60, False), ((25, 60), 120, False)],
    ids=["the lost one", "its rest", "all of it", "someone else"],
)
def test_a_lost_track_cuts_only_what_may_be_a_part(steps, azimuth_deg, is_cut):
    def said(span):
        return Utterance(10.0, 2, [span], [], 0, *[np.zeros(0)] * 3, 1.0, 1.0)

    interruptions, lost = Interruptions(), said((0, 31))
    interruptions.lose(40, lost.time_s(0), lost.time_s(31))
    assert interruptions.cuts(said(steps), azimuth_deg, 0.9) == is_cut
