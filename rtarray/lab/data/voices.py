"""Synthetic speech, for the digits and contexts that real corpora lack.

Kokoro speaks in a blend of its voices, new for each utterance. espeak-ng supplies its phonemes.
"""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr
from huggingface_hub import hf_hub_download

from rtarray.acoustic.vocabulary import WORDS
from rtarray.errors import InputError
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.progress import track

MODEL = "onnx-community/Kokoro-82M-v1.0-ONNX"
MODEL_RATE_HZ = 24_000
OPENINGS = (
    "my code is", "the number is", "it's", "please call", "room", "floor", "i think it was",
    "extension", "take me to", "the pin is", "okay", "enter", "go to level", "try", "that's",
    "order number", "yes it is", "dial", "her apartment is", "the reading says", "no sorry",
)  # fmt: skip
CLOSINGS = ("", "", "", "please", "thanks", "i think", "thank you", "and that is all")
NEAR_MISSES = (
    "i have to go", "is this for me", "we ate late", "who won", "me too", "what for",
    "oh no", "oh i see", "to be fair", "for sure", "wait for it", "they won again", "it's fine",
    "are you free", "that is mine", "not tonight", "he feels sick", "good heavens", "a hero",
    "want to", "before long", "anyone there", "no one came", "hello", "go on", "so", "you too",
)  # fmt: skip


def _string(count: int, rng: np.random.Generator) -> str:
    """Digits in an order that nothing can be learnt from, grouped as people group them."""
    group = rng.choice([1, 2, 3, 4, 20], p=[0.1, 0.1, 0.25, 0.15, 0.4])
    words = rng.choice(WORDS, count)
    return ", ".join(" ".join(words[start : start + group]) for start in range(0, count, group))


def script(rng: np.random.Generator) -> str:
    """What one utterance says. Other words are included so that a voice gives nothing away."""
    draw = rng.random()
    if draw < 0.35:
        text = _string(1, rng)
    elif draw < 0.72:
        text = _string(int(rng.integers(3, 11)), rng)
    elif draw < 0.88:
        digits = _string(int(rng.integers(2, 7)), rng)
        text = f"{rng.choice(OPENINGS)} {digits} {rng.choice(CLOSINGS)}".strip()
    else:
        text = ", ".join(rng.choice(NEAR_MISSES, 2))
    return text + str(rng.choice([".", ".", ".", "?", ",", "!"]))


class Kokoro:
    """The speech model and its style vectors, (voices, phoneme count, 256)."""

    def __init__(self, styles: Path) -> None:
        files = sorted(styles.glob("*.bin"))
        if not files:
            raise InputError(f"no Kokoro voices (*.bin) in {styles}; see docs/training.md")
        self.styles = np.stack([np.fromfile(f, np.float32).reshape(-1, 256) for f in files])
        # File names start with the language: a for American, b for British.
        odds = np.array([{"a": 4.0, "b": 2.0}.get(f.name[0], 1.0) for f in files])
        self.odds = odds / odds.sum()
        self.is_male = np.array([f.name[1] == "m" for f in files])
        tokenizer = Path(hf_hub_download(MODEL, "tokenizer.json")).read_text(encoding="utf-8")
        self.tokens = json.loads(tokenizer)["model"]["vocab"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.model = onnxruntime.InferenceSession(
            hf_hub_download(MODEL, "onnx/model.onnx"), options
        )

    def say(self, text: str, rng: np.random.Generator) -> np.ndarray:
        accent = "en-us" if rng.random() < 0.88 else "en-gb"
        call = ["espeak-ng", "-q", "--ipa", "-v", accent, text]
        clauses = subprocess.run(call, capture_output=True, encoding="utf-8", check=True).stdout
        phonemes = ", ".join(clauses.strip().splitlines()) + text[-1]
        ids = [0, *(self.tokens[p] for p in phonemes if p in self.tokens), 0]
        odds = self.odds * (self.is_male == (rng.random() < 0.55))
        first, second = self.styles[rng.choice(len(odds), 2, p=odds / odds.sum()), len(ids)]
        style = first + np.float32(rng.uniform(-0.25, 0.5)) * (second - first)
        speed = np.array([rng.uniform(0.75, 1.25)], np.float32)
        inputs = {"input_ids": np.array([ids]), "style": style[None], "speed": speed}
        samples = soxr.resample(self.model.run(None, inputs)[0][0], MODEL_RATE_HZ, RATE_HZ)
        return np.asarray(0.9 * samples / np.abs(samples).max())


def synthesise(folder: Path, styles: Path, count: int, seed: int) -> Path:
    """Write `count` utterances and their manifest, whose path is returned."""
    voice = Kokoro(styles)
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "speech.tsv", "w", encoding="utf-8", buffering=1) as manifest:
        manifest.write("path\ttext\tspeaker\n")
        for index in track(range(count), "Synthesising"):
            rng = np.random.default_rng([seed, index])
            text, path = script(rng), folder / f"{index:05}.flac"
            soundfile.write(path, voice.say(text, rng), RATE_HZ)
            words = text[:-1].replace(",", "")
            manifest.write(f"{path.name}\t{words}\tkokoro/{seed}-{index}\n")
    return folder / "speech.tsv"
