"""A subscriber that was away, over real sockets."""

import time
from contextlib import ExitStack

import pytest

import rtarray
from rtarray.daemon import history
from rtarray.daemon.publisher import open_publisher
from rtarray.events import Final, Talkers


class Publisher:
    def __init__(self, endpoint, stream):
        self._stack, self._stream, self._seq = ExitStack(), stream, 0
        self.publisher = self._stack.enter_context(open_publisher(endpoint, None))
        self.close = self._stack.close

    def say(self, digits, padding=0):
        for kind in [Talkers] * padding + [Final]:
            self._seq += 1
            keys = {"array": "a", "stream": self._stream, "seq": self._seq, "emitted_s": self._seq}
            times = {"start_s": 0, "end_s": 0, "azimuth_deg": 0, "confidence": 1}
            own = {"talker": 1, "digits": digits, "words": [], **times}
            self.publisher.publish(kind(**keys, **(own if kind is Final else {"talkers": []})))

    def taken_by(self, taker, seconds=0.5):
        events, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            self.publisher.tend(True)
            while event := taker.receive(0.01):
                events.append(event)
        return [getattr(e, "digits", None) or e.cause for e in events if e.type in ("final", "gap")]


def test_what_came_before_connecting_arrives_but_not_what_came_before_subscribing(endpoint):
    publisher = Publisher(endpoint, "s")
    publisher.say("1")
    time.sleep(0.3)
    with rtarray.subscribe(endpoint) as taker:
        time.sleep(0.2)
        publisher.say("2")
        assert publisher.taken_by(taker) == ["2"]
        publisher.say("3")
        assert publisher.taken_by(taker) == ["3"]
    publisher.close()


@pytest.mark.parametrize("kept", [1000, 10])
def test_a_slow_subscriber_gets_each_final_once_or_a_gap(kept, endpoint, monkeypatch):
    monkeypatch.setattr(history, "KEPT_EVENTS", kept)
    for module in ("publisher", "subscriber"):
        monkeypatch.setattr(f"rtarray.daemon.{module}.QUEUE_EVENTS", 20)
    publisher, said = Publisher(endpoint, "s"), list(map(str, range(100)))
    with rtarray.subscribe(endpoint) as taker:
        assert publisher.taken_by(taker) == []
        for digits in said:
            publisher.say(digits, padding=100)
        taken = publisher.taken_by(taker, 3)
    publisher.close()
    if kept < len(said):
        at = taken.index("missed")
        assert taken == [*said[:at], "missed", *said[-kept:]]
    else:
        assert taken == said


def test_a_restart_is_told_from_a_gap(endpoint):
    first = Publisher(endpoint, "first")
    with rtarray.subscribe(endpoint) as taker:
        first.taken_by(taker)
        first.say("1")
        assert first.taken_by(taker) == ["1"]
        first.close()
        second = Publisher(endpoint, "second")
        second.say("2")
        assert second.taken_by(taker, 2) == ["restart", "2"]
        second.close()
        third = Publisher(endpoint, "third")
        assert third.taken_by(taker, 2) == ["restart"]
    third.close()


def test_digits_are_forgotten_in_time():
    kept = history.EventHistory()
    times = {"start_s": 0, "end_s": 0, "azimuth_deg": 0, "confidence": 1}
    kept.add(Final(seq=1, talker=1, digits="1", words=[], **times), 0)
    assert len(kept.recap(1).events) == 1
    kept.expire(history.KEPT_S + 1)
    assert kept.recap(history.KEPT_S + 1).events == []
