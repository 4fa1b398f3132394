"""What may be said, and what it means."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from rtarray.decoding.numbers import HESITATIONS, VALUE, ZEROS, digits_of, number_span
from rtarray.events import Reason

type Words = tuple[str, ...]
type Lengths = tuple[int, int]  # the fewest and the most digits in a number


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# A number is an answer after one of these, whatever came before,
LABELS = _set("""floor level storey room number code pin passcode password extension apartment flat
unit suite door gate platform table locker bay aisle row seat channel line lane dock desk counter
ward building block zone stand bus route order ticket item option box bin id account zip postcode
dial call enter press select choose type key""")
# and after nothing but these.
OPENINGS = LABELS | _set("""i i'd i'll i'm we we'd me us my our your his her the it it's its is was
that's be would should could can may you think want need like have get take go going up down to for
on try make okay ok yes yeah yep no so and well right alright sorry please hi hello hey just then
now phone access security entry answer say said that thanks""")
NOT_LEADS = _set(
    "i we me us you my our your his her the have"
)  # which make a quantity or a pronoun
CLOSINGS = _set("please thanks thank you okay ok i think enter done that's that is all it sir then")
# With one of these, the digits alone would not be what was meant.
SPOILERS = _set("""point dot minus negative plus times half quarter million billion not isn't or
first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth fortieth
fiftieth sixtieth seventieth eightieth ninetieth hundredth thousandth""")
CORRECTIONS = _set("no nope sorry wait oops mean meant actually wrong cancel scratch correction")
CODE_DIGITS = 3  # this many, said one by one, are a code in any sentence


class Meaning(NamedTuple):
    """Transcripts with the same meaning are the same answer."""

    digits: str
    phrase: str | None = None
    wording: Words = ()  # of a phrase, but for its numbers
    flaw: Reason | None = None


def without_hesitations(words: Sequence[str]) -> Words:
    return tuple(word for word in words if word not in HESITATIONS)


class Grammar(ABC):
    takes_numbers = True
    may_end_early: bool  # whether anything that it takes cannot go on
    longest_s: float  # of words other than digits, in anything that it takes

    def __init__(self, lengths: Lengths | None) -> None:
        self.lengths = lengths

    @abstractmethod
    def parse(self, words: Words) -> Meaning | None:
        """Of words without hesitations. None if they are something else."""

    @abstractmethod
    def is_complete(self, words: Words) -> bool:
        """Whether words that parse cannot go on."""

    def published(self, words: Words) -> slice:
        """Those of words that parse which are the answer, and not conversation around it."""
        return slice(None)

    def _flaw(self, digits: str) -> Reason | None:
        if not self.lengths or self.lengths[0] <= len(digits) <= self.lengths[1]:
            return None
        return "too_short" if len(digits) < self.lengths[0] else "too_long"

    def _is_full(self, digits: str) -> bool:
        return self.lengths is not None and len(digits) == self.lengths[1]


class Numbers(Grammar):
    """One number, alone or with a few words around it."""

    longest_s = 4.0

    def __init__(self, lengths: Lengths | None = None) -> None:
        super().__init__(lengths)
        self.may_end_early = lengths is not None

    def parse(self, words: Words) -> Meaning | None:
        span = number_span(words)
        before, number, after = words[: span.start], words[span], words[span.stop :]
        digits = digits_of(number)
        if (
            digits is None
            or SPOILERS.intersection(before + after)
            or CORRECTIONS.intersection(after)
        ):
            return None
        is_code = len(number) >= CODE_DIGITS and all(VALUE.get(w, 0) < 10 for w in number)
        is_code = is_code and len(number) == len(digits) and not ZEROS.issuperset(number)
        if is_code or (_introduces(before, number) and CLOSINGS.issuperset(after)):
            return Meaning(digits, flaw=self._flaw(digits))
        return None

    def published(self, words: Words) -> slice:
        span = number_span(words)
        before, after = words[: span.start], words[span.stop :]
        is_labelled = bool(before) and before[-1] in LABELS
        first = 0 if OPENINGS.issuperset(before) else span.start - is_labelled
        return slice(first, None if CLOSINGS.issuperset(after) else span.stop)

    def is_complete(self, words: Words) -> bool:
        meaning = self.parse(words)
        return meaning is not None and self._is_full(meaning.digits)


def _introduces(before: Words, number: Words) -> bool:
    if not before or before[-1] in LABELS:
        return True
    is_pronoun = number == ("one",) and before[-1] in ("no", "that", "right")
    return OPENINGS.issuperset(before) and before[-1] not in NOT_LEADS and not is_pronoun
