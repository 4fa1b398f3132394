import numpy as np
import pytest

from rtarray.frontend.resampling import TAPS, Decimator


def tones(hertz, times_s):
    return np.sin(2 * np.pi * np.outer(times_s, hertz))


@pytest.mark.parametrize("factor", [2, 3, 6])
def test_a_decimator_keeps_speech_and_lets_no_alias_in(factor):
    rate_hz, kept, removed = 16_000 * factor, [100, 3000, 7400], [8600, 15_000]
    samples = tones(kept + removed, np.arange(1000 * factor) / rate_hz).astype(np.float32)
    whole, decimator = Decimator(factor).resample_chunk(samples), Decimator(factor)
    pieces = [decimator.resample_chunk(p) for p in np.split(samples, [0, 1, 2, 7, 7, 500, 1301])]
    np.testing.assert_array_equal(np.concatenate(pieces), whole)
    times_s = (np.arange(1000) + 1 - TAPS / 2) / 16_000 - 0.5 / rate_hz
    literal = np.hstack([tones(kept, times_s), 0 * tones(removed, times_s)])
    np.testing.assert_allclose(whole[TAPS:], literal[TAPS:], atol=1e-3)
