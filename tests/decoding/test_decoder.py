"""Endpoints, rejections and order, with scripts in place of the acoustic models."""

from concurrent.futures import Future

import numpy as np
import pytest

from rtarray.acoustic.scorers import Separately
from rtarray.acoustic.units import FILLER, SILENCE, Graph, Unit
from rtarray.decoding.acceptance import Verdict
from rtarray.decoding.decoder import Decoder
from rtarray.decoding.endpoint import AnySpeech
from rtarray.decoding.recogniser import Recogniser
from rtarray.decoding.rescoring import ScoredWord
from rtarray.decoding.results import at_once
from rtarray.expectation import Expectation
from rtarray.frames import Block, Notice, Sender, Track, encode
from rtarray.profile import Listening

# A character lasts 0.192 s. "_" is digital silence, and "?" a digit that is not believed.
NAMES = {"1": "one", "2": "two", ".": SILENCE, "x": FILLER}
GRAPH = Graph(
    [
        Unit(n, (2 * e, 2 * e + 1), (0.0, 0.0), (0.0, 0.0), -2.0)
        for e, n in enumerate(NAMES.values())
    ]
)
LEAD = "." * 8


class Through:
    def push(self, features):
        return features[::2].copy()


def decide(utterance, grammar, talk):
    words = tuple(
        ScoredWord("hello" if w.name == FILLER else w.name, w.start, w.end, 1.0)
        for w in utterance.path
        if w.end > utterance.start and w.start < utterance.end
    )
    confidence = min(word.posterior for word in utterance.digit_words or utterance.path)
    meaning = grammar.parse(tuple(word.name for word in words))
    return Verdict(words, meaning, confidence, bool(meaning) and confidence > 0.8)


RECOGNISER = Recogniser(None, 8, GRAPH, lambda: Separately(Through, 2), AnySpeech, decide)


def scores_of(character):
    first = 2 * list(NAMES).index({"_": ".", "?": "1"}.get(character, character))
    states = np.eye(8)[[first] * 12 if character in "._" else [first] * 6 + [first + 1] * 6]
    if character == "?":
        states = 0.6 * states + 0.4 * np.roll(states, 2, axis=1)
    return np.log(states + 1e-4, dtype=np.float32)


def messages(*scripts, source_id="", **listening):
    tracks, silent_s = [np.concatenate([scores_of(c) for c in s]) for s in scripts], 0.0
    for index in range(len(tracks[0]) // 4):
        silent_s = (silent_s + 0.064) * (scripts[0][index // 3] == "_")
        own = [
            Track(n, 90.0 * n, 1.0, 4 * index, track[4 * index :][:4].tobytes())
            for n, track in enumerate(tracks, 1)
        ]
        yield Block(
            "a", 0.064 * (index + 1), "auto", 0.0, index, own, encode(Listening(**listening)),
            silent_s=silent_s, sender=Sender(source_id=source_id),
        )  # fmt: skip
    yield Notice("a", 0.064 * (index + 1), "ended")


def events_of(*scripts, submit=at_once, **settings):
    decoder = Decoder(lambda _: RECOGNISER, submit=submit)
    return [event for message in messages(*scripts, **settings) for event in decoder.push(message)]


def outcomes(script, **settings):
    events = events_of(script, **settings)
    return [
        getattr(e, "reason", None) or e.digits for e in events if e.type in ("final", "rejected")
    ]


@pytest.mark.parametrize(
    ("script", "settings", "expected"),
    [
        ("1121", {}, ["1121"]),
        ("12....21", {}, ["1221"]),
        ("12.....21", {}, ["12", "21"]),
        ("12...21", {"pause_s": 0.4}, ["12", "21"]),
        ("12........21", {"pause_s": 2}, ["1221"]),
        ("xx", {}, ["no_match"]),
        ("1?2", {}, ["unclear"]),
        ("12....12", {"length": 4}, ["1212"]),
        ("121", {"length": 4}, ["too_short"]),
        ("12121", {"length": 4}, ["too_long"]),
        ("1212.1", {"length": 4}, ["too_long"]),
        ("2...1121", {"length": 4}, ["too_long"]),
        ("21.....1121", {"length": 4}, ["too_short", "1121"]),
        ("xx...1121", {"length": 4}, ["1121"]),
        ("1121...2212", {"length": 4}, ["1121", "2212"]),
        ("1121...xx", {"length": 4}, ["1121"]),
        ("1121...2", {"length": (4, 6)}, ["11212"]),
        ("x" * 40 + "1" + "x" * 5, {}, []),
        ("x" * 40 + "...121", {}, ["121"]),
        ("x" * 40 + "12...121", {}, []),
        ("x" * 40 + "......xx", {}, []),
        ("122" * 70, {}, ["122" * 70]),
    ],
)
def test_what_comes_of_an_utterance(script, settings, expected):
    assert outcomes(LEAD + script + "." * 12, **settings) == expected


@pytest.mark.parametrize(
    ("before", "last", "is_heard"),
    [
        (40, "x" * 18, False),
        (40, "x" * 12, True),
        (40, "x" * 16 + "121", True),
        (0, "x" * 18, True),
    ],
)
def test_only_a_long_sentence_without_digits_in_conversation_skips_the_second_pass(
    before, last, is_heard
):
    jobs = []
    events_of(
        LEAD + "x" * before + LEAD + last + LEAD, submit=lambda j: jobs.append(j) or at_once(j)
    )
    assert len(jobs) == is_heard


def test_an_endless_string_is_too_long_and_memory_is_bounded():
    assert outcomes(LEAD + "12" * 350 + LEAD + "21" + LEAD) == ["too_long", "21"]


@pytest.mark.parametrize(("length", "delay_s"), [(None, 0.9), (4, 0.25), ((4, 6), 0.9)])
def test_only_a_full_string_ends_early(length, delay_s):
    (final,) = [e for e in events_of(LEAD + "1121" + LEAD, length=length) if e.type == "final"]
    assert delay_s <= final.emitted_s - final.end_s < delay_s + 0.12


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (LEAD + "121" + "_" * 12, ["cut"]),
        (LEAD + "121.." + "_" * 12, ["cut"]),
        (LEAD + "121......" + "_" * 12, ["121"]),
        ("_" * 12 + ".121" + LEAD, ["cut"]),
        ("_" * 12 + "12__1" + "_" * 12 + "2" + "_" * 8, ["121", "2"]),
    ],
)
def test_a_mute_cuts_a_string_and_a_noise_gate_does_not(script, expected):
    assert outcomes(script) == expected


@pytest.mark.parametrize(("pause_s", "steps"), [(None, 5), (0.4, 2), (3, 15)])
def test_what_could_be_the_rest_of_a_string_after_an_opening_is_cut(pause_s, steps):
    script = "." * steps + "121" + "." * 20 + "22" + "." * 20
    assert outcomes(script, source_id="card", pause_s=pause_s) == ["cut", "22"]
    assert outcomes(script, pause_s=pause_s) == ["121", "22"]


@pytest.mark.parametrize(
    ("script", "at", "first", "expected"),
    [
        ("12..21" + LEAD + "11", 3, {"tag": "old"}, [("cut", "old"), ("11", "new")]),
        ("12" + LEAD + "11", 5, {"tag": "old"}, [("cut", "old"), ("11", "new")]),
        ("12....11", 5, {"tag": "old", "length": 2}, [("12", "old"), ("11", "new")]),
        ("12..21" + LEAD + "11", 3, {"mute": True}, [("11", "new")]),
    ],
)
def test_speech_that_began_before_a_question_is_not_its_answer(script, at, first, expected):
    decoder, events = Decoder(lambda _: RECOGNISER), []
    decoder.expect(Expectation(**first))
    for index, message in enumerate(messages(LEAD + script + LEAD)):
        if index == 3 * (len(LEAD) + at):
            events += decoder.expect(Expectation(tag="new"))
        events += decoder.push(message)
    results = [e for e in events if e.type in ("final", "rejected")]
    assert [(getattr(e, "reason", None) or e.digits, e.tag) for e in results] == expected
    assert not {"122", "1221"} & {e.digits for e in events if e.type == "partial"}


def test_a_string_that_passes_to_another_track_is_not_published_in_pieces():
    decoder, events = Decoder(lambda _: RECOGNISER), []
    for index, message in enumerate(messages(LEAD + "12.21" + LEAD + "11" + LEAD)):
        for track in getattr(message, "tracks", []) * (index > 3 * len(LEAD + "12")):
            track.talker, track.azimuth_deg = 2, 115.0
        events += [e for e in decoder.push(message) if e.type in ("final", "rejected")]
    assert [getattr(e, "reason", None) or e.digits for e in events] == ["cut", "cut", "11"]


def test_an_array_that_cannot_follow_what_is_expected_is_muted():
    decoder = Decoder(lambda _: RECOGNISER)
    decoder.expect(Expectation(phrases=("yes",)))
    events = [e for message in messages(LEAD + "12" + LEAD) for e in decoder.push(message)]
    assert {event.type for event in events} == {"status", "talkers"}
    assert events[0].detail.startswith("muted, as that method knows only digits")


def test_conversation_shows_no_partials():
    assert not [e for e in events_of(LEAD + "xxx1xxx" * 9 + "......1xxx") if e.type == "partial"]


def test_digits_in_a_row_are_shown_after_a_sentence_without_its_own():
    shown = [e.digits for e in events_of(LEAD + "xxxxx1xxxxxx2122" + LEAD) if e.type == "partial"]
    assert "2122" in shown
    assert not any(digits.startswith("1") for digits in shown)


def test_a_slow_verdict_holds_up_no_other_talker_and_changes_no_result():
    scripts, jobs = (
        (LEAD + "121" + LEAD + "22" + LEAD * 2, LEAD * 2 + "2112.2" + LEAD + "." * 7),
        [],
    )

    def later(job):
        jobs.append((job, Future()))
        return jobs[-1][1]

    decoder, (*blocks, end) = Decoder(lambda _: RECOGNISER, submit=later), messages(*scripts)
    events = [event for block in blocks for event in decoder.push(block)]
    assert "21122" in [event.digits for event in events if event.type == "partial"]
    assert "final" not in [event.type for event in events]
    for job, future in jobs:  # which grows
        future.set_result(job())
        events += decoder.collect()
    events += decoder.push(end)
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    for talker, finals in ((1, 2), (2, 1)):
        late, prompt = (
            [(e.type, e.digits, e.emitted_s) for e in some if getattr(e, "talker", 0) == talker]
            for some in (events, events_of(*scripts))
        )
        assert late == prompt
        assert sum(kind == "final" for kind, *_ in late) == finals
