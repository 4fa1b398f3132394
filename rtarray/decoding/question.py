"""What is being asked of a stream's talkers: its profile, as a program has amended it."""

from typing import NamedTuple

from rtarray.decoding.endpoint import PAUSE_S
from rtarray.decoding.grammar import Grammar
from rtarray.decoding.phrases import grammar_of
from rtarray.expectation import Expectation
from rtarray.frames import decode_listening
from rtarray.profile import Listening


class Question(NamedTuple):
    listening: Listening
    grammar: Grammar
    tag: str | None
    is_muted: bool
    from_s: float  # speech that begins earlier is no answer to it

    @property
    def pause_s(self) -> float:
        return self.listening.pause_s or PAUSE_S


def question_of(
    encoded: bytes, expected: Expectation, takes_phrases: bool, from_s: float
) -> Question:
    """`encoded` is a block's `listening`. Raises ValueError, with the cause and the cure."""
    listening = expected.applied_to(decode_listening(encoded) if encoded else Listening())
    if listening.phrases and not takes_phrases:
        raise ValueError("that method knows only digits; leave out the phrases, or use auto")
    return Question(listening, grammar_of(listening), expected.tag, expected.mute, from_s)
