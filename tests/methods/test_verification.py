"""The second pass over the papers' methods' results."""

from dataclasses import replace

import pytest
from support import digits, events_of, finals, free_field, speech

from rtarray.decoding.verification import agreement
from rtarray.events import Rejected
from rtarray.profile import load_profile

LINEAR6 = load_profile("linear6")
each_method = pytest.mark.parametrize("method", ["evidence", "subband"])


def alone(name):
    return free_field(LINEAR6.positions_m, 7, [(70, 0.5, speech(name))])


def misheard(recogniser, swaps):
    """Its search takes some words for others."""

    def decide(utterance, grammar, talk):
        path = [word._replace(name=swaps.get(word.name, word.name)) for word in utterance.path]
        return recogniser.decide(replace(utterance, path=path), grammar, talk)

    return replace(recogniser, decide=decide)


def test_agreement_is_the_share_of_digits_expected_to_match():
    assert agreement("1234", {"1234": 0.5, "1294": 0.2, "77": 0.1}) == pytest.approx(0.65)
    assert agreement("1", {}) == 0


@each_method
def test_digits_found_in_other_speech_are_refused(method, recognisers):
    recogniser, found = recognisers[method], []

    def decide(utterance, grammar, talk):
        found.extend(utterance.digit_words)
        return recogniser.decide(utterance, grammar, talk)

    assert not finals(events_of(alone("prose"), LINEAR6, replace(recogniser, decide=decide)))
    assert found


@each_method
def test_a_result_is_doubted_or_refused_but_never_changed(method, recognisers):
    wrong = {"three": "eight", "five": "one", "nine": "six", "zero": "two"}
    right, doubted, refused = (
        events_of(alone("3590"), LINEAR6, misheard(recognisers[method], swaps))
        for swaps in ({}, {"five": "one"}, wrong)
    )
    assert [digits(events) for events in (right, doubted, refused)] == [["3590"], ["3190"], []]
    assert finals(doubted)[0].confidence < 0.1 < 0.8 < finals(right)[0].confidence
    assert [event.reason for event in refused if isinstance(event, Rejected)] == ["unclear"]
