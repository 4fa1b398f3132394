import threading

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rtarray.audio.ring import Ring, period_frames
from rtarray.frames import STEP_BLOCKS
from rtarray.frontend.stft import BLOCK


def numbered(start, count):
    return np.arange(start, start + count, dtype=np.float32)[:, None]


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(0, 2), st.integers(0, 15)), max_size=40))
def test_every_frame_arrives_in_its_place_or_is_counted_as_lost(steps):
    ring, sent, expected = Ring(16, 1), 0, 0
    for written, missed, wanted in [*steps, *[(0, 0, 16)] * 16, (1, 0, 16)]:
        if written:
            ring.write(numbered(sent + missed, written), missed)
        sent += missed + written
        lost, block = ring.read(wanted, 0)
        np.testing.assert_array_equal(block, numbered(expected + lost, len(block)))
        expected += lost + len(block)
    assert expected == sent


def test_a_slow_reader_gets_long_runs():
    ring, gaps = Ring(100, 1), 0
    for start in range(0, 2000, 2):
        ring.write(numbered(start, 2))
        gaps += ring.read(1, 0)[0] > 0
    assert 5 < gaps < 12


def test_a_writer_that_waits_loses_nothing():
    ring, blocks = Ring(20, 1), []

    def write():
        for start in range(0, 7000, 7):
            while not ring.wait_for_room(7, 1):
                pass
            ring.write(numbered(start, 7))

    threading.Thread(target=write, daemon=True).start()
    while sum(map(len, blocks)) < 7000:
        lost, block = ring.read(5, 10)
        assert len(block)
        assert not lost
        blocks.append(block)
    np.testing.assert_array_equal(np.concatenate(blocks), numbered(0, 7000))


def test_waiting_for_many_frames_ends_when_they_come_or_stop_coming():
    ring = Ring(100, 1)
    threading.Timer(0.01, lambda: [ring.write(numbered(n, 4)) for n in (0, 4, 8)]).start()
    assert ring.wait(12, 60)
    assert not ring.wait(13, 0.01)
    threading.Timer(0.01, ring.close).start()
    assert not ring.wait(13, 600)
    assert len(ring.read(100, 0)[1]) == 12


def test_a_period_is_a_step_of_the_front_end():
    assert period_frames(48_000) == 3 * period_frames(16_000) == 3 * STEP_BLOCKS * BLOCK
