"""What words mean: numbers, the words around them, and a program's own phrases."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtarray.acoustic.vocabulary import SMALL, TENS
from rtarray.decoding.grammar import Numbers, without_hesitations
from rtarray.decoding.numbers import digits_of
from rtarray.decoding.phrases import Phrases


def parsed(grammar, text):
    return grammar.parse(without_hesitations(text.split()))


@pytest.mark.parametrize(
    ("text", "digits"),
    [
        ("four oh three", "403"), ("zero", "0"), ("oh oh seven", "007"), ("double five", "55"),
        ("triple seven", "777"), ("double oh seven", "007"), ("twenty one", "21"),
        ("twenty oh one", "2001"), ("twenty twenty three", "2023"), ("fifty six oh five", "5605"),
        ("nineteen eighty four", "1984"), ("eight hundred", "800"), ("a hundred and one", "101"),
        ("two hundred five", "205"), ("two thousand and five", "2005"),
        ("nineteen hundred", "1900"), ("five five five one thousand", "5551000"),
        ("twelve thousand three hundred forty five", "12345"),
        ("one eight hundred five five five one two one two", "18005551212"),
        ("eight hundred double five", "80055"), ("twenty double one", "2011"),
        ("four one um two seven", "4127"), ("four one dash two seven", "4127"),
        ("floor three", "3"), ("three please", "3"), ("my code is four one", "41"),
        ("no two two nine three", "2293"), ("could you kindly find room twelve", "12"),
        ("she lives at two two one baker street", "221"),
    ],
)  # fmt: skip
def test_numbers(text, digits):
    assert parsed(Numbers(), text).digits == digits


@pytest.mark.parametrize(
    "text",
    [
        "", "no", "oh", "oh no", "oh oh", "oh oh oh dear", "double", "five double", "double twenty",
        "three point five", "point five", "minus four", "fourth floor", "twenty first",
        "four one two no sorry three seven", "four one two no wait", "not three", "two or three",
        "three and four", "two hundred and", "eight hundred five five", "twenty years ago",
        "no one", "this one", "the one", "i have two", "one of us", "two million",
    ],
)  # fmt: skip
def test_what_is_no_number(text):
    assert parsed(Numbers(), text) is None


def spoken(value):
    for size, name in ((1000, "thousand"), (100, "hundred")):
        if value >= size:
            lead, rest = divmod(value, size)
            return [*spoken(lead), name, *["and"] * (0 < rest < 100), *spoken(rest) * bool(rest)]
    return (
        [SMALL[value]]
        if value < 20
        else [TENS[value // 10 - 2], *spoken(value % 10) * bool(value % 10)]
    )


@given(st.integers(0, 999_999))
def test_any_quantity(value):
    assert digits_of(spoken(value)) == str(value)


@pytest.mark.parametrize(
    ("text", "published"),
    [
        ("my code is four one two thank you", "my code is four one two thank you"),
        ("i am leaving him four one two seven tonight", "four one two seven"),
        ("the doctor waits in room five please", "room five please"),
    ],
)
def test_conversation_around_a_number_is_not_published(text, published):
    words = tuple(text.split())
    assert " ".join(words[Numbers().published(words)]) == published


def test_lengths():
    grammar, texts = Numbers((2, 3)), ["one", "twelve", "one two three", "nineteen ninety"]
    assert [parsed(grammar, text).flaw for text in texts] == ["too_short", None, None, "too_long"]
    assert [grammar.is_complete(tuple(text.split())) for text in texts] == [
        False,
        False,
        True,
        False,
    ]


LIFT = [
    "(Floor|level) {number} [please]",
    "ground [floor]",
    "Cancel!",
    "I don\u2019t know",
    "Caf\xe9 21",
]


@pytest.mark.parametrize(
    ("text", "phrase", "digits", "is_complete"),
    [
        ("level twenty one", 0, "21", False), ("floor three please", 0, "3", True),
        ("ground", 1, "", False), ("ground floor", 1, "", True), ("cancel", 2, "", True),
        ("i don't know", 3, "", True), ("cafe twenty one", 4, "21", True),
    ],
)  # fmt: skip
def test_phrases(text, phrase, digits, is_complete):
    meaning = parsed(Phrases(LIFT), text)
    assert (meaning.phrase, meaning.digits) == (LIFT[phrase], digits)
    assert Phrases(LIFT).is_complete(tuple(text.split())) == is_complete


@pytest.mark.parametrize("text", ["three", "floor", "floor three four please now", "cancel it", ""])
def test_what_fits_no_phrase(text):
    assert parsed(Phrases(LIFT), text) is None


def test_a_length_applies_to_a_phrases_number():
    grammar = Phrases(["code {number}"], (2, 2))
    assert parsed(grammar, "code one").flaw == "too_short"
    assert grammar.is_complete(("code", "one", "two"))


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("(yes", "close each"), ("yes]", "close each"), ("{name}", "close each"),
        ("<rule>", "close each"), ("(" * 900 + "a" + ")" * 900, "close each"), ("?!", "no word"),
        ("(a|b|c|d) " * 20, "wordings"), ("go " * 30, "shorten"), ("{number} {number}", "one at"),
        ("\u4f60\u597d", "English words"), ("3rd floor", "English words"),
    ],
)  # fmt: skip
def test_templates_that_are_refused(template, cause):
    with pytest.raises(ValueError, match=cause):
        Phrases([template])
