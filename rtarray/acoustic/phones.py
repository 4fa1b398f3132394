"""The first pass's classes: the parts of the digit words, silence, then the parts of all other
words. A part is a consonant or half a vowel.
"""

from bisect import bisect_left
from functools import lru_cache

from rtarray.acoustic.vocabulary import WORDS

VOWELS = "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW".split()
CONSONANTS = "B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH".split()
SPELLINGS = "Z IY R OW,W AH N,T UW,TH R IY,F AO R,F AY V,S IH K S,S EH V AH N,EY T,N AY N,OW"
PHONES_OF = {word: s.split() for word, s in zip(WORDS, SPELLINGS.split(","), strict=True)}


def parts_of(phones: list[str]) -> list[tuple[str, int]]:
    return [(phone, half) for phone in phones for half in range(1 + (phone in VOWELS))]


OTHER_PARTS = parts_of(VOWELS + CONSONANTS)
_sizes = [len(parts_of(PHONES_OF[word])) for word in WORDS]
CLASSES_OF = {word: range(sum(_sizes[:i]), sum(_sizes[: i + 1])) for i, word in enumerate(WORDS)}
SILENCE_CLASS = sum(_sizes)
CLASSES = SILENCE_CLASS + 1 + len(OTHER_PARTS)
OTHER_CLASS = {part: SILENCE_CLASS + 1 + index for index, part in enumerate(OTHER_PARTS)}
# For each part of a digit, the class of the same sound in other words.
SAME_SOUND = [OTHER_CLASS[part] for word in WORDS for part in parts_of(PHONES_OF[word])]


class Lexicon:
    """From sorted lines of a word and its phones. Bisecting the text needs no index."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self.classes = lru_cache(4096)(self._classes)

    def _classes(self, word: str) -> list[int]:
        """Of a word's parts, as for one that is no digit. Empty if it is not known."""
        key = f"{word} ".encode()
        line = self._line(bisect_left(range(len(self._text)), key, key=self._line))
        phones = line.decode().split()[1:] if line.startswith(key) else []
        return [OTHER_CLASS[part] for part in parts_of(phones)]

    def _line(self, at: int) -> bytes:
        return self._text[self._text.rfind(b"\n", 0, at) + 1 : self._text.find(b"\n", at)]
