"""A subscriber that was away, over real sockets."""

import threading
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

import rtarray
from rtarray import clock
from rtarray.daemon import history
from rtarray.daemon.hub import open_hub
from rtarray.daemon.publisher import open_publisher
from rtarray.events import Final, Partial, Talkers


class Publisher:
    def __init__(self, endpoint, stream):
        self._stack, self._stream, self._seq = ExitStack(), stream, 0
        self.publisher = self._stack.enter_context(open_publisher(endpoint, None))
        self.close = self._stack.close

    def say(self, digits, padding=0, result=Final, heard_at=None):
        for kind in [Talkers] * padding + [result]:
            self._seq += 1
            keys = {"array": "a", "stream": self._stream, "seq": self._seq, "emitted_s": self._seq}
            times = {"start_s": 0, "end_s": 0, "azimuth_deg": 0, "confidence": 1}
            own = {"talker": 1, "digits": digits, "words": [], **times}
            self.publisher.publish(
                kind(
                    **keys, **(own if kind is result else {"talkers": []}), monotonic_time=heard_at
                )
            )

    @contextmanager
    def serving(self):
        """In a thread, as another process would."""

        def serve():
            while not done.wait(0.002):
                self.publisher.tend(True)

        done, thread = threading.Event(), threading.Thread(target=serve)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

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


def rest_of(taker, seconds=1.0):
    return [e for e in iter(lambda: taker.receive(seconds), None) if e.type != "status"]


@pytest.mark.parametrize("ahead_s", [0, 5000, -5000], ids=["one host", "ahead", "behind"])
def test_a_late_reader_gets_nothing_from_before_it_began_and_true_ages(
    ahead_s, endpoint, monkeypatch
):
    theirs = SimpleNamespace(now=lambda: clock.now() + ahead_s)
    if ahead_s:
        monkeypatch.setattr("rtarray.daemon.publisher.clock", theirs)
        monkeypatch.setattr(history, "clock_id", lambda: "another host")
    publisher = Publisher(endpoint, "s")
    publisher.say("1")
    time.sleep(0.7)
    with rtarray.subscribe(endpoint) as taker:
        with publisher.serving():
            time.sleep(0.7)
        heard_at = clock.now() - 20
        publisher.say("2", heard_at=heard_at + ahead_s)
        with publisher.serving():
            time.sleep(1)
            while (final := taker.receive(10)).type == "status":
                pass
            assert (final.type, final.digits) == ("final", "2")
            assert final.age_s == pytest.approx(clock.now() - heard_at, abs=0.6)
    publisher.close()


def test_an_open_partial_is_withdrawn_when_its_publisher_goes(endpoint):
    publisher = Publisher(endpoint, "s")
    with rtarray.subscribe(endpoint) as taker:
        publisher.taken_by(taker)
        publisher.say("41", result=Partial)
        publisher.close()
        assert [(e.type, e.digits) for e in rest_of(taker, 1.5)] == [
            ("partial", "41"),
            ("partial", ""),
        ]


def test_finals_from_while_a_hub_was_away_arrive_once(endpoint, folder):
    publisher, taken = Publisher(inner := f"ipc://{folder}/inner", "s"), []
    with rtarray.subscribe(endpoint) as taker:
        for digits in "12":
            publisher.say(digits)
            with publisher.serving(), open_hub([inner], endpoint, None) as hub:
                hub.catch_up()
                due = time.monotonic() + 10
                while len(taken) < int(digits) and time.monotonic() < due:
                    hub.turn()
                    taken += rest_of(taker, 0.02)
    publisher.close()
    assert [getattr(event, "digits", event.type) for event in taken] == ["1", "2"]
