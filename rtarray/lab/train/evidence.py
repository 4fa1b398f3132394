"""The evidence method's model: GMM-HMMs of log-mel spectra and their deltas."""

from pathlib import Path

import numpy as np
import scipy.signal

from rtarray.acoustic.gaussians import DELTA, slopes
from rtarray.acoustic.model import Model
from rtarray.acoustic.rules import Rules
from rtarray.frontend.features.evidence import MEL, log_mel, loudest_power
from rtarray.frontend.stft import BLOCK, RATE_HZ, Stft
from rtarray.lab.data.corpus import Utterance, active_level, load_speech
from rtarray.lab.simulate.utterances import UtteranceSampler, joined, varied
from rtarray.lab.train.hmms import Example, Recipe, first_cuts, train_hmms

RECIPE = Recipe(
    mixes=16, iterations=1, word_entry=-2.0, filler_entry=-3.2, move_scale=0.6, silence_bonus=0.3
)
EMISSION_SCALE = 0.15
RULES = Rules(
    alone=(0.1, 0.05),
    in_sentence=(2.0, 0.2, 0.1, 0.05),
    dominance_weight=0.0,
    calibration=(1.5, 4.0),
)
JITTER = 0.15  # added to log-mel values; without it, those on the floor would have no variance
ECHO_SHARE = 0.5


def spectra_of(samples: np.ndarray) -> np.ndarray:
    """(samples, mics) to (frames, mics, bins)."""
    stft, starts = Stft(samples.shape[1]), range(0, len(samples) - BLOCK + 1, BLOCK)
    return np.concatenate([stft.push(samples[start : start + BLOCK]) for start in starts])


def practice_turn(sampler: UtteranceSampler, rng: np.random.Generator) -> Utterance:
    """Something said near a microphone that hisses, at times with the echo that a beam leaves."""
    turn = varied(sampler.prose(rng) if rng.random() < 0.08 else sampler.keying(rng), rng)
    turn = joined([turn], np.array([0.1]))
    samples = np.pad(turn.samples, (0, RATE_HZ // 4))
    if rng.random() < ECHO_SHARE:
        decay = 1000 ** -(np.arange(RATE_HZ // 2) / RATE_HZ / rng.uniform(0.2, 0.55))
        response = rng.normal(size=len(decay)) * decay
        response *= 10 ** (rng.uniform(-8, 2) / 20) / np.linalg.norm(response)
        response[0] = 1
        samples = scipy.signal.oaconvolve(samples, response)[: len(samples)]
    hiss = rng.normal(0, 10 ** (rng.uniform(-55, -30) / 20), len(samples))
    return Utterance(
        (0.01 * (samples / active_level(samples) + hiss)).astype(np.float32), turn.words, ""
    )


def with_deltas(features: np.ndarray) -> np.ndarray:
    padded = np.pad(features, ((len(DELTA) // 2,) * 2, (0, 0)), "edge")
    return np.hstack([features, slopes(padded)]).astype(np.float32)


def train(work: Path, speech: list[Path], utterances: int = 6000) -> Model:
    said = load_speech(speech, "train", work)
    sampler, rng, examples = (
        UtteranceSampler(said, joins_diphones=False),
        np.random.default_rng(0),
        [],
    )
    for _ in range(utterances):
        turn = practice_turn(sampler, rng)
        mel = MEL(np.abs(spectra_of(turn.samples[:, None])[:, 0]))
        statics = log_mel(mel, loudest_power(mel) * 10 ** (rng.normal(0, 1.5) / 10))
        features = with_deltas(statics + rng.normal(0, JITTER, statics.shape))
        examples.append(Example(features, first_cuts(turn.words, len(features))))
    units, arrays = train_hmms(examples, RECIPE)
    return Model("evidence", units, RULES, arrays | {"scale": np.array(EMISSION_SCALE)})
