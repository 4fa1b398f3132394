"""Which channel is at which position.

The onsets of speech fit some one place only if the order is right. And between the onsets, echoes
are the more alike at two microphones the closer those are.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from rtarray.frontend.spatial.geometry import SOUND_M_S, Geometry
from rtarray.setup.doctor.sound import BIN_HZ, TINY, bins, coherence

LOW_HZ, TOP_HZ = 200, 3800
MOMENT_FRAMES, MOMENTS = 24, 16  # in each, mostly one talker is heard
LAG_S = 1e-5
MISFIT = 0.045  # by which another order must be better
TRIED_STARTS = 12

Order = tuple[int, ...]  # for each channel, the index of its position


class OrderFit:
    def __init__(self, spectra: np.ndarray, geometry: Geometry) -> None:
        spectra, self._geometry = spectra[..., bins(LOW_HZ, TOP_HZ)], geometry
        frequencies_hz = (bins(LOW_HZ, TOP_HZ).start + np.arange(spectra.shape[2])) * BIN_HZ
        self._pairs = np.triu_indices(geometry.mics, 1)
        self.given: Order = tuple(range(geometry.mics))

        azimuths_deg = geometry.first_deg + np.arange(0, geometry.span_deg + 1, 3)
        circles = geometry.circles(azimuths_deg, TOP_HZ)[:5]
        self._azimuths_deg = np.tile(azimuths_deg, len(circles))
        self._delays_s = np.concatenate([geometry.delays_s(azimuths_deg, *c) for c in circles]).T
        self._reach = int(geometry.aperture_m / SOUND_M_S / LAG_S) + 2
        self._lags = np.rint((self._delays_s[:, None] - self._delays_s) / LAG_S).astype(int)

        power = (np.abs(spectra) ** 2).mean(axis=1) + TINY
        before = np.maximum(np.roll(power, 2, axis=0), np.roll(power, 3, axis=0))
        rise = power / (before + 2 * np.quantile(power, 0.2, axis=0))
        onsets = np.log(np.maximum(rise / 2, 1))
        starts = range(0, len(spectra), MOMENT_FRAMES)
        moments = sorted(
            (slice(t, t + MOMENT_FRAMES) for t in starts), key=lambda m: -onsets[m].sum()
        )[:MOMENTS]
        turns = np.arange(-self._reach, self._reach + 1)[:, None] * LAG_S * frequencies_hz
        shifts, likeness = np.exp(2j * np.pi * turns).astype(np.complex64), []
        for moment in moments:
            shares = onsets[moment].sum(axis=0) ** 0.5
            cross = coherence(spectra[moment], onsets[moment])[:, *self._pairs]
            likeness.append(((shifts * (shares / (shares.sum() + 1e-9))) @ cross).real.T)
        self._likeness = np.stack(likeness, axis=2, dtype=np.float32)  # (pairs, lags, moments)

        echoes = coherence(spectra, (power < before).astype(np.float32))[:, *self._pairs].real
        diffuse = np.sinc(2 * geometry.spacings_m[..., None] * frequencies_hz / SOUND_M_S)
        # Echoes are never quite diffuse, so only the shape of the curve over frequency counts.
        shapes = diffuse / np.linalg.norm(diffuse, axis=2, keepdims=True)
        self._echo_fit = shapes @ echoes / np.sqrt(len(echoes))  # (mics, mics, pairs)

    def _responses(self, order: Order) -> np.ndarray:
        """(places, moments)"""
        first, second = (np.take(order, side) for side in self._pairs)
        lags = self._lags[first, second] + self._reach
        return np.asarray(self._likeness[np.arange(len(lags))[:, None], lags].mean(axis=0))

    def score(self, order: Order) -> float:
        first, second = (np.take(order, side) for side in self._pairs)
        echo_fit = self._echo_fit[first, second, np.arange(len(first))].mean()
        return float(self._responses(order).max(axis=0).mean() + echo_fit)

    def azimuth_deg(self, order: Order) -> float:
        """Of the clearest talker."""
        return float(self._azimuths_deg[self._responses(order).sum(axis=1).argmax()]) % 360

    def improved(self, order: Order) -> Order:
        """By swapping channels, for as long as that helps."""
        best, settled = self.score(order), None
        while order != settled:
            settled = order
            for i, j in combinations(self.given, 2):
                swapped = list(order)
                swapped[i], swapped[j] = order[j], order[i]
                if (score := self.score(tuple(swapped))) > best:
                    best, order = score, tuple(swapped)
        return order

    def best(self) -> Order:
        """Of the orders that sound alike, the one that moves fewest channels."""
        starts = sorted(set(self._by_arrival()), key=self.score)[-TRIED_STARTS:]
        order = max(map(self.improved, [self.given, *starts]), key=self.score)
        return min(self.twins(order), key=lambda o: np.not_equal(o, self.given).sum())

    def is_better(self, order: Order) -> bool:
        """Clearly, than the one given."""
        return self.score(order) - self.score(self.given) > MISFIT

    def _by_arrival(self) -> Iterator[Order]:
        """For each moment and place, the order in which sound would arrive as it was heard to."""
        lags = np.zeros((self._geometry.mics, self._geometry.mics, self._likeness.shape[2]))
        lags[self._pairs] = self._likeness.argmax(axis=1) - self._reach
        ranks = (lags.sum(axis=1) - lags.sum(axis=0)).argsort(axis=0).argsort(axis=0)
        for rank in ranks.T[:6]:
            yield from map(tuple, self._delays_s[:, ::2].argsort(axis=0)[rank].T.tolist())

    def twins(self, order: Order) -> list[Order]:
        """The same order in the array turned or mirrored, which no sound tells apart."""
        positions_m, found = self._geometry.positions_m, {order: None}
        points = positions_m[:, 0] + 1j * positions_m[:, 1]
        outer = np.abs(points).argmax()
        for image in (points, points.conj()):
            for target in points:
                turned = image * np.exp(1j * (np.angle(target) - np.angle(image[outer])))
                apart_m = np.abs(turned[:, None] - points)
                apart_m += np.abs(positions_m[:, 2, None] - positions_m[:, 2])
                moves = apart_m.argmin(axis=1)
                if apart_m.min(axis=1).max() < 0.002 and len(set(moves)) == len(moves):
                    found[tuple(moves[list(order)].tolist())] = None
        return list(found)
