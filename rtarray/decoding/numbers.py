"""Numbers as people say them, to the digits that a person would write."""

from collections.abc import Sequence

from rtarray.acoustic.vocabulary import NUMBER_WORDS, REPEATS, SCALES, SMALL, TENS

HESITATIONS = frozenset(["um", "umm", "uh", "uhm", "er", "erm", "ah", "eh", "hmm", "mm"])
ZEROS = frozenset(["oh", "o", "nought", "naught"])
SEPARATORS = frozenset(["dash", "hyphen"])
NUMERIC = NUMBER_WORDS | ZEROS
VALUE = dict(zip(SMALL + TENS, [*range(20), *range(20, 100, 10)], strict=True))
VALUE |= dict.fromkeys(ZEROS, 0)


def digits_of(words: Sequence[str]) -> str | None:
    """None unless all the words make one number, with one reading."""
    is_surprise = len(words) < 3 and set(words) <= {"oh", "o"}
    if is_surprise or {words[0], words[-1]} & SEPARATORS:
        return None
    rest, digits = list(words), ""
    while rest:
        if (group := _group(rest)) is None:
            return None
        digits += group
    return digits


def _group(rest: list[str]) -> str | None:
    """Like the others below, it takes what it reads off the front of `rest`."""
    if rest[0] in SEPARATORS:
        del rest[0]
        return ""
    if rest[0] in REPEATS:
        if not _is_digit(rest[1:2]):
            return None
        return REPEATS[rest.pop(0)] * str(VALUE[rest.pop(0)])
    value = _cardinal(rest, list(SCALES)[::-1])
    return None if value is None else str(value)


def _is_digit(words: list[str]) -> bool:
    return bool(words) and VALUE.get(words[0], 10) < 10


def _cardinal(rest: list[str], scales: list[str]) -> int | None:
    """Of the `scales`, largest first."""
    if not scales:
        return _below_hundred(rest)
    scale, *smaller = scales
    if rest[:2] == ["a", scale]:
        del rest[0]
    lead = 1 if rest[:1] == [scale] else _cardinal(rest, smaller)
    if not lead or rest[:1] != [scale]:
        return lead
    del rest[0]
    round_value = lead * SCALES[scale]
    if rest[:1] == ["and"]:
        del rest[0]
    elif not rest or not VALUE.get(rest[0]):
        return round_value
    elif _is_digit(rest) and len(rest) > 1 and rest[1] not in smaller:
        # "Eight hundred five five five" dials 800, but "eight hundred five five" may be 805 5.
        return round_value if len(rest) > 2 else None
    remainder = _cardinal(rest, smaller)
    return round_value + remainder if remainder and remainder < SCALES[scale] else None


def _below_hundred(rest: list[str]) -> int | None:
    if not rest or rest[0] not in VALUE:
        return None
    value = VALUE[rest.pop(0)]
    if value >= 20 and _is_digit(rest) and VALUE[rest[0]]:
        value += VALUE[rest.pop(0)]
    return value


def number_span(words: Sequence[str]) -> slice:
    """From the first word of a number to the last."""
    found = [index for index, word in enumerate(words) if word in NUMERIC] or [0, -1]
    first = found[0]
    if first and words[first - 1] == "a" and words[first] in SCALES:
        first -= 1
    return slice(first, found[-1] + 1)
