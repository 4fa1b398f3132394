"""Whether an utterance may be only part of what was said."""

import math
from collections import deque

import numpy as np

from rtarray.decoding.utterance import Utterance
from rtarray.frontend.spatial.geometry import degrees_apart
from rtarray.frontend.stft import HOP_S, RATE_HZ

FINDING_S = 0.45  # in which a talker who was already speaking may not yet be found
HANDOVER_DEG, SAME_START_S = 45, 0.12
GATE_MEMORY_S = 30.0
ABRUPT = 0.05  # of the loudest power. A gate closes on less.


class Interruptions:
    """Of one stream: its opening, its gaps, its lost tracks, and its digital silences."""

    def __init__(self) -> None:
        self._resumed_s = -math.inf
        self._silences: deque[list[float]] = deque(maxlen=64)  # each one's start and end
        self._losses: deque[tuple[float, float, float]] = deque(maxlen=8)

    def lose(self, azimuth_deg: float, start_s: float, end_s: float) -> None:
        """A track has ended before its digits did. The rest may come on another, nearby, which
        has them all only if it began as early and goes on for longer.
        """
        self._losses.append((azimuth_deg, start_s, end_s))

    def resume(self, at_s: float) -> None:
        self._resumed_s = at_s

    def push(self, now_s: float, silent_s: float) -> None:
        if silent_s:
            if not self._silences or now_s - silent_s > self._silences[-1][1]:
                self._silences.append([now_s - silent_s, now_s])
            self._silences[-1][1] = now_s

    def cuts(self, utterance: Utterance, azimuth_deg: float, pause_s: float) -> bool:
        """More of it could lie in a gap or a mute that is less than a pause away. But a noise gate
        closes again and again, and only on faint sound.
        """
        start_s, end_s = utterance.time_s(utterance.start), utterance.time_s(utterance.end)
        if start_s < self._resumed_s + pause_s + FINDING_S:
            return True
        if any(
            start_s - pause_s < at_s <= end_s
            and (first_s < start_s - SAME_START_S or at_s == end_s)
            and degrees_apart(deg, azimuth_deg) < HANDOVER_DEG
            for deg, first_s, at_s in self._losses
        ):
            return True
        near = [a for a, b in self._silences if a < end_s + pause_s and b > start_s - pause_s]
        recent = sum(b > start_s - GATE_MEMORY_S for _, b in self._silences)
        return bool(near) and (recent == 1 or any(_is_abrupt(utterance, at_s) for at_s in near))


def _is_abrupt(utterance: Utterance, at_s: float) -> bool:
    """Whether the beam was still loud just before then."""
    size, beam = int(HOP_S * RATE_HZ), utterance.beam
    end = int((at_s - utterance.beam_start_s) * RATE_HZ)
    if not size <= end <= len(beam):
        return False
    powers = (
        np.square(beam[end % size :][: (len(beam) - end % size) // size * size])
        .reshape(-1, size)
        .mean(axis=1)
    )
    return bool(powers[end // size - 1] > ABRUPT * powers.max())
