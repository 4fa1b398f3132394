"""Which microphones can be trusted. Each is held against the others, so no level need be known."""

import numpy as np

from rtarray.events import MicState
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.frontend.spatial.matrices import accumulate, gather
from rtarray.frontend.stft import BLOCK, BLOCK_FRAMES, FULL_SCALE, HANN, WINDOW
from rtarray.simd.cache import kernel
from rtarray.simd.vector import LANES, SPLIT, aligned, fill, load, power, sqrt, store, total

LOW_TILES = 3  # up to 750 Hz, where neighbours hear nearly the same, even of echoes
HUM_BINS = 6  # offset and mains, which even a dead capsule's wire can have
LEVEL_BINS = 256
COHERENCE_FORGETTING = 0.85  # per block
NEIGHBOUR_M = 0.25
COHERENT, INCOHERENT = 0.35, 0.2
TO_LEAVE, TO_RETURN = 5, 15  # verdicts in a row
CLIPPED_SHARE = 0.002


class Health:
    def __init__(self, geometry: Geometry) -> None:
        mics = geometry.mics
        self.faults: list[MicState] = ["ok"] * mics
        self._has_neighbour = (np.sort(geometry.spacings_m)[:, 1] <= NEIGHBOUR_M).tolist()
        self._phases = aligned((LOW_TILES, mics, mics), SPLIT)
        self._sums = np.zeros((2, mics))  # power and clipped samples, since the last verdict
        self._doubts, self._blocks = [0] * mics, 0

    def push(self, samples: np.ndarray, spectra: np.ndarray) -> None:
        """One block, (samples, mics) and (frames, mics, bins)."""
        _observe(samples, spectra, self._phases, self._sums)
        self._blocks += 1

    def judge(self) -> list[tuple[float, MicState]]:
        """Each microphone's level in dB of full scale, and its state. Call it every few blocks."""
        powers, clipped = self._sums / self._blocks
        levels_db = (10 * np.log10(powers * _TO_FULL_SCALE + 1e-20)).tolist()
        is_clipped = (clipped > CLIPPED_SHARE * BLOCK).tolist()
        self._sums[:], self._blocks = 0, 0
        scores = _best_coherence(self._phases).tolist()
        usual_db, usual = (sorted(values)[len(values) // 2] for values in (levels_db, scores))
        for mic, score in enumerate(scores):
            over_db = levels_db[mic] - usual_db
            is_apart = usual > COHERENT and score < 0.3 * usual and self._has_neighbour[mic]
            is_bad = is_apart or over_db < -30 or (score < INCOHERENT and abs(over_db) > 18)
            if is_bad or usual > COHERENT:  # in silence, nothing speaks for a microphone
                self._vote(mic, ("dead" if over_db < -3 else "noisy") if is_bad else "ok")
        return [
            (level_db, "clipped" if clips and fault == "ok" else fault)
            for level_db, fault, clips in zip(levels_db, self.faults, is_clipped, strict=True)
        ]

    def _vote(self, mic: int, verdict: MicState) -> None:
        is_change = (verdict == "ok") != (self.faults[mic] == "ok")
        self._doubts[mic] = self._doubts[mic] + 1 if is_change else 0
        # A lone microphone may only be near a talker, which passes.
        needed = TO_RETURN if verdict == "ok" or not self._has_neighbour[mic] else TO_LEAVE
        if self._doubts[mic] >= needed:
            self.faults[mic], self._doubts[mic] = verdict, 0


_TO_FULL_SCALE = 2 / (BLOCK_FRAMES * WINDOW * float(HANN @ HANN) * FULL_SCALE**2)


@kernel
def _observe(
    samples: np.ndarray, spectra: np.ndarray, phases: np.ndarray, sums: np.ndarray
) -> None:
    frames, mics, _ = spectra.shape
    units, weights = np.empty((frames, mics), SPLIT), np.empty((frames, LANES), np.float32)
    for tile in range(len(phases)):
        gather(spectra, HUM_BINS + tile * LANES, units)
        for t in range(frames):
            store(weights, (t, 0), fill((1 - COHERENCE_FORGETTING) / frames))
            for m in range(mics):
                x = load(units, (t, m))
                store(units, (t, m), x * (1 / sqrt(power(x) + 1e-20)))
        accumulate(phases[tile], COHERENCE_FORGETTING, units, weights)
    for m in range(mics):
        heard, clipped = fill(0.0), 0
        for t in range(frames):
            for f in range(HUM_BINS, LEVEL_BINS, LANES):
                heard += power(load(spectra, (t, m, f)))
        for n in range(0, len(samples), 4):
            clipped += 4 * (0.999 < abs(samples[n, m]) <= 1)
        sums[0, m] += total(heard)
        sums[1, m] += clipped


@kernel
def _best_coherence(phases: np.ndarray) -> np.ndarray:
    """For each microphone, its mean squared coherence with the one most like it."""
    tiles, mics, _ = phases.shape
    best = np.zeros(mics)
    for i in range(mics):
        for j in range(i):
            summed = fill(0.0)
            for tile in range(tiles):
                summed += power(load(phases, (tile, i, j)))
            coherence = total(summed) / (tiles * LANES)
            best[i], best[j] = max(best[i], coherence), max(best[j], coherence)
    return best
