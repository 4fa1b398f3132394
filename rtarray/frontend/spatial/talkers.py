"""Talkers found, followed and retired from the votes for places, however many there are."""

import math
from dataclasses import dataclass, field

import numpy as np

from rtarray.frontend.spatial.geometry import Geometry, Place
from rtarray.frontend.spatial.motion import advance, course_from, rejoin
from rtarray.frontend.spatial.votes import Voter
from rtarray.frontend.stft import BLOCK_S
from rtarray.simd.cache import kernel

MAX_TALKERS = 5
RECENT_S = 0.3
BIRTH_VOTES = 1.0  # by which a place stands out from its surroundings
RETIREMENT_VOTES = 0.5
FADE_S, MOVING_FADE_S = 10.0, 1.5  # of a silent talker's strength
APART = 7  # steps of the grid between talkers
OWN = 3.0  # steps of the grid within which a peak is a talker's own
PEAK_LAG_S = 0.7 * RECENT_S
STRIDE, STRIDE_S = 11, 1.2  # how far one who moves may be found again, and after how long a silence
FAINT_VOTES, FAINT_SHARE = 3.0, 0.1  # too few to move a talker; and of theirs or the highest peak
RECORD_S, STRENGTH_SHARE = 1.0, 0.1  # see `claim`
DISTANT_SHARE = 0.4  # the least of its strength that counts against someone nearer
OUSTING = 1.5  # how much stronger a peak must be to take a talker's place
ECHO_SHARE = 0.06  # of the highest peak, which its echoes may reach
MIRROR_LIKENESS = 0.5  # an array that is nearly a line hears a talker behind it too
MOVED = 0.4  # steps of the grid before the steering is renewed
NOWHERE = Place(0)
SETTLE_BLOCKS = 2  # at the start of a stream, everything is an onset


@dataclass(eq=False)
class Talker:
    id: int
    index: float  # of its azimuth in the grid
    strength: float  # its greatest prominence, fading
    circle_votes: np.ndarray
    place: Place = NOWHERE
    placed: tuple[float, int] = (0.0, -1)  # the index and circle that `place` stands for
    activity: float = 0.0  # from 0, silent, to 1
    age: int = 0  # in blocks
    is_fixed: bool = False  # by the user, so it neither moves nor leaves
    speed: float = 0.0  # in steps of the grid a second; 0 for one who stands
    silent_s: float = 0.0
    record: float = 0.0  # its mean prominence lately
    course: np.ndarray = field(default_factory=lambda: np.zeros(0))  # see `motion`

    @property
    def peak_index(self) -> float:
        """Where their recent votes lie."""
        return self.index - PEAK_LAG_S * self.speed

    @property
    def is_under_way(self) -> bool:
        return bool(self.speed) and self.silent_s < STRIDE_S

    @property
    def claim(self) -> tuple[float, int]:
        """To a place where two have met. One who walks in, talking, beats one long silent."""
        return self.record + STRENGTH_SHARE * self.strength, self.id


class Tracker:
    def __init__(self, geometry: Geometry, bins: int) -> None:
        self.talkers: list[Talker] = []
        self._voter = Voter(geometry, bins)
        self._count = len(self._voter.azimuths_deg)
        self._step_deg = float(np.diff(self._voter.azimuths_deg).min())
        self._recent = np.zeros((len(self._voter.circles), self._count), np.float32)
        self._prominence = np.zeros(self._count, np.float32)
        self._blocks = self._born = 0
        if place := geometry.fixed:
            grid_s = geometry.delays_s(self._voter.azimuths_deg, place.distance_m, 0)
            own_s = geometry.delays_s(place.azimuth_deg, place.distance_m, place.elevation_deg)
            index, self._born = float((grid_s - own_s).std(axis=1).argmin()), 1
            self.talkers = [Talker(1, index, math.inf, np.zeros(1), place, is_fixed=True)]

    def push(self, spectra: np.ndarray) -> None:
        """One block, (frames, mics, bins)."""
        votes = self._voter.push(spectra)
        self._blocks += 1
        if self._blocks <= SETTLE_BLOCKS:
            return
        forgetting, before = math.exp(-BLOCK_S / RECENT_S), self._prominence.copy()
        peaks = _peaks(votes, forgetting, self._voter.wraps, self._recent, self._prominence)
        peaks.sort(key=self._prominence.item, reverse=True)
        for talker in self.talkers:
            self._follow(talker, votes, peaks)
        self._retire()
        for index in peaks:
            # A peak that is sinking may be the trail of one who has moved on.
            now = self._prominence.item(index)
            if now < BIRTH_VOTES or (now > before.item(index) and self._admit(index)):
                break

    def _gap(self, to: float, start: float) -> float:
        half = self._count / 2
        return (to - start + half) % self._count - half if self._voter.wraps else to - start

    def _apart(self, first: float, second: float) -> float:
        return abs(self._gap(first, second))

    def _follow(self, talker: Talker, votes: np.ndarray, peaks: list[int]) -> None:
        if not talker.is_fixed:
            highest = self._prominence.item(peaks[0]) if peaks else 0.0
            faint = FAINT_VOTES + FAINT_SHARE * (talker.strength + highest)
            talker.index, talker.speed = advance(
                talker.course, votes, self._voter.wraps, faint, talker.circle_votes
            )
        talker.age += 1
        prominence, expected = 0.0, talker.peak_index
        for peak in peaks:
            if abs(self._gap(peak, expected)) <= OWN:
                prominence = self._prominence.item(peak)
                break
        fade_s = MOVING_FADE_S if talker.speed else FADE_S
        talker.strength = max(prominence, talker.strength * math.exp(-BLOCK_S / fade_s))
        talker.record += (prominence - talker.record) * BLOCK_S / RECORD_S
        talker.silent_s = (talker.silent_s + BLOCK_S) * (prominence < BIRTH_VOTES)
        talker.activity = prominence / (prominence + BIRTH_VOTES)
        if talker.is_fixed:
            return
        circle = int(talker.circle_votes.argmax())
        if self._apart(talker.index, talker.placed[0]) > MOVED or circle != talker.placed[1]:
            azimuths_deg, below = self._voter.azimuths_deg, int(talker.index)
            step_deg = (azimuths_deg[(below + 1) % self._count] - azimuths_deg[below]) % 360
            azimuth_deg = float(azimuths_deg[below] + (talker.index - below) * step_deg) % 360
            talker.place = Place(azimuth_deg, *self._voter.circles[circle])
            talker.placed = (talker.index, circle)

    def _retire(self) -> None:
        """Drop those long silent, and of two who have met, the weaker."""
        self.talkers = [
            talker
            for talker in self.talkers
            if talker.strength > RETIREMENT_VOTES
            and not any(
                other.claim > talker.claim
                for other in self.talkers
                if other is not talker and self._apart(talker.index, other.index) < APART - 2
            )
        ]

    def _mirrors(self, index: int, talker: Talker) -> bool:
        """To a small array all places sound alike, but then so do those between."""
        if not self._voter.wraps or self._apart(index, talker.index) <= self._count / 6:
            return False
        own, half = int(talker.index), self._count // 2
        between = (own + ((index - own + half) % self._count - half) // 2) % self._count
        least = max(MIRROR_LIKENESS, 1.5 * self._voter.likeness(between, own))
        return self._voter.likeness(index, own) > least

    def _admit(self, index: int) -> bool:
        """Make a peak a talker, unless someone who is in its way has the better claim."""
        strength = float(self._prominence[index])
        apart = {talker: self._apart(index, talker.peak_index) for talker in self.talkers}
        rivals = [talker for talker in self.talkers if apart[talker] < APART]
        if any(apart[rival] <= OWN for rival in rivals):
            return False
        lost = [talker for talker in self.talkers if talker.is_under_way and talker.silent_s]
        if lost and apart[found := min(lost, key=apart.__getitem__)] < STRIDE:
            rejoin(found.course, self._gap(index, found.index), found.silent_s)
            found.silent_s = 0
            return True
        rivals += [talker for talker in self.talkers if self._mirrors(index, talker)]
        if not rivals and len(self.talkers) == MAX_TALKERS:
            rivals = [min(self.talkers, key=lambda talker: talker.strength)]
        circle = self._recent.take(range(index - 1, index + 2), axis=1, mode="wrap").sum(axis=1)
        distance_m = self._voter.circles[circle.argmax()][0]
        for rival in rivals:  # a distant one gives way sooner
            nearer = min(1, distance_m / rival.place.distance_m)
            if strength < OUSTING * rival.strength * max(nearer, DISTANT_SHARE):
                return False
        self._born += 1
        talker = Talker(self._born, index, strength, np.zeros(len(self._recent), np.float32))
        talker.course = course_from(index, self._step_deg)
        self._follow(talker, self._recent, [index])
        self.talkers = [other for other in self.talkers if other not in rivals] + [talker]
        return True


@kernel
def _neighbour(index: int, count: int, wraps: bool) -> int:
    return index % count if wraps else min(max(index, 0), count - 1)


@kernel
def _peaks(
    votes: np.ndarray, forgetting: float, wraps: bool, recent: np.ndarray, prominence: np.ndarray
) -> list[int]:
    """Update the recent votes and their prominence. Returns the peaks of note."""
    circles, count = votes.shape
    heap, smooth = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for c in range(circles):
        for g in range(count):
            recent[c, g] = forgetting * recent[c, g] + votes[c, g] + 1e-20
            heap[g] += recent[c, g]
    for g in range(count):
        for step in range(-2, 3):
            smooth[g] += (1 - abs(step) / 3) * heap[_neighbour(g + step, count, wraps)]
    peaks, echo = [], ECHO_SHARE * max(smooth)
    for g in range(count):
        left, right = _neighbour(g - APART, count, wraps), _neighbour(g + APART, count, wraps)
        if not wraps and not APART <= g < count - APART:
            left = right = right if g < APART else left
        prominence[g] = smooth[g] - (smooth[left] + smooth[right]) / 2
        prominence[g] -= echo
        is_peak = prominence[g] > 0.1
        for step in range(-3, 4):
            is_peak &= smooth[g] >= smooth[_neighbour(g + step, count, wraps)]
        if is_peak:
            peaks.append(g)
    return peaks
