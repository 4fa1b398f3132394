"""The evidence method's model: GMM-HMMs of log-mel spectra and their deltas."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import scipy.signal

from rtarray.acoustic.gaussians import DELTA, slopes
from rtarray.acoustic.model import Model
from rtarray.acoustic.rules import Rules
from rtarray.frontend.features.evidence import MEL, log_mel, loudest_power
from rtarray.frontend.stft import BLOCK, RATE_HZ, Stft
from rtarray.lab.data.corpus import Utterance, active_level
from rtarray.lab.simulate.utterances import UtteranceSampler, joined, varied
from rtarray.lab.train.digit_speech import digit_speech
from rtarray.lab.train.hmms import Example, Recipe, assembled, first_cuts, train_hmms

RECIPE = Recipe(
    mixes=16, iterations=1, word_entry=-2.0, filler_entry=-3.2, move_scale=0.6, silence_bonus=0.3
)
EMISSION_SCALE = 0.15
RULES = Rules(calibration=(1.5, 4.0))
JITTER = 0.15  # added to log-mel values; without it, those on the floor would have no variance
ECHO_SHARE = 0.5


def spectra_of(samples: np.ndarray) -> np.ndarray:
    """(samples, mics) to (frames, mics, bins)."""
    stft, starts = Stft(samples.shape[1]), range(0, len(samples) - BLOCK + 1, BLOCK)
    return np.concatenate([stft.push(samples[start : start + BLOCK]) for start in starts])


def practice_turn(
    sampler: UtteranceSampler, rng: np.random.Generator, echo_share: float
) -> Utterance:
    """Something said near a microphone that hisses, at times with the echo that a beam leaves."""
    turn = varied(sampler.prose(rng) if rng.random() < 0.08 else sampler.keying(rng), rng)
    turn = joined([turn], np.array([0.1]))
    samples = np.pad(turn.samples, (0, RATE_HZ // 4))
    if rng.random() < echo_share:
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


def log_spectra(spectrum: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What the model learns of one turn, at a level that is a little off, as a talker's is."""
    mel = MEL(np.abs(spectrum))
    statics = log_mel(mel, loudest_power(mel) * 10 ** (rng.normal(0, 1.5) / 10))
    return with_deltas(statics + rng.normal(0, JITTER, statics.shape))


def practice(
    sampler: UtteranceSampler,
    utterances: int,
    describe: Callable[[np.ndarray], np.ndarray],
    echo_share: float = ECHO_SHARE,
) -> list[Example]:
    """`describe` takes a turn's spectrum to its features."""
    rng, examples = np.random.default_rng(0), []
    for turn in (practice_turn(sampler, rng, echo_share) for _ in range(utterances)):
        features = describe(spectra_of(turn.samples[:, None])[:, 0])
        examples.append(Example(features, first_cuts(turn.words, len(features))))
    return examples


def train(work: Path, speech: list[Path], utterances: int = 6000) -> Model:
    sampler = UtteranceSampler(digit_speech(speech, work), joins_diphones=False)
    examples = practice(sampler, utterances, partial(log_spectra, rng=np.random.default_rng(1)))
    units, arrays = assembled(train_hmms(examples, RECIPE), RECIPE)
    return Model("evidence", units, RULES, arrays | {"scale": np.array(EMISSION_SCALE)})
