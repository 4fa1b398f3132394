"""The speech that the papers' models learn from. They know only digits, so they need few sentences,
and aligning them all would take longer than training does.
"""

import zlib
from pathlib import Path

from rtarray.acoustic.vocabulary import WORDS
from rtarray.lab.data.corpus import Utterance, load_speech

ONE_SENTENCE_IN = 16


def _is_wanted(text: str) -> bool:
    words = text.split()
    is_rich = 4 * sum(word in WORDS for word in words) >= len(words)
    return is_rich or len(words) == 1 or zlib.crc32(text.encode()) % ONE_SENTENCE_IN == 0


def digit_speech(manifests: list[Path], work: Path) -> list[Utterance]:
    """Of the `train` split: lone words, what is rich in digits, and a sample of the rest."""
    return load_speech(manifests, "train", work, _is_wanted)
