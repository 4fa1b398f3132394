import numba
import numpy as np
import pytest
import scipy.stats
from support import complex_noise

from rtarray.simd import math as elementary
from rtarray.simd.vector import LANES, SPLIT, aligned, conj, load, peak, power, store, total


def applied(function, values):
    @numba.njit
    def each(values, out):
        for i in range(0, len(values), LANES):
            store(out, (i,), function(load(values, (i,))))

    out = np.empty(len(values), np.float32)
    each(values, out)
    return out


@pytest.mark.parametrize(
    ("function", "literal", "values", "tolerance"),
    [
        (elementary.exp, np.exp, np.linspace(-79, 79, 1024), {"rtol": 1e-5}),
        (elementary.log, np.log, np.geomspace(1e-35, 1e35, 1024), {"rtol": 1e-6, "atol": 1e-6}),
        (
            elementary.normal_tail,
            lambda x: scipy.stats.norm.sf(abs(x)),
            np.linspace(-12, 12, 1024),
            {"rtol": 5e-3},
        ),
    ],
)
def test_real_functions(function, literal, values, tolerance):
    values = values.astype(np.float32)
    np.testing.assert_allclose(
        applied(function, values), literal(values.astype(float)), **tolerance
    )


def test_angle_in_every_quadrant():
    values = np.concatenate(
        [complex_noise(np.random.default_rng(0), 1019), np.complex64([0, 1, -1, 1j, -1j])]
    )
    np.testing.assert_allclose(applied(elementary.angle, values), np.angle(values), atol=2e-5)


def test_arithmetic_mixes_scalars_reals_and_complex_values():
    @numba.njit
    def combine(z, x, split, out):
        a, b, r = load(z, (0, 0)), load(z, (1, 0)), load(x, (0,))
        store(split, (0,), (a * conj(b) - r) / (2 + power(b)) + 1j * r - (3 - a))
        store(out, (0,), load(split, (0,)))
        return total(r), peak(r)

    rng = np.random.default_rng(0)
    (a, b), r = (z := complex_noise(rng, 2, LANES)), rng.normal(size=LANES).astype(np.float32)
    split, out = aligned((1,), SPLIT), np.empty(LANES, np.complex64)
    assert combine(z, r, split, out) == pytest.approx((r.sum(), r.max()), abs=1e-5)
    np.testing.assert_allclose(
        out, (a * b.conj() - r) / (2 + abs(b) ** 2) + 1j * r - (3 - a), rtol=1e-5
    )
    np.testing.assert_array_equal(split["imag"][0], out.imag)


def test_an_array_of_the_wrong_kind_does_not_compile():
    with pytest.raises(numba.TypingError, match="no lanes"):
        applied(elementary.exp, np.zeros(LANES))
