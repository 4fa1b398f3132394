"""What the network is taught to say of each frame.

The classes are the parts of the digit words, then silence, then the parts of all other words. A
part is a consonant or half a vowel.
"""

import numpy as np

from rtarray.acoustic.vocabulary import WORDS
from rtarray.frontend.stft import HOP, HOP_S, RATE_HZ, WINDOW
from rtarray.lab.data.alignment import AlignedWord

VOWELS = "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW".split()
CONSONANTS = "B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH".split()
SPELLINGS = "Z IY R OW,W AH N,T UW,TH R IY,F AO R,F AY V,S IH K S,S EH V AH N,EY T,N AY N,OW"
PHONES_OF = {word: s.split() for word, s in zip(WORDS, SPELLINGS.split(","), strict=True)}
IGNORED = -100


def _parts(phones: list[str]) -> list[tuple[str, int]]:
    return [(phone, half) for phone in phones for half in range(1 + (phone in VOWELS))]


OTHER_PARTS = _parts(VOWELS + CONSONANTS)
_sizes = [len(_parts(PHONES_OF[word])) for word in WORDS]
CLASSES_OF = {word: range(sum(_sizes[:i]), sum(_sizes[: i + 1])) for i, word in enumerate(WORDS)}
SILENCE_CLASS = sum(_sizes)
CLASSES = SILENCE_CLASS + 1 + len(OTHER_PARTS)
_OTHER = {part: SILENCE_CLASS + 1 + index for index, part in enumerate(OTHER_PARTS)}
# For each part of a digit, the class of the same sound in other words.
SAME_SOUND = [_OTHER[part] for word in WORDS for part in _parts(PHONES_OF[word])]


def frame_at(time_s: float) -> int:
    """The first frame whose centre is later, allowing 7 ms for sound to cross a room."""
    return max(0, int((time_s + 0.007 + (WINDOW / 2 - HOP) / RATE_HZ) / HOP_S) + 1)


def frame_classes(words: list[AlignedWord], frames: int) -> np.ndarray:
    classes = np.full(frames, SILENCE_CLASS, np.int8)
    for word in words:
        names = [phone.name for phone in word.phones]
        own = CLASSES_OF.get(word.text, ())
        parts = _parts(names)
        labels = list(own) if len(own) == len(parts) else [_OTHER[part] for part in parts]
        if word.text == "o":  # the letter, which nobody can tell from the digit
            labels = [IGNORED] * len(parts)
        starts_s = [
            phone.edges_s[0] + half * (phone.edges_s[-1] - phone.edges_s[0]) / 2
            for phone in word.phones
            for _, half in _parts([phone.name])
        ]
        for label, start_s in zip(labels, starts_s, strict=True):
            classes[frame_at(start_s) : frame_at(word.end_s)] = label
    return classes
