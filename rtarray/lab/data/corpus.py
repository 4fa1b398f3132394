"""Transcribed speech and noise, in memory at 16 kHz, with word times."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import soxr

from rtarray.acoustic.vocabulary import WORDS
from rtarray.audio.files import open_audio
from rtarray.errors import InputError
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.data.alignment import AlignedWord, Aligner
from rtarray.lab.data.manifest import read_manifest
from rtarray.lab.parallel import in_parallel

QUICK_CORPUS = "quick"  # a few synthetic voices, which should not outweigh real ones


@dataclass
class Utterance:
    samples: np.ndarray  # at unit active level
    words: list[AlignedWord]
    speaker: str  # "corpus/person" groups speakers by corpus

    @property
    def corpus(self) -> str:
        return self.speaker.rpartition("/")[0]

    @property
    def digits(self) -> int:
        return sum(word.text in WORDS for word in self.words)


def _active_frames(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices and powers of the 20 ms frames within 25 dB of the loudest."""
    power = (np.pad(samples, (0, -len(samples) % 320)).reshape(-1, 320) ** 2).mean(axis=1)
    active = np.flatnonzero(power >= power.max() / 300)
    return active, power[active]


def active_level(samples: np.ndarray) -> float:
    return float(np.sqrt(_active_frames(samples)[1].mean())) + 1e-12


def spoken_span(samples: np.ndarray) -> tuple[float, float]:
    active = _active_frames(samples)[0]
    return 0.02 * int(active[0]), 0.02 * int(active[-1] + 1)


def read_clip(path: str) -> np.ndarray:
    """A file's first channel at 16 kHz and unit active level."""
    with open_audio(Path(path)) as file:
        samples, rate_hz = file.read(dtype="float32", always_2d=True)[:, 0], file.samplerate
    if not len(samples):
        raise InputError(f"{path} holds no audio; remove it from the manifest")
    samples = soxr.resample(samples - samples.mean(), rate_hz, RATE_HZ)
    return np.asarray(samples / active_level(samples))


def spelt_out(text: str) -> str:
    """Lower-case words. Numerals are read digit by digit, with 0 as zero."""
    return " ".join(
        WORDS[int(w)] if w.isdigit() else w
        for w in re.findall(r"[a-z']+|[0-9]", text.lower().replace("\u2019", "'"))
    )


def load_speech(
    manifests: Iterable[Path], split: str, work: Path | None, wants: Callable[[str], bool] = bool
) -> list[Utterance]:
    """The utterances that can be aligned. Their alignments are kept in `work` for next time."""
    rows = [row for path in manifests for row in read_manifest(path, ("path", "text"), split)]
    rows = [row for row in rows if wants(spelt_out(row["text"]))]
    cache = work / "alignments.jsonl" if work else None
    decoder = msgspec.json.Decoder(tuple[str, str, list[AlignedWord]])
    # What follows the last line end was left by an interrupted run.
    lines = cache.read_bytes().split(b"\n")[:-1] if cache and cache.exists() else []
    known = {(path, text): words for path, text, words in map(decoder.decode, lines)}
    aligner, utterances = Aligner(), []
    keys = [(row["path"], spelt_out(row["text"])) for row in rows]

    def read(key: tuple[str, str]) -> tuple[np.ndarray, list[AlignedWord]]:
        samples = read_clip(key[0])
        return samples, known[key] if key in known else aligner.align(samples, key[1])

    try:
        clips = in_parallel(read, keys, "Reading and aligning speech")
        for row, key, (samples, words) in zip(rows, keys, clips, strict=True):
            if key not in known:
                lines.append(msgspec.json.encode([*key, words]))
            if words:
                utterances.append(Utterance(samples, words, row.get("speaker", "")))
    finally:
        if cache:
            cache.write_bytes(b"".join(line + b"\n" for line in lines))
    return utterances


def split_speakers(utterances: list[Utterance]) -> tuple[list[Utterance], list[Utterance]]:
    """What the networks learn from, and every tenth speaker of each corpus, who is held out to
    show how far they can be trusted.
    """
    ranks = defaultdict[str, dict[str, int]](dict)
    learnt, held_out = list[Utterance](), list[Utterance]()
    for utterance in utterances:
        known = ranks[utterance.corpus]
        rank = known.setdefault(utterance.speaker, len(known))
        (held_out if rank % 10 == 9 else learnt).append(utterance)
    return learnt, held_out


def load_noise(manifests: Iterable[Path], split: str) -> list[np.ndarray]:
    return [read_clip(row["path"]) for m in manifests for row in read_manifest(m, ("path",), split)]
