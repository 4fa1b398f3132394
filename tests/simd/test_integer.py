import numba
import numpy as np
import pytest

from rtarray.simd.integer import products_in, usable_forms
from rtarray.simd.vector import LANES


@pytest.mark.parametrize("form", usable_forms(), ids=lambda form: form.feature or "any")
def test_every_form_gives_the_exact_sums(form):
    products, rng = products_in(form), np.random.default_rng(0)
    multiply = numba.njit(lambda x, panel, out: products(x, panel, out))
    panel = rng.integers(-128, 128, (420, LANES), np.int8)
    panel[:, 0], panel[:, 1] = -128, 127
    for rows in range(1, 28):
        x = rng.integers(-127, 128, (rows, len(panel)))
        x[0], x[-1] = -127, 127
        out = np.full((rows + 1, LANES), np.nan, np.float32)
        multiply((x + form.zero).astype(form.dtype), panel, out)
        np.testing.assert_array_equal(out[:-1], x @ panel)
        assert np.isnan(out[-1]).all()
