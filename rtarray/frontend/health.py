"""Which microphones can be trusted. Those that hear the same sound work, however few they are, and
the rest are held against them, so no level need be known.
"""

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
COHERENT, INCOHERENT, ABOVE_CHANCE = 0.35, 0.2, 0.12
TO_LEAVE, TO_RETURN = 5, 15  # verdicts in a row
CLIPPED_SHARE = 0.002
SILENT_DB = -168  # nothing but the STFT's own dither, which repeats and so seems coherent
FAINT_DB = -90  # a converter's own noise
DEAD_DB, ODD_DB = 30, 18  # under the others; and either way, for one that is incoherent too


class Health:
    def __init__(self, geometry: Geometry) -> None:
        mics = geometry.mics
        self.faults: list[MicState] = ["ok"] * mics
        self._neighbours = [
            set(np.flatnonzero(row <= NEIGHBOUR_M).tolist()) - {mic}
            for mic, row in enumerate(geometry.spacings_m)
        ]
        self._has_sounded, self._has_worked = [False] * mics, [False] * mics
        self._phases = aligned((LOW_TILES, mics, mics), SPLIT)
        self._sums = np.zeros((2, mics))  # power and clipped samples, since the last verdict
        self._doubts, self._blocks = [0] * mics, 0

    def push(self, samples: np.ndarray, spectra: np.ndarray) -> None:
        """One block, (samples, mics) and (frames, mics, bins)."""
        _observe(samples, spectra, self._phases, self._sums)
        self._blocks += 1

    @property
    def is_in_doubt(self) -> bool:
        """Whether a few more verdicts may change a microphone's state."""
        return any(self._doubts)

    def judge(self) -> list[tuple[float, MicState]]:
        """Each microphone's level in dB of full scale, and its state. Call it every few blocks."""
        levels_db, is_clipped, scores = _summary(self._sums, self._blocks, self._phases).tolist()
        self._blocks = 0
        if live := [mic for mic, level_db in enumerate(levels_db) if level_db > SILENT_DB]:
            self._judge_silence(live)
            if coherent := [mic for mic in live if scores[mic] > COHERENT]:
                self._judge_against(coherent, live, levels_db, scores)
            else:
                self._judge_early(live, levels_db, scores)
                self._judge_outlier([m for m in live if self.faults[m] == "ok"], levels_db, scores)
        return [
            (level_db, "clipped" if clips and fault == "ok" else fault)
            for level_db, fault, clips in zip(levels_db, self.faults, is_clipped, strict=True)
        ]

    def _judge_silence(self, live: list[int]) -> None:
        """One that has been silent from the start is left out at once, and taken back at once."""
        for mic, has_sounded in enumerate(self._has_sounded):
            if not has_sounded:
                self._has_sounded[mic] = mic in live
                self.faults[mic] = "ok" if mic in live else "dead"
            elif mic not in live:
                self._vote(mic, "dead")

    def _judge_against(
        self, coherent: list[int], live: list[int], levels_db: list[float], scores: list[float]
    ) -> None:
        usual_db, usual = _median(levels_db, coherent), _median(scores, coherent)
        for mic in live:
            over_db = levels_db[mic] - usual_db
            is_near = not self._neighbours[mic].isdisjoint(coherent)
            is_odd = _is_odd(over_db, scores[mic])
            if is_odd or (is_near and scores[mic] < 0.3 * usual):
                is_sure = is_odd and is_near and not self._has_worked[mic]
                self._vote(mic, _fault(over_db), is_sure)
            else:
                self._has_worked[mic] |= mic in coherent
                self._vote(mic, "ok")

    def _judge_early(self, live: list[int], levels_db: list[float], scores: list[float]) -> None:
        """Coherence takes a word to build up, and that word would be lost to bad microphones."""
        likely = [mic for mic in live if scores[mic] > ABOVE_CHANCE]
        low_db, high_db = min(FAINT_DB, sorted(levels_db)[-2] - ODD_DB), np.inf
        if likely:
            usual_db = _median(levels_db, likely)
            low_db, high_db = usual_db - DEAD_DB, usual_db + DEAD_DB
        for mic in set(live) - set(likely):
            is_doubtful = self._neighbours[mic] and not self._has_worked[mic]
            if is_doubtful and not low_db <= levels_db[mic] <= high_db:
                self._vote(mic, "dead" if levels_db[mic] < low_db else "noisy", is_sure=True)

    def _judge_outlier(self, used: list[int], levels_db: list[float], scores: list[float]) -> None:
        """In silence nothing speaks for a microphone. Two odd ones may be the only good ones."""
        usual_db = _median(levels_db, used) if used else 0.0
        odd = [mic for mic in used if _is_odd(levels_db[mic] - usual_db, scores[mic])]
        if len(odd) == 1 and len(used) > 2:
            self._vote(odd[0], _fault(levels_db[odd[0]] - usual_db))

    def _vote(self, mic: int, verdict: MicState, is_sure: bool = False) -> None:
        is_change = (verdict == "ok") != (self.faults[mic] == "ok")
        self._doubts[mic] = self._doubts[mic] + 1 if is_change else 0
        # A lone microphone may only be near a talker, which passes.
        needed = TO_RETURN if verdict == "ok" or not self._neighbours[mic] else TO_LEAVE
        if self._doubts[mic] >= (1 if is_sure else needed):
            self.faults[mic], self._doubts[mic] = verdict, 0


def _median(values: list[float], mics: list[int]) -> float:
    return sorted(values[mic] for mic in mics)[len(mics) // 2]


def _is_odd(over_db: float, coherence: float) -> bool:
    return over_db < -DEAD_DB or (coherence < INCOHERENT and abs(over_db) > ODD_DB)


def _fault(over_db: float) -> MicState:
    return "dead" if over_db < -3 else "noisy"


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
def _summary(sums: np.ndarray, blocks: int, phases: np.ndarray) -> np.ndarray:
    """Rows of each microphone's level in dB, whether it clips, and its mean squared coherence with
    the live one most like it. The sums start afresh.
    """
    tiles, mics, _ = phases.shape
    out = np.zeros((3, mics))
    levels_db, best = out[0], out[2]
    for m in range(mics):
        levels_db[m] = 10 * np.log10(sums[0, m] / blocks * _TO_FULL_SCALE + 1e-20)
        out[1, m] = sums[1, m] / blocks > CLIPPED_SHARE * BLOCK
        sums[0, m] = sums[1, m] = 0
    for i in range(mics):
        for j in range(i):
            summed = fill(0.0)
            for tile in range(tiles):
                summed += power(load(phases, (tile, i, j)))
            coherence = (
                total(summed) / (tiles * LANES) * (min(levels_db[i], levels_db[j]) > SILENT_DB)
            )
            best[i], best[j] = max(best[i], coherence), max(best[j], coherence)
    return out
