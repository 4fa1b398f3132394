"""Simulated rooms: an array, sources around it, and what the microphones hear."""

from collections.abc import Mapping
from itertools import chain

import numpy as np
import pyroomacoustics
import scipy.signal

from rtarray.frontend.spatial.geometry import Place, direction
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.data.corpus import active_level
from rtarray.lab.simulate.movement import STILL, Walk

WALL_CLEARANCE_M = 0.3


class Room:
    """A shoebox that just suits its array and talkers, with noise sources anywhere in it.

    `walks` are by talker, and can be changed for others of the same swing.
    """

    def __init__(
        self,
        mics_m: np.ndarray,
        talkers: list[Place],
        noises: int,
        rt60_s: float,
        rng: np.random.Generator,
        max_order: int = 100,
        walks: Mapping[int, Walk] | None = None,
    ) -> None:
        self.walks = dict(walks or {})
        paths = [self.walks.get(i, STILL).places(place) for i, place in enumerate(talkers)]
        self._firsts = np.cumsum([0, *map(len, paths), *[1] * noises])
        mics_m = mics_m - mics_m.mean(axis=0)
        sources_m = [
            p.distance_m * direction(p.azimuth_deg, p.elevation_deg) for p in chain(*paths)
        ]
        inside_m = np.vstack([mics_m, *sources_m])
        low_m = inside_m.min(axis=0) - WALL_CLEARANCE_M - rng.uniform([0, 0, 0.5], [2.5, 2, 1.1])
        high_m = inside_m.max(axis=0) + WALL_CLEARANCE_M + rng.uniform([0.5, 0.5, 0.7], [3, 2, 1.6])
        size_m = high_m - low_m
        absorption, order = 1.0, 0
        if rt60_s:
            # No walls can make a large room very dry.
            driest_s = 0.17 * size_m.prod() / (2 * (size_m * np.roll(size_m, 1)).sum())
            absorption, order = pyroomacoustics.inverse_sabine(max(rt60_s, driest_s), size_m)
        room = pyroomacoustics.ShoeBox(
            size_m,
            RATE_HZ,
            materials=pyroomacoustics.Material(absorption),
            max_order=min(order, max_order),
        )
        for _ in range(noises):
            spots_m = rng.uniform(low_m + WALL_CLEARANCE_M, high_m - WALL_CLEARANCE_M, (4, 3))
            sources_m.append(spots_m[np.linalg.norm(spots_m, axis=1).argmax()])
        for source_m in sources_m:
            room.add_source(source_m - low_m)
        # No array is built quite as it was drawn.
        room.add_microphone_array((mics_m - low_m + rng.normal(0, 0.001, mics_m.shape)).T)
        room.compute_rir()
        length = max(len(response) for responses in room.rir for response in responses)
        self._responses = np.array(
            [[np.pad(r, (0, length - len(r))) for r in responses] for responses in room.rir],
            np.float32,
        )
        self.talkers, self.noises = talkers, noises

    def delay(self, source: int) -> int:
        """The samples that its direct sound takes to the first microphone."""
        sizes = np.abs(self._responses[0, self._firsts[source]])
        return int((sizes > 0.5 * sizes.max()).argmax())

    def hear(self, source: int, track: np.ndarray, mics: list[int] | None = None) -> np.ndarray:
        """A source's track at the microphones, (mics, samples), at unit active level.

        The sources are the talkers and then the noises.
        """
        responses = self._responses[mics or slice(None), slice(*self._firsts[source : source + 2])]
        parts = track[None]
        if source in self.walks:
            parts = parts * self.walks[source].shares(np.arange(len(track)) / RATE_HZ)
        image: np.ndarray = sum(  # type: ignore[assignment]
            scipy.signal.oaconvolve(part[None], responses[:, point], axes=1)
            for point, part in enumerate(parts)
        )
        return np.asarray(image[:, : len(track)] / np.float32(active_level(image[0])))
