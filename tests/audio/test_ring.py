import threading

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rtarray.audio.ring import Ring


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
