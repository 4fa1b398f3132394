"""Each kernel against a slow, literal form of its equation."""

import numpy as np
import pytest
import scipy.signal
from support import complex_noise, line, unsplit

from rtarray.frontend import stft
from rtarray.frontend.spatial import beamformer, dereverberation, mixture, separation
from rtarray.frontend.spatial.geometry import Geometry, Place, split
from rtarray.frontend.spatial.geometry import unsplit as geometry_unsplit
from rtarray.simd.vector import SPLIT, aligned

BINS = 32


def outer(x):
    return np.outer(x, x.conj())


def test_stft():
    samples = np.random.default_rng(0).normal(0, 0.1, (3 * stft.BLOCK, 2)).astype(np.float32)
    transform = stft.Stft(2)
    spectra = np.concatenate([transform.push(block) for block in np.split(samples, 3)])
    level = scipy.signal.lfilter([1, -1], [1, stft.OFFSET_SHARE - 1], samples - samples[0], axis=0)
    padded = np.pad(level * stft.FULL_SCALE, ((stft.WINDOW - stft.HOP, 0), (0, 0)))
    window = scipy.signal.get_window("hann", stft.WINDOW)
    for t, spectrum in enumerate(spectra):
        literal = np.fft.rfft(padded[t * stft.HOP :][: stft.WINDOW].T * window)
        np.testing.assert_allclose(spectrum, literal, atol=0.1)


def test_synthesis_undoes_the_transform():
    samples = scipy.signal.resample_poly(
        np.random.default_rng(0).normal(0, 0.1, 2 * stft.BLOCK), 2, 1
    )
    transform, synthesis, lag = stft.Stft(1), stft.Synthesis(), stft.WINDOW - stft.HOP
    blocks = np.split(samples[:, None].astype(np.float32), 4)
    out = np.concatenate([synthesis.push(transform.push(b)[:, 0, : stft.BINS]) for b in blocks])
    level = scipy.signal.lfilter([1, -1], [1, stft.OFFSET_SHARE - 1], samples - samples[0])
    np.testing.assert_allclose(out[lag + 50 :], level[50:-lag], atol=1e-3)


@pytest.mark.parametrize("mics", [2, 6, 16])
def test_covariance_weights_and_beam(mics):
    rng = np.random.default_rng(mics)
    spectra, masks = complex_noise(rng, 40, mics, BINS), rng.random((40, BINS), np.float32)
    steering = complex_noise(rng, mics, BINS)
    density, weights = aligned((2, mics, mics), SPLIT), aligned((2, mics), SPLIT)
    for t in range(0, 40, 4):
        beamformer.update_covariance(spectra[t : t + 4], masks[t : t + 4], 0.9, density)
    beamformer.distortionless(density, split(steering), 0.01, weights)
    power = beamformer.beam_power(spectra, weights)
    for f in range(BINS):
        r = sum(0.9 ** (9 - t // 4) * masks[t, f] * outer(spectra[t, :, f]) for t in range(40))
        np.testing.assert_allclose(np.tril(unsplit(density)[f]), np.tril(r), atol=1e-4)
        a, inverse = steering[:, f], np.linalg.inv(r + 0.01 * np.trace(r) / mics * np.eye(mics))
        w = inverse @ a / (a.conj() @ inverse @ a)
        np.testing.assert_allclose(unsplit(weights)[f], w, atol=1e-4)
        np.testing.assert_allclose(power[:, f], abs(spectra[..., f] @ w.conj()) ** 2, atol=1e-3)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e16])
def test_learnt_steering_at_any_level(scale):
    rng = np.random.default_rng(0)
    path, weights = complex_noise(rng, 4, BINS), complex_noise(rng, 4, BINS)
    direct, learnt = np.exp(1j * rng.random((4, BINS))), aligned((2, 4), SPLIT)
    beamformer.learn_steering(
        split(scale * path[:, None] * path.conj()), split(weights), split(direct / 4), learnt
    )
    turned = (
        2
        * path
        / np.linalg.norm(path, axis=0)
        / np.exp(1j * np.angle((direct.conj() * path).sum(0)))
    )
    np.testing.assert_allclose(unsplit(learnt).T, turned, atol=1e-4)


def dereverberated(spectra):
    wpe, out = dereverberation.Dereverberator(spectra.shape[1]), np.empty_like(spectra)
    for t in range(0, len(spectra), 4):
        wpe.push(spectra[t : t + 4], out[t : t + 4])
    return out, wpe.taps


def test_wpe():
    d = dereverberation
    spectra = complex_noise(np.random.default_rng(0), 400, 3, stft.BINS)
    out, taps = dereverberated(spectra)
    for f in (0, 37, d.PREDICTED_BINS - 1):
        x = np.pad(spectra[..., f].astype(complex), ((taps + d.DELAY_FRAMES - 1, 0), (0, 0)))
        r, p, g = np.zeros((3 * taps, 3 * taps)), np.zeros((3 * taps, 3)), np.zeros((3 * taps, 3))
        for block in range(100):
            r, p = (np.exp(-stft.BLOCK_S / d.MEMORY_S) * m for m in (r, p))
            for t in range(4 * block, 4 * block + 4):
                past, now = x[t : t + taps].ravel(), spectra[t, :, f]
                error = now - g.conj().T @ past
                np.testing.assert_allclose(out[t, :, f], error, atol=1e-3)
                variance = np.mean(abs(error) ** 2) + d.POWER_FLOOR * np.mean(abs(past) ** 2)
                r, p = r + outer(past) / variance, p + np.outer(past, now.conj()) / variance
            every = d.YOUNG_SOLVE_EVERY if block < d.YOUNG_BLOCKS else d.SOLVE_EVERY
            if block % every == f // 16 % every:
                g = np.linalg.solve(r + (d.RIDGE + 1e-4 * np.trace(r) / len(r)) * np.eye(len(r)), p)


def test_wpe_removes_a_planted_echo():
    rng = np.random.default_rng(0)
    dry = complex_noise(rng, 600, 2, stft.BINS) * rng.random((600, 1, 1), np.float32) ** 3
    wet = scipy.signal.lfilter([1], [1, 0, 0, -0.7], dry, axis=0).astype(np.complex64)
    before, after = ((x - dry)[-100:, :, :100].var() for x in (wet, dereverberated(wet)[0]))
    assert after < before / 30


def test_mixture():
    m, mics, rng = mixture, 4, np.random.default_rng(0)
    geometry, slots = Geometry(line(mics, 0.3)), np.array([0, 2])
    steering = np.zeros((3, mics, BINS), complex)
    steering[2], diffuse = geometry.steering(Place(50), BINS), geometry.diffuse_coherence(BINS)
    scatter, counts = aligned((3, 1, 2, mics, mics), SPLIT), aligned((3, BINS))
    s, n = np.zeros((2, BINS, mics, mics), complex), np.zeros((2, BINS))
    for _ in range(3):
        spectra = complex_noise(rng, 4, mics, BINS) + complex_noise(rng, 4, 1, BINS) * np.complex64(
            steering[2]
        )
        masks = aligned((4, 3, BINS))
        m.classify(
            spectra,
            masks,
            slots,
            np.stack([split(a) for a in steering]),
            scatter,
            split(diffuse),
            counts,
        )
        z = spectra / np.sqrt(np.mean(abs(spectra) ** 2, axis=1, keepdims=True))
        q, fits = np.empty((2, 4, 2, BINS))
        for t, k, f in np.ndindex(q.shape):
            a, belief = steering[slots[k], :, f], (m.REST_FRAMES, m.PRIOR_FRAMES)[k]
            prior = (
                outer(a)
                + (1, m.PRIOR_DIFFUSE)[k] * diffuse[..., f]
                + (m.REST_WHITE, m.PRIOR_WHITE)[k] * np.eye(mics)
            )
            b = (s[k, f] + belief * prior) / (n[k, f] + belief) + 2e-5 * np.eye(mics)
            q[t, k, f] = (z[t, :, f].conj() @ np.linalg.solve(b, z[t, :, f])).real
            density = 1 / (np.linalg.det(b).real * q[t, k, f] ** mics)
            aim = m.DIRECT * abs(a.conj() @ z[t, :, f] / mics) ** 2
            fits[t, k, f] = density ** (m.SHARPNESS / mics) * np.exp(aim)
        shares = 1
        for _ in range(m.SHARE_PASSES + 1):
            posterior = shares * fits / (shares * fits).sum(axis=1, keepdims=True)
            shares = posterior.mean(axis=2, keepdims=True) + m.LEAST_SHARE
        np.testing.assert_allclose(masks[:, slots], posterior, atol=1e-3)
        forgetting = 1 - m.DECAY - posterior.sum(axis=0) / m.MEMORY_FRAMES
        s = forgetting[..., None, None] * s + np.einsum(
            "tkf,tif,tjf->kfij", mics * posterior / q, z, z.conj()
        )
        n = forgetting * n + posterior.sum(axis=0)


def test_carrying_turns_matrices_and_weights_with_the_steering():
    rng, geometry = np.random.default_rng(0), Geometry(line(3, 0.05))
    old, new = (geometry.steering(Place(deg), BINS) for deg in (40, 55))
    x = complex_noise(rng, 3, BINS)
    covariance, weights = split(x[:, None] * x.conj())[None], split(x)
    separation._carry(split(old), split(new), covariance, weights)
    moved, lower = x * new / old, np.tril_indices(3)
    np.testing.assert_allclose(geometry_unsplit(weights), moved, atol=1e-4)
    literal = moved[:, None] * moved.conj()
    np.testing.assert_allclose(geometry_unsplit(covariance[0])[lower], literal[lower], atol=1e-4)


def test_a_frames_rise_is_its_power_over_a_floor_that_loud_frames_hardly_lift():
    bins = separation.PRESENCE_BINS
    powers = np.random.default_rng(0).exponential(100, (30, bins)).astype(np.float32)
    powers[20:25] *= 50
    floor, summed, weight = aligned((2, bins)), 0, 0
    for frame in powers:
        literal = max(1, np.mean(frame * weight / summed)) if weight else 1
        assert separation._rise(frame, floor) == pytest.approx(literal, rel=1e-3)
        summed = separation.FLOOR_FORGETTING * summed + frame / literal
        weight = separation.FLOOR_FORGETTING * weight + 1 / literal
