"""Each channel held against the others. Nothing here depends on their order."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rtarray.frontend.spatial.geometry import SOUND_M_S
from rtarray.frontend.stft import RATE_HZ
from rtarray.setup.doctor.sound import TINY, bins, coherence

Kind = Literal["silent", "dead", "noisy", "duplicate", "processed", "weak"]

SILENT_DB = 45  # under the usual channel
COHERENT = 0.12  # the least that a microphone has in common with its best neighbour
FLOOR_DB = 12  # by which a channel's quiet moments may differ from the others'
WEAK_DB = 12
COMPACT_M = 0.6  # in a wider array, levels and phases differ for good reasons
LONG_FRAME = 16384  # four times the longest lag that is sought
UNLIKE_DB = 3
PROCESSING_MS = 20  # that a beamformer or an echo canceller takes, at least
CLIPPED_SHARE = 0.001


@dataclass(frozen=True)
class Fault:
    kind: Kind
    detail: str = ""


def named(numbers: list[int]) -> str:
    listed = ", ".join(map(str, sorted(numbers)))
    return f"Channels {listed} are" if len(numbers) > 1 else f"Channel {listed} is"


def clipped_share(samples: np.ndarray) -> np.ndarray:
    """For each channel. A flat top below full scale counts too, as gain may follow."""
    sizes = np.abs(samples)
    peaks = sizes.max(axis=0)
    return np.asarray((sizes >= 0.9995 * peaks).mean(axis=0) * (peaks > 0.01))


def kinship(spectra: np.ndarray) -> np.ndarray:
    """Each channel's squared coherence at low frequencies with the one most like it."""
    low = spectra[..., bins(120, 700)]
    loudness = np.median(np.abs(low), axis=1)
    pairs = np.abs(coherence(low, loudness > np.median(loudness, axis=0))) ** 2
    return np.asarray((pairs.mean(axis=0) * (1 - np.eye(spectra.shape[1]))).max(axis=1))


def _floors_and_levels_db(spectra: np.ndarray) -> np.ndarray:
    powers = (np.abs(spectra[..., bins(200, 3800)]) ** 2).sum(axis=2)
    return np.asarray(10 * np.log10(np.quantile(powers, [0.1, 0.9], axis=0) + TINY))


def faults_of(
    samples: np.ndarray, spectra: np.ndarray, mics: list[int], aperture_m: float
) -> dict[int, Fault]:
    """The channels that are no working microphone, whether or not they are among `mics`."""
    floors_db, levels_db = _floors_and_levels_db(spectra)
    is_silent = levels_db < np.quantile(levels_db[mics], 0.75) - SILENT_DB
    faults = {int(c): Fault("silent") for c in np.flatnonzero(is_silent | (levels_db < -200))}

    def others() -> list[int]:
        """Microphones first, so that of two copies it is one of them that stays."""
        return [c for c in dict.fromkeys([*mics, *range(len(levels_db))]) if c not in faults]

    if not others():
        return faults
    faults |= _mixtures(spectra, others())
    faults |= _out_of_step(samples, others(), mics, aperture_m)
    if len(live := others()) < 2:
        return faults
    usual = [c for c in live if c in mics] or live
    levels_db -= np.median(levels_db[usual])
    floors_db -= np.median(floors_db[usual])
    shared = kinship(spectra[:, live])
    for channel, share in zip(live, shared.tolist(), strict=True):
        level_db, floor_db = levels_db[channel], floors_db[channel]
        is_compact = aperture_m < COMPACT_M
        if is_compact and share < min(COHERENT, 0.3 * np.median(shared)):
            faults[channel] = Fault("dead" if level_db < -3 else "noisy", "")
        elif floor_db - max(level_db, 0) > FLOOR_DB or (is_compact and floor_db > 20):
            faults[channel] = Fault("noisy", f", {floor_db:.0f} dB above the others in pauses")
        elif is_compact and floor_db < min(level_db, 0) - FLOOR_DB:
            faults[channel] = Fault("processed", "its pauses have been silenced")
        elif is_compact and level_db < -WEAK_DB:
            faults[channel] = Fault("weak", f"{-level_db:.0f} dB")
    return faults


def _mixtures(spectra: np.ndarray, channels: list[int]) -> dict[int, Fault]:
    """Real capsules each have their own hiss, so none is exactly a sum of others."""
    values = spectra[:, channels][..., bins(2000, 7000)]
    values = values / np.sqrt((np.abs(values) ** 2).mean(axis=(0, 2), keepdims=True) + TINY)
    values /= np.sqrt(np.median(np.abs(values) ** 2, axis=1, keepdims=True) + 1e-12)
    rows = values.swapaxes(0, 1).reshape(len(channels), -1)
    rows = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)
    alike, faults, kept = (rows @ rows.conj().T).real, {}, list[int]()
    for index, channel in enumerate(channels):
        if twins := [other for other in kept if abs(alike[index, other]) > 0.998]:
            faults[channel] = Fault("duplicate", str(channels[twins[0]]))
        else:
            kept.append(index)
    if len(kept) > 3:
        sizes, mixes = np.linalg.eigh(alike[np.ix_(kept, kept)])
        mixed = int(np.abs(mixes[:, 0]).argmax())
        # Close microphones nearly cancel too, but only with signs that alternate.
        if sizes[0] < 0.03 * sizes[1] and np.sum(mixes[:, 0] / mixes[mixed, 0] > 0.05) == 1:
            faults[channels[kept[mixed]]] = Fault("processed", "it is a mix of other channels")
    return faults


def _phases(samples: np.ndarray) -> np.ndarray:
    """Of long frames, (frames, bins, channels)."""
    padded = np.pad(samples, ((0, -len(samples) % LONG_FRAME), (0, 0)))
    spectra = np.fft.rfft(padded.reshape(-1, LONG_FRAME, samples.shape[1]), axis=1)
    spectra = spectra[:, : LONG_FRAME // 4]
    return np.asarray(spectra / np.sqrt(np.abs(spectra) ** 2 + TINY))


def _clear_lags(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The samples by which a channel is behind each of those that it clearly resembles."""
    cross = (own[..., None] * others.conj()).mean(axis=0)
    likeness = np.abs(np.fft.irfft(cross, LONG_FRAME, axis=0))
    lags = (likeness.argmax(axis=0) + LONG_FRAME // 2) % LONG_FRAME - LONG_FRAME // 2
    return np.asarray(lags[likeness.max(axis=0) > 15 * likeness.mean(axis=0)])


def loopback_leads_s(samples: np.ndarray, spectra: np.ndarray, mics: list[int]) -> dict[int, float]:
    """The channels that every microphone hears later, and by how much. One that has a microphone's
    floor and level is only a microphone that is early.
    """
    sizes_db, units, leads_s = _floors_and_levels_db(spectra), _phases(samples), {}
    unlike_db = np.abs(sizes_db - np.median(sizes_db[:, mics], axis=1, keepdims=True)).max(axis=0)
    for channel in sorted(set(range(len(unlike_db))) - set(mics)):
        lags = _clear_lags(units[..., channel], units[..., mics])
        if unlike_db[channel] > UNLIKE_DB and 2 * len(lags) > len(mics) and (lags < 0).all():
            leads_s[channel] = -float(np.median(lags)) / RATE_HZ
    return leads_s


def _out_of_step(
    samples: np.ndarray, channels: list[int], mics: list[int], aperture_m: float
) -> dict[int, Fault]:
    """Processing takes time, and a loudspeaker's signal comes before its sound."""
    if len(channels) < 3:
        return {}
    units, faults = _phases(samples[:, channels]), {}
    limit = (aperture_m / SOUND_M_S + 0.002) * RATE_HZ
    for index, channel in enumerate(channels):
        lags = _clear_lags(units[..., index], np.delete(units, index, axis=2))
        if len(lags) and (np.abs(lags) > limit).all():
            lag_ms = 1000 * float(np.median(lags)) / RATE_HZ
            if channel in mics and 0 < lag_ms < PROCESSING_MS:
                continue  # a late microphone, which a delay mends
            side = "behind" if lag_ms > 0 else "ahead of"
            faults[channel] = Fault("processed", f"it is {abs(lag_ms):.0f} ms {side} the others")
    return faults


def polarities(spectra: np.ndarray, aperture_m: float) -> np.ndarray:
    """1 or -1 for each channel. Long waves press on all microphones alike."""
    if aperture_m > COMPACT_M:
        return np.ones(spectra.shape[1])
    low = spectra[..., bins(90, min(600, SOUND_M_S / (4 * aperture_m)))]
    common = np.linalg.eigh(coherence(low).real.mean(axis=0))[1][:, -1]
    signs = np.where(common * common[0] < 0, -1.0, 1.0)
    return signs if signs.sum() >= 0 else -signs
