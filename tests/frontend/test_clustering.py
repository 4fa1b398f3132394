"""SPIRE, and equations 4 to 7 of the evidence-model paper."""

import numpy as np
import pytest
import scipy.ndimage
from support import complex_noise, line, ring

from rtarray.frontend.spatial import clustering
from rtarray.frontend.spatial.directions import Spire
from rtarray.frontend.spatial.geometry import Geometry, Place, direction, split
from rtarray.profile import load_profile

BINS = 256
CUBE = np.array(list(np.ndindex(2, 2, 2))) * 0.04


def directions_of(geometry, spectra, places=()):
    steering = [split(geometry.steering(place, BINS)) for place in (*places, Place(0))]
    centres = np.array([geometry.axes @ direction(p.azimuth_deg, 0) for p in (*places, Place(0))])
    return Spire(geometry, BINS)(spectra, np.arange(len(places)), np.stack(steering), centres)


@pytest.mark.parametrize(
    "positions",
    [line(6, 0.0425), ring(4, 0.028), ring(8, 0.05), CUBE, load_profile("nested11").positions_m],
)
@pytest.mark.parametrize("azimuth", [20, 95, 160])
def test_spire_restores_phases_that_the_long_pairs_alias(positions, azimuth):
    geometry = Geometry(positions)
    source = complex_noise(np.random.default_rng(0), 2, 1, BINS)
    found = directions_of(geometry, source * geometry.steering(Place(azimuth, 1e3, 10), BINS))
    resolved = found[..., 1 : Spire(geometry, BINS).resolved_bins]
    assert resolved.shape[2] > 60
    assert abs(resolved - (geometry.axes @ direction(azimuth, 10))[:, None]).max() < 0.02


def test_spire_against_its_literal_form():
    geometry = Geometry(ring(5, 0.03))
    spire, spectra = Spire(geometry, BINS), complex_noise(np.random.default_rng(0), 1, 5, BINS)
    found = directions_of(geometry, spectra)
    for f in range(1, BINS):
        wavenumber, estimate, paths = 2 * np.pi * f * 15.625 / 343, np.zeros(2), []
        for count, (a, b) in enumerate(spire.pairs, 1):
            phase = np.angle(spectra[0, a, f] / spectra[0, b, f])
            expected = wavenumber * spire.baselines_m[count - 1] @ estimate
            paths.append(
                (phase + 2 * np.pi * np.round((expected - phase) / (2 * np.pi))) / wavenumber
            )
            d, ridge = spire.baselines_m[:count], (0.1 * np.linalg.norm(spire.baselines_m[0])) ** 2
            estimate = np.linalg.solve(d.T @ d + ridge * np.eye(2), d.T @ paths)
        np.testing.assert_allclose(found[0, :, f], estimate, atol=1e-3, rtol=1e-3)


def test_an_array_with_no_short_pair_starts_from_its_talkers():
    geometry, places = Geometry(ring(6, 1.0)), [Place(40, 2.2), Place(200, 2.2)]
    spectra = np.stack([geometry.steering(place, BINS) for place in places])
    found = directions_of(geometry, spectra, places)[..., 16:]
    for frame, place in zip(found, places, strict=True):
        assert abs(frame - (geometry.axes @ direction(place.azimuth_deg, 0))[:, None]).max() < 0.01


def literal_memberships(psi, centres):
    distances = np.linalg.norm(psi[:, None] - centres[:, :, None], axis=2)
    distances = np.concatenate(
        [np.full_like(distances[:, :1], clustering.NOBODY_DISTANCES[1]), distances], 1
    )
    return 1 / ((distances[:, :, None] / distances[:, None]) ** 2).sum(axis=2)


def literal_refinement(u):
    h = np.empty_like(u)
    for t, k, f in np.ndindex(u.shape):
        h[t, k, f] = u[max(0, t - 5) : t + 5, k, max(0, f - 12) : f + 13].sum()
    return u * h**10 / (u * h**10).sum(axis=1, keepdims=True)


def test_clustering_against_its_literal_form():
    rng = np.random.default_rng(0)
    psi, weights = rng.normal(0, 0.5, (13, 2, 48)).astype(np.float32), rng.random(48, np.float32)
    sums = np.array([[3.0, 1.0, 10.0], [-2.0, -1.0, 5.0]])
    centres = sums[:, :2] / sums[:, 2:]
    moved = centres.copy()
    masks, latest = clustering.cluster(psi, 4, weights, sums, moved)
    u = literal_memberships(psi, centres)
    for _ in range(5):
        share = u[5:9, 1:] ** 2 * weights
        moments = np.column_stack(
            [np.einsum("tkf,taf->ka", share, psi[5:9]), share.sum(axis=(0, 2))]
        )
        centres = (sums + moments)[:, :2] / (sums + moments)[:, 2:]
        u = literal_refinement(literal_memberships(psi, centres))
    np.testing.assert_allclose(moved, centres, atol=1e-3)
    np.testing.assert_allclose(latest, moments, atol=1e-2)
    np.testing.assert_allclose(
        masks, scipy.ndimage.median_filter(u, (3, 1, 3), mode="nearest"), atol=2e-3
    )
