import numpy as np
import pytest

from rtarray.audio.pace import Pace, RateMeter

BLOCK, BLOCK_S = 1024, 0.064


def test_audio_that_waited_is_old_until_its_source_is_seen_to_be_live_again():
    pace, now = Pace(16_000, 0.0), 20.0
    for waited_s in [20] + [0] * 50:
        pace.push(BLOCK, waited_s, now)
    assert pace.heard_at == pytest.approx(51 * BLOCK_S, abs=0.01)
    for _ in range(20):  # the recorder had dropped the rest
        pace.push(BLOCK, BLOCK_S, now := now + BLOCK_S)
    assert pace.heard_at == pytest.approx(now)


@pytest.mark.parametrize("true_hz", [16_000, 16_016, 15_625, 48_000])
def test_the_true_rate_is_found_however_late_the_blocks_come(true_hz):
    meter, late_s = RateMeter(16_000), np.random.default_rng(0).exponential(0.05, 300)
    for index, delay_s in enumerate(late_s):
        meter.push(BLOCK, index * BLOCK / true_hz + delay_s)
    if abs(true_hz - 16_000) < 100:
        assert not meter.trouble
    else:
        assert float(meter.trouble.split()[5]) == pytest.approx(true_hz, rel=0.05)
