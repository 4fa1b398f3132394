"""Synthetic speech, for the digits and contexts that real corpora lack.

Kokoro speaks in a blend of its voices, new for each utterance. espeak-ng supplies its phonemes.
Flite's and espeak-ng's own voices are less natural but far quicker, so they add many more wordings.
"""

import io
import json
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr
from huggingface_hub import hf_hub_download

from rtarray.errors import InputError
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.data.corpus import QUICK_CORPUS
from rtarray.lab.data.scripts import script
from rtarray.lab.progress import track

MODEL = "onnx-community/Kokoro-82M-v1.0-ONNX"
MODEL_RATE_HZ = 24_000
FLITE_VOICES = ("awb", "rms", "slt", "kal16")
ESPEAK_VARIANTS = ("m1", "m2", "m3", "m7", "f1", "f2", "f3", "f4", "klatt", "klatt2")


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

    def say(self, text: str, language: str, rng: np.random.Generator) -> np.ndarray:
        call = ["espeak-ng", "-q", "--ipa", "-v", language, text]
        clauses = subprocess.run(call, capture_output=True, encoding="utf-8", check=True).stdout
        phonemes = ", ".join(clauses.strip().splitlines()) + text[-1]
        ids = [0, *(self.tokens[p] for p in phonemes if p in self.tokens), 0]
        odds = self.odds * (self.is_male == (rng.random() < 0.55))
        first, second = self.styles[rng.choice(len(odds), 2, p=odds / odds.sum()), len(ids)]
        style = first + np.float32(rng.uniform(-0.25, 0.5)) * (second - first)
        speed = np.array([rng.uniform(0.75, 1.25)], np.float32)
        inputs = {"input_ids": np.array([ids]), "style": style[None], "speed": speed}
        return _finished(self.model.run(None, inputs)[0][0], MODEL_RATE_HZ)


def say_quickly(text: str, language: str, rng: np.random.Generator) -> np.ndarray:
    stretch = rng.uniform(0.8, 1.3)
    if language.startswith("en") and rng.random() < 0.8:
        call = ["flite", "-voice", str(rng.choice(FLITE_VOICES)), "-t", text, "-o", "/dev/stdout"]
        call += ["--setf", f"duration_stretch={stretch}"]
        call += ["--setf", f"f0_shift={rng.uniform(0.8, 1.4)}"]
    else:
        call = ["espeak-ng", "--stdout", "-v", f"{language}+{rng.choice(ESPEAK_VARIANTS)}"]
        call += ["-s", str(int(160 / stretch)), "-p", str(rng.integers(25, 75)), text]
    wav = subprocess.run(call, capture_output=True, check=True).stdout
    return _finished(*soundfile.read(io.BytesIO(wav), dtype="float32"))


def _finished(samples: np.ndarray, rate_hz: int) -> np.ndarray:
    samples = soxr.resample(samples, rate_hz, RATE_HZ)
    return np.asarray(0.9 * samples / np.abs(samples).max())


def synthesise(folder: Path, styles: Path | None, count: int, seed: int) -> Path:
    """Write `count` utterances and their manifest, whose path is returned. Without Kokoro's
    `styles`, the quick voices speak.
    """
    corpus, say = ("kokoro", Kokoro(styles).say) if styles else (QUICK_CORPUS, say_quickly)
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "speech.tsv", "w", encoding="utf-8", buffering=1) as manifest:
        manifest.write("path\ttext\tspeaker\n")
        for index in track(range(count), "Synthesising"):
            rng = np.random.default_rng([seed, index])
            (text, language), path = script(rng), folder / f"{index:05}.flac"
            soundfile.write(path, say(text, language, rng), RATE_HZ)
            words = text[:-1].replace(",", "")
            manifest.write(f"{path.name}\t{words}\t{corpus}/{seed}-{index}\n")
    return folder / "speech.tsv"
