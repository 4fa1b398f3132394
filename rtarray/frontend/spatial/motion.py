"""Where a talker is, under two models at once: that they stand, and that they move.

One who stands is at the mean of many votes. One who moves is followed by a Kalman filter with a
speed. Whichever has lately foreseen more of the votes is believed. Places are in steps of the grid.
"""

import math

import numpy as np

from rtarray.frontend.stft import BLOCK_S
from rtarray.simd.cache import kernel

STANDING_VOTES, WALKING_VOTES = 100.0, 40.0  # how many votes back the mean remembers
REACH, HIT, FLANK = 4.0, 2.5, 7.0  # where votes are a talker's; foreseen; only the surroundings'
DOUBT = 1.0  # standard deviations of the place that are added to the reach
VOTE_VARIANCE = 2.0
ACCELERATION = 600.0  # the variance that a second adds to the speed, in degrees
FIRST_SPEED_VARIANCE, WIDEST_VARIANCE = 700.0, 12.0  # in degrees, and in steps
SPEAKING_COAST_S, SILENT_COAST_S = 4.0, 1.0  # in which a speed is forgotten
HEARD_S = 0.3
AROUND = 2.5  # times the votes on the quieter flank, which do not count as heard
LEAD_VOTES = 100.0  # how many votes back the comparison remembers
LEAST_LEAD, MOVING_LEAD = -1.0, 2.0
# Once someone has stood that long, standing's votes count for more, and the lead sinks further.
SETTLING_S, INERTIA, SETTLED_LEAD = 20.0, 0.15, -3.0
STANDING, MOVING, SPEED, VARIANCE, COVARIANCE, SPEED_VARIANCE = range(6)
LEAD, HEARD, STOOD, STEP_DEG = range(6, 10)


def course_from(index: float, step_deg: float) -> np.ndarray:
    """The state of both models, on a grid with such steps."""
    return np.array([index, index, 0, 1, 0, FIRST_SPEED_VARIANCE / step_deg**2, 0, 0, 0, step_deg])


def rejoin(course: np.ndarray, gap: float, silent_s: float) -> None:
    """One who moves was heard again, that far from where they were expected."""
    course[MOVING] += gap
    course[SPEED] += gap / (silent_s + 2 * HEARD_S)


@kernel
def advance(
    course: np.ndarray, votes: np.ndarray, wraps: bool, faint: float, circle_votes: np.ndarray
) -> tuple[float, float]:
    """Take in one block's votes (circles, azimuths), and count them for each circle.

    Recent votes count for half if they stand out by `faint`. Returns the place and the speed a
    second, which is exactly 0 for one who stands.
    """
    count, is_moving = votes.shape[1], course[LEAD] > MOVING_LEAD
    _predict(course, _activity(course[HEARD], faint))
    near, ignored = np.zeros_like(circle_votes), np.zeros_like(circle_votes)
    _, standing_moment, standing_hits = _gathered(
        votes, course[STANDING], REACH, wraps, ignored if is_moving else near
    )
    reach = REACH + DOUBT * math.sqrt(course[VARIANCE]) * is_moving
    mass, moment, hits = _gathered(
        votes, course[MOVING], reach, wraps, near if is_moving else ignored
    )
    around = min(
        _gathered(votes, course[MOVING] - FLANK, HIT, wraps, ignored)[2],
        _gathered(votes, course[MOVING] + FLANK, HIT, wraps, ignored)[2],
    )
    course[HEARD] = max(0.0, course[HEARD] * (1 - BLOCK_S / HEARD_S) + hits - AROUND * around)
    activity = _activity(course[HEARD], faint)
    _correct(course, moment / (mass + 1e-9), mass * activity)
    course[STOOD] = min(1.0, course[STOOD] + BLOCK_S / SETTLING_S) * (not is_moving)
    gained = activity * (hits - standing_hits * (1 + INERTIA * course[STOOD]))
    lead = course[LEAD] * math.exp(-mass / LEAD_VOTES) + gained
    course[LEAD] = max(lead, LEAST_LEAD + SETTLED_LEAD * course[STOOD])

    held = sum(near, np.float32(0)) + sum(circle_votes, np.float32(0)) + 1e-9
    kept = min(1.0, (WALKING_VOTES if is_moving else STANDING_VOTES) / held)
    for c in range(len(near)):
        circle_votes[c] = kept * (circle_votes[c] + near[c])
    course[STANDING] += standing_moment / held
    gap = course[MOVING] - course[STANDING]
    if course[LEAD] <= MOVING_LEAD:
        course[MOVING] -= gap * (1 - activity) * BLOCK_S / SILENT_COAST_S
    elif abs(gap) > REACH:  # keep the mean where it can take over when they stop
        course[STANDING] = course[MOVING] - math.copysign(REACH, gap)
    if not wraps:
        for model in (STANDING, MOVING):
            course[model] = min(max(course[model], 0.0), count - 1.0)
    if course[LEAD] > MOVING_LEAD:
        return course[MOVING] % count, course[SPEED] + 1e-9
    return course[STANDING] % count, 0.0


@kernel
def _gathered(
    votes: np.ndarray, index: float, reach: float, wraps: bool, near: np.ndarray
) -> tuple[float, float, float]:
    """The votes around a place: their sum, their moment, and those that hit it. Adds to `near`."""
    circles, count = votes.shape
    mass = moment = hits = 0.0
    for g in range(math.ceil(index - reach), math.ceil(index + reach)):
        if wraps or 0 <= g < count:
            nearness = 1 - ((g - index) / reach) ** 2
            for c in range(circles):
                vote = votes[c, g % count]
                near[c] += nearness * vote
                mass += nearness * vote
                moment += nearness * vote * (g - index)
                hits += max(0.0, 1 - ((g - index) / HIT) ** 2) * vote
    return mass, moment, hits


@kernel
def _activity(heard: float, faint: float) -> float:
    return heard**2 / (heard**2 + faint**2)


@kernel
def _predict(course: np.ndarray, activity: float) -> None:
    kept = 1 - BLOCK_S * (activity / SPEAKING_COAST_S + (1 - activity) / SILENT_COAST_S)
    course[MOVING] += BLOCK_S * course[SPEED]
    course[SPEED] *= kept
    course[VARIANCE] += BLOCK_S * (2 * course[COVARIANCE] + BLOCK_S * course[SPEED_VARIANCE])
    course[COVARIANCE] = kept * (course[COVARIANCE] + BLOCK_S * course[SPEED_VARIANCE])
    course[SPEED_VARIANCE] = kept**2 * course[SPEED_VARIANCE]
    course[SPEED_VARIANCE] += BLOCK_S * ACCELERATION / course[STEP_DEG] ** 2
    if course[VARIANCE] > WIDEST_VARIANCE:
        course[COVARIANCE] *= WIDEST_VARIANCE / course[VARIANCE]
        course[VARIANCE] = WIDEST_VARIANCE


@kernel
def _correct(course: np.ndarray, error: float, votes: float) -> None:
    precision = votes / (votes * course[VARIANCE] + VOTE_VARIANCE)
    gain, speed_gain = precision * course[VARIANCE], precision * course[COVARIANCE]
    course[MOVING] += gain * error
    course[SPEED] += speed_gain * error
    course[SPEED_VARIANCE] -= speed_gain * course[COVARIANCE]
    course[COVARIANCE] *= 1 - gain
    course[VARIANCE] *= 1 - gain
