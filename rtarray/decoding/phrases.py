"""A program's own phrases: templates with (either|or), [optional] and {number}."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice, product

from rtarray.acoustic.vocabulary import SMALL, TENS
from rtarray.decoding.grammar import Grammar, Lengths, Meaning, Numbers, Words, without_hesitations
from rtarray.decoding.numbers import digits_of, number_span
from rtarray.profile import Listening

SLOT = "{number}"
MAX_WORDINGS, MAX_WORDS = 50_000, 24
WORD_S = 0.7  # a slow one


@dataclass(eq=False)
class Node:
    """Of the tree of every wording."""

    children: dict[str, Node] = field(default_factory=dict)
    phrase: str | None = None  # the first template that has a wording which ends here


def grammar_of(listening: Listening) -> Grammar:
    """Raises ValueError, with the cause and the cure, for a phrase that cannot be used."""
    length = listening.length
    lengths = None if length is None else (length, length) if isinstance(length, int) else length
    return _grammar(listening.phrases, lengths)


@lru_cache(maxsize=16)
def _grammar(phrases: tuple[str, ...], lengths: Lengths | None) -> Grammar:
    return Phrases(phrases, lengths) if phrases else Numbers(lengths)


class Phrases(Grammar):
    may_end_early = True

    def __init__(self, templates: Sequence[str], lengths: Lengths | None = None) -> None:
        super().__init__(lengths)
        self.root, self.takes_numbers, self.longest_s, left = Node(), False, 0.0, MAX_WORDINGS
        for template in templates:
            texts = _texts(template, left)
            left -= len(texts)
            for text in texts:
                self._add(template, _words(text, template))

    def _add(self, template: str, words: Words) -> None:
        if len(words) > MAX_WORDS:
            raise ValueError(f"the phrase {template!r:.80} has over {MAX_WORDS} words; shorten it")
        if words.count(SLOT) > 1:
            raise ValueError(f"the phrase {template!r:.80} has two numbers; ask for one at a time")
        node = self.root
        for word in words:
            node = node.children.get(word) or node.children.setdefault(word, Node())
        if words:
            node.phrase = node.phrase or template
        self.takes_numbers |= SLOT in words
        seconds = WORD_S * (len(words) + 1) + Numbers.longest_s * (SLOT in words)
        self.longest_s = max(self.longest_s, seconds)

    def _reached(self, node: Node, words: Words, at: int = 0) -> Iterator[tuple[Node, slice]]:
        """Where the words from `at` on can lead, and which of them are the number on that way."""
        if at == len(words):
            yield node, slice(0, 0)
            return
        if child := node.children.get(words[at]):
            yield from self._reached(child, words, at + 1)
        if child := node.children.get(SLOT):
            for end in range(len(words), at, -1):
                if digits_of(words[at:end]):
                    yield from ((n, slice(at, end)) for n, _ in self._reached(child, words, end))

    def parse(self, words: Words) -> Meaning | None:
        for node, span in self._reached(self.root, words):
            if node.phrase:
                digits = digits_of(words[span])
                wording = words[: span.start] + words[span.stop :]
                flaw = self._flaw(digits) if digits else None
                # With no slot, a number may be written into the phrase.
                digits = digits or digits_of(words[number_span(words)]) or ""
                return Meaning(digits, node.phrase, wording, flaw)
        return None

    def is_complete(self, words: Words) -> bool:
        return not any(
            node.children
            or (span.stop == len(words) and not self._is_full(digits_of(words[span]) or ""))
            for node, span in self._reached(self.root, words)
        )


def _texts(template: str, most: int) -> list[str]:
    """Every wording, as text."""
    import hassil  # which takes a tenth of a second
    from hassil.parse_expression import ParseExpressionError
    from hassil.parser import ParseError

    def expand(part: object) -> list[str]:
        match part:
            case hassil.TextChunk():
                return [part.text]
            case hassil.ListReference(list_name="number"):
                return [f" {SLOT} "]
            case hassil.Alternative():
                return limited([text for item in part.items for text in expand(item)])
            case hassil.Sequence():
                texts = [""]
                for item in part.items:
                    texts = limited(map("".join, product(texts, expand(item))))
                return texts
        raise ParseError

    def limited(texts: Iterable[str]) -> list[str]:
        if len(kept := list(islice(texts, most + 1))) > most:
            raise ValueError(f"the phrases have over {MAX_WORDINGS} wordings; give fewer")
        return kept

    try:
        texts = expand(hassil.parse_sentence(template.lower().replace(";", " ")).expression)
    except ParseError, ParseExpressionError, AssertionError, RecursionError:
        raise ValueError(
            f"cannot read the phrase {template!r:.80}; "
            "use words, (either|or), [optional] and {number}, and close each bracket"
        ) from None
    if not any(_words(text, template) for text in texts):
        raise ValueError(f"the phrase {template!r:.80} has no word; give it one")
    return texts


def _words(text: str, template: str) -> Words:
    """As the second pass spells them."""
    text = unicodedata.normalize("NFKD", text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    text = "".join(c for c in text if not unicodedata.combining(c))
    if re.search(r"[^\W_a-z0-9]|\d[a-z]|\d\.\d", text):
        raise ValueError(f"cannot tell how to say {template!r:.80}; write it in English words")
    text = re.sub(r"\d+(,\d{3})*", lambda numeral: f" {_spelt(numeral[0])} ", text)
    return without_hesitations(re.findall(r"\{number\}|[a-z]+(?:'[a-z]+)*", text))


def _spelt(numeral: str) -> str:
    """Up to 99, and round hundreds and thousands, as a quantity; anything else digit by digit."""
    numeral = numeral.replace(",", "")
    if len(numeral) == 2 and numeral[0] != "0":
        tens, units = divmod(int(numeral), 10)
        return SMALL[10 + units] if tens == 1 else f"{TENS[tens - 2]} {SMALL[units] * bool(units)}"
    if round_number := re.fullmatch(r"([1-9])00(0?)", numeral):
        return f"{SMALL[int(round_number[1])]} {'thousand' if round_number[2] else 'hundred'}"
    return " ".join(SMALL[int(digit)] for digit in numeral)
