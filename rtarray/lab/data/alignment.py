"""Word and phone times for transcribed speech, with PocketSphinx's English model as teacher."""

import re

import msgspec
import numpy as np
from pocketsphinx import Decoder

STEP_S = 0.01


class Phone(msgspec.Struct, array_like=True):
    name: str
    edges_s: list[float]  # where each of its three states starts, and where the last ends


class AlignedWord(msgspec.Struct, array_like=True):
    text: str
    phones: list[Phone]

    @property
    def start_s(self) -> float:
        return self.phones[0].edges_s[0]

    @property
    def end_s(self) -> float:
        return self.phones[-1].edges_s[-1]


class Aligner:
    def __init__(self) -> None:
        self._decoder = Decoder(lm=None, loglevel="FATAL", bestpath=False)

    def align(self, samples: np.ndarray, text: str) -> list[AlignedWord]:
        """The words of `text` in 16 kHz audio: none if one is unknown or they do not fit."""
        # Its model needs a little background before and after a tightly cut word.
        margin = 3200
        padded = np.pad(samples / max(np.abs(samples).max(), 1e-9), margin) * 30_000
        padded += np.random.default_rng(0).normal(0, 15, len(padded))
        pcm = padded.astype(np.int16).tobytes()
        try:
            self._decoder.set_align_text(text)
            self._listen(pcm)
            self._decoder.set_alignment()
            self._listen(pcm)
        except RuntimeError:
            return []
        # A frame's time is its centre, about one step after its start.
        offset_s = STEP_S - margin / 16_000
        words = []
        for word in self._decoder.get_alignment():
            if word.name[0] not in "<[":
                name, phones = re.sub(r"\(\d+\)", "", word.name), []
                for phone in word:
                    edges = np.cumsum([phone.start, *(state.duration for state in phone)])
                    phones.append(Phone(phone.name, (edges * STEP_S + offset_s).round(3).tolist()))
                words.append(AlignedWord(name, phones))
        return words if [word.text for word in words] == text.split() else []

    def _listen(self, pcm: bytes) -> None:
        self._decoder.start_utt()
        self._decoder.process_raw(pcm, full_utt=True)
        self._decoder.end_utt()
