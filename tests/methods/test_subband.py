"""The sub-band method's parts against the paper's equations."""

import itertools

import numpy as np
import pytest
import scipy.signal
from msgspec.structs import replace
from support import RATE, complex_noise, events_of, finals, free_field, ring, speech

from rtarray.acoustic.bands import word_scores
from rtarray.acoustic.units import SILENCE, Graph, Unit
from rtarray.acoustic.vocabulary import WORDS
from rtarray.frontend.microphones import geometry_of
from rtarray.frontend.spatial import superdirective
from rtarray.frontend.spatial.adaptive import AdaptiveBeamformer
from rtarray.frontend.spatial.geometry import Geometry, Place
from rtarray.frontend.stft import BIN_HZ, BINS
from rtarray.lab.evaluate.scoring import Said
from rtarray.lab.papers.subband import can_be_right, is_whole
from rtarray.profile import Listening, load_profile

NESTED = load_profile("nested11")
PLACE = Place(70, 0.7)


def test_bands_come_from_the_profile_or_the_geometry():
    given, derived = (
        superdirective.serving(g) for g in (geometry_of(NESTED), Geometry(NESTED.positions_m))
    )
    for band in NESTED.bands:
        assert np.flatnonzero(given[:, int(band.low_hz / BIN_HZ) + 1]).tolist() == list(
            band.channels
        )
    assert derived[:, 0].all()
    assert np.flatnonzero(derived[:, -1]).tolist() == list(NESTED.bands[-1].channels)


@pytest.mark.parametrize("geometry", [geometry_of(NESTED), Geometry(ring(4, 0.03))])
def test_filters_pass_the_talker_and_are_the_sharpest_within_the_bound(geometry):
    sharp, summing = superdirective.Designer(geometry).filters(PLACE)
    response, diffuse = geometry.response(PLACE, BINS), geometry.diffuse_coherence(BINS)
    serves = superdirective.serving(geometry)
    assert not sharp[~serves].any()
    for f in range(4, BINS, 37):
        used = serves[:, f]
        d, noise = response[used, f], diffuse[np.ix_(used, used)][..., f]
        for loading in superdirective.LOADINGS:
            w = np.linalg.solve(noise + loading * used.mean() * np.eye(len(d)), d)
            w /= d.conj() @ w
            if 1 / np.vdot(w, w).real > superdirective.LEAST_WHITE_GAIN:
                break
        np.testing.assert_allclose(sharp[used, f], w, atol=0.03 * abs(w).max())
        np.testing.assert_allclose(np.vdot(summing[:, f], response[:, f]), 1, atol=1e-4)


def test_the_speech_share_is_equations_13_and_14():
    geometry, rng = geometry_of(NESTED), np.random.default_rng(0)
    designer = superdirective.Designer(geometry)
    talker = geometry.response(PLACE, BINS) * complex_noise(rng, 30, 1, BINS)
    spectra = (talker + complex_noise(rng, 30, 11, BINS)).astype(np.complex64)
    share = superdirective.Beamformer(designer).push(spectra, PLACE)[1][0]
    assert share[10:].mean() == pytest.approx(0.5, abs=0.07)
    gamma, pairs = superdirective.NEW_SHARE, np.triu_indices(11, 1)
    for f in (9, 100, 400):
        filters, densities = designer.filters(PLACE)[1][:, f].conj(), np.zeros((11, 11), complex)
        gains = (filters * geometry.response(PLACE, BINS)[:, f]).real
        for t, v in enumerate(filters * spectra[..., f]):
            densities = gamma * np.outer(v, v.conj()) + (1 - gamma) * densities
            literal = (gains**2).sum() / np.outer(gains, gains)[pairs].sum()
            literal *= densities[pairs].sum().real / densities.trace().real
            assert share[t, f] == pytest.approx(np.clip(literal, 0, 1), abs=1e-3)


def test_diffuse_noise_passes_for_speech_only_in_equation_13():
    geometry, rng, low = geometry_of(NESTED), np.random.default_rng(0), slice(20, 64)
    values, vectors = np.linalg.eigh(geometry.diffuse_coherence(BINS).transpose(2, 0, 1))
    mixing = vectors * np.sqrt(values.clip(0))[:, None]
    noise = np.einsum("fmk,tkf->tmf", mixing, complex_noise(rng, 200, 11, BINS))
    talker = geometry.response(PLACE, BINS) * complex_noise(rng, 200, 1, BINS)
    alone, mixed = (
        superdirective.Beamformer(superdirective.Designer(geometry), new_share=0.02)
        .push(np.ascontiguousarray(spectra, np.complex64), PLACE)[1][:, -1, low]
        .mean(axis=1)
        for spectra in (noise, noise + talker)
    )
    assert alone[0] > 0.3
    assert alone[1] < 0.05
    assert mixed[1] == pytest.approx(0.5, abs=0.05)


def test_adaptive_filters_learn_to_avoid_a_source_and_still_pass_the_talker():
    geometry, rng = geometry_of(NESTED), np.random.default_rng(0)
    designer, powers = superdirective.Designer(geometry), []
    noise = geometry.response(Place(130, 2.0), BINS) * complex_noise(rng, 200, 1, BINS)
    talker = 100 * geometry.response(PLACE, BINS) * np.ones((4, 1, 1))
    for beamformer in (superdirective.Beamformer(designer), AdaptiveBeamformer(designer)):
        for block in np.split(noise.astype(np.complex64), 50):
            beam = beamformer.push(block, PLACE)[0]
        powers.append(np.mean(np.abs(beam) ** 2))
        passed = beamformer.push(talker.astype(np.complex64), PLACE)[0]
        np.testing.assert_allclose(passed, 100, atol=1)
    assert powers[1] < powers[0] / 4


def test_a_clip_is_whole_if_it_begins_and_ends_quietly():
    word = np.pad(speech("7"), RATE // 4)
    noisy = word + np.random.default_rng(0).normal(0, word.std() / 2, len(word))
    loudest = np.abs(word).argmax()
    clips = word, word[:loudest], word[loudest:], noisy
    assert [is_whole(clip) for clip in clips] == [True, False, False, False]


def test_word_scores_are_the_best_of_all_paths():
    units = [Unit(w, (2 * i, 2 * i + 1), (-0.1, -0.2), (-1, -2), 0) for i, w in enumerate(WORDS)]
    graph = Graph([*units, Unit(SILENCE, (22,), (0,), (0,), 0)])
    scores = np.random.default_rng(0).normal(size=(7, 2, 23)).astype(np.float32)
    found = word_scores(graph, scores)
    for band, word in np.ndindex(found.shape):
        totals = []
        for a, b, c in itertools.combinations(range(8), 3):
            path = np.repeat([22, 2 * word, 2 * word + 1, 22], np.diff([0, a, b, c, 7]))
            moves = -0.1 * (b - a - 1) - 1 - 0.2 * (c - b - 1) - 2 * (c < 7)
            totals.append(scores[range(7), band, path].sum() + moves)
        assert found[band, word] == pytest.approx(max(totals), abs=1e-4)


def test_optimal_weights_may_lie_between_the_bands():
    bands = np.full((4, 10), -9.0)
    bands[:2, :3] = [[0, 1, -3], [0, -3, 1]]
    bands[2:, 1] = 0
    assert can_be_right(bands, Said("0"))
    assert not can_be_right(bands, Said("5"))


@pytest.mark.parametrize("listening", [Listening(), Listening(position_m=(0, 0.7, 0))])
@pytest.mark.parametrize("band", range(4))
def test_a_noisy_band_gets_the_least_weight(band, listening, recognisers):
    samples = free_field(NESTED.positions_m, 4, [(90, 1, speech("3590"))], distance=0.7)
    edges = max(NESTED.bands[band].low_hz, 50), min(NESTED.bands[band].high_hz, 7900)
    sos = scipy.signal.butter(8, edges, "band", fs=RATE, output="sos")
    noise = scipy.signal.sosfilt(sos, np.random.default_rng(0).normal(size=samples.shape), axis=0)
    samples += noise * 2 * scipy.signal.sosfilt(sos, speech("3590")).std() / noise.std()
    (final,) = finals(
        events_of(samples, replace(NESTED, listening=listening), recognisers["subband"])
    )
    assert final.digits == "3590"
    assert np.argmin(final.band_weights) == band
    assert sum(final.words[0].band_weights) == pytest.approx(1, abs=0.01)
