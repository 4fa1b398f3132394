"""What the first pass is taught to say of each frame."""

import numpy as np

from rtarray.acoustic.phones import CLASSES_OF, OTHER_CLASS, SILENCE_CLASS, parts_of
from rtarray.frontend.stft import HOP, HOP_S, RATE_HZ, WINDOW
from rtarray.lab.data.alignment import AlignedWord

IGNORED = -100


def frame_at(time_s: float) -> int:
    """The first frame whose centre is later, allowing 7 ms for sound to cross a room."""
    return max(0, int((time_s + 0.007 + (WINDOW / 2 - HOP) / RATE_HZ) / HOP_S) + 1)


def frame_classes(words: list[AlignedWord], frames: int) -> np.ndarray:
    classes = np.full(frames, SILENCE_CLASS, np.int8)
    for word in words:
        names = [phone.name for phone in word.phones]
        own = CLASSES_OF.get(word.text, ())
        parts = parts_of(names)
        labels = list(own) if len(own) == len(parts) else [OTHER_CLASS[part] for part in parts]
        if word.text == "o":  # the letter, which nobody can tell from the digit
            labels = [IGNORED] * len(parts)
        starts_s = [
            phone.edges_s[0] + half * (phone.edges_s[-1] - phone.edges_s[0]) / 2
            for phone in word.phones
            for _, half in parts_of([phone.name])
        ]
        for label, start_s in zip(labels, starts_s, strict=True):
            classes[frame_at(start_s) : frame_at(word.end_s)] = label
    return classes
