"""The sub-band method's model: HMMs for each band from hmmlearn, then refined together.

Likelihood alone leaves each band's mixtures blind to what tells words from babble, so their
weighted sum is then trained on the same losses as the network, with a correction to the features.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from torch.nn import functional

from rtarray.acoustic import phones
from rtarray.acoustic.bands import LAYERS, SIDE, TAPS, contexts, weights_of, with_slopes
from rtarray.acoustic.model import Model
from rtarray.acoustic.network import STRIDE
from rtarray.acoustic.rules import Rules
from rtarray.acoustic.units import SILENCE, Graph, Unit
from rtarray.acoustic.vocabulary import WORDS
from rtarray.frontend.features.subband import BAND_OF, BANDS, CEPSTRUM_BANDS
from rtarray.lab.data.corpus import load_noise
from rtarray.lab.progress import track
from rtarray.lab.train.auto import FILLER_IN_TRAINING, digit_loop
from rtarray.lab.train.band_scenes import MostlyDigits, MostlyNested, OneBandDrowned
from rtarray.lab.train.batches import Shard, excerpts, is_digit
from rtarray.lab.train.digit_speech import digit_speech
from rtarray.lab.train.examples import read_examples, simulated_examples
from rtarray.lab.train.fitting import frame_loss
from rtarray.lab.train.hmms import Cut, Example, fit_hmms
from rtarray.lab.train.muon import Muon
from rtarray.lab.train.sequence_loss import sequence_loss

MIXES = 4
START_ROOMS = 12  # that hmmlearn sees
HIDDEN, DROPOUT = 256, 0.1
BATCH, FRAMES, DIGIT_SHARE = 48, 112, 0.6
RATES = (0.01, 0.005)  # for the mixtures, and for the layers
WEIGHT_DECAY = 0.2
JITTER = 0.1  # without it, features on their floor would have no variance
COLOUR = 0.5  # the spread of each cepstrum's offset, for other microphones and voices
RIPPLE = 0.3  # likewise, from frame to frame
FILLER_WEIGHTS = (-10.0, -2.0)
WORD_ENTRY = -7.0  # most excerpts in training hold a digit, and most of what is heard does not
RULES = Rules(calibration=(1.3, 2.0), least_agreement=0.1)
COLUMN_BANDS = np.tile(BAND_OF, 3)
_NAME_OF = [
    *(word for word in WORDS for _ in phones.CLASSES_OF[word]),
    SILENCE,
    *(phone for phone, _ in phones.OTHER_PARTS),
]


def _cuts(classes: np.ndarray) -> list[Cut]:
    names = np.where(classes < 0, "", np.take(_NAME_OF, classes.clip(0)))
    is_edge = (names[1:] != names[:-1]) | (np.diff(classes) < 0)
    edges = [0, *(np.flatnonzero(is_edge) + 1).tolist(), len(classes)]
    return [(str(names[a]), a, min(b, a + 40)) for a, b in pairwise(edges) if names[a]]


def _likeliest(shards: list[Shard]) -> list[list[np.ndarray]]:
    """For each band: weights, means and variances, with the states in the order of `targets`."""
    rng, whole, sets = np.random.default_rng(0), [], []
    for features, classes in shards:
        jittered = features + rng.normal(0, JITTER, features.shape)
        whole.append(Example(with_slopes(jittered), _cuts(classes[SIDE:-SIDE:STRIDE])))
    for band in range(BANDS):
        examples = [Example(e.features[:, band == COLUMN_BANDS], e.cuts) for e in whole]
        hmms = fit_hmms(examples, MIXES, 1, lambda name: len(phones.CLASSES_OF.get(name, [0])))
        order = [hmms[name] for name in dict.fromkeys(_NAME_OF) if name in hmms]
        keys = ("weights_", "means_", "covars_")
        sets.append([np.concatenate([getattr(hmm, key) for hmm in order]) for key in keys])
    return sets


class _Band(torch.nn.Module):
    """Its mixtures and layers, in units of each feature's spread so that one rate suits all."""

    def __init__(self, weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
        super().__init__()
        self.centre = torch.tensor(means.mean(axis=(0, 1))).float()
        self.spread = torch.tensor(variances.mean(axis=(0, 1)) ** 0.5).float()
        self.means = torch.nn.Parameter((torch.tensor(means).float() - self.centre) / self.spread)
        sharpness = (self.spread**2 / torch.tensor(variances).float()).clamp(max=20).log()
        self.log_precisions = torch.nn.Parameter(sharpness)
        self.peaks = torch.nn.Parameter(torch.tensor(weights).float().log() + sharpness.sum(2) / 2)
        width = len(self.centre) // 3
        sizes = TAPS * width, HIDDEN, HIDDEN, 3 * width
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*pair) for pair in pairwise(sizes))
        for parameter in self.layers[-1].parameters():
            parameter.data *= 0.1
        # What brings the layers' inputs to about zero mean and unit spread.
        self.offset = self.centre[:width].repeat_interleave(TAPS)
        self.gain = 0.7 / self.spread[:width].repeat_interleave(TAPS)

    def forward(self, vectors: torch.Tensor, around: torch.Tensor) -> torch.Tensor:
        first, second, last = self.layers
        with torch.autocast("cpu", enabled=torch.ops.mkldnn._is_mkldnn_bf16_supported()):
            hidden = second(first((around.flatten(-2) - self.offset) * self.gain).relu()).relu()
            correction = last(hidden * functional.dropout(torch.ones_like(hidden[:, :1]), DROPOUT))
        x = (vectors - self.centre) / self.spread + correction
        precisions = self.log_precisions.exp()
        matrix = torch.cat([-precisions / 2, precisions * self.means], dim=2)
        bias = self.peaks - (precisions * self.means**2).sum(dim=2) / 2
        logs = functional.linear(
            torch.cat([x * x, x], dim=-1), matrix.transpose(0, 1).flatten(0, 1), bias.T.flatten()
        ).reshape(*x.shape[:-1], MIXES, -1)
        best = logs.detach().amax(dim=-2, keepdim=True)
        # Clamped, since subnormal numbers are very slow.
        return (logs - best).clamp(min=-30).exp().sum(dim=-2).log() + best[..., 0, :]

    @torch.no_grad()
    def export(self) -> dict[str, torch.Tensor]:
        """The weights need not sum to one, and are right but for one factor."""
        log_weights = self.peaks - self.log_precisions.sum(dim=2) / 2
        first, second, last = (
            torch.vstack([layer.get_parameter("weight").T, layer.get_parameter("bias")])
            for layer in self.layers
        )
        first[:-1] *= self.gain[:, None]
        first[-1] -= self.offset @ first[:-1]
        return {
            "weights": (log_weights - log_weights.max()).exp(),
            "means": self.means * self.spread + self.centre,
            "variances": self.spread**2 / self.log_precisions.exp(),
            **dict(
                zip(LAYERS, (first.half(), second.half(), (last * self.spread).half()), strict=True)
            ),
        }


def _batch(shards: list[Shard], rng: np.random.Generator) -> tuple[np.ndarray, torch.Tensor]:
    """Features (frames, excerpts, width), and the classes but for SIDE frames at either end. The
    excerpts are short, and most hold a digit, as silence is soon learnt.
    """
    centres = []
    for shard in (shards[index] for index in rng.integers(len(shards), size=BATCH)):
        tried = rng.integers(len(shard[1]), size=50 if rng.random() < DIGIT_SHARE else 1)
        centres.append((shard, tried[np.argmax(is_digit(shard[1][tried]))]))
    values, classes = excerpts(centres, FRAMES, rng)
    features = values.numpy().swapaxes(0, 1)
    cepstra = features[..., : len(CEPSTRUM_BANDS)]
    cepstra += rng.normal(0, COLOUR, cepstra[0].shape) + rng.normal(0, RIPPLE, cepstra.shape)
    return features, classes[:, SIDE:-SIDE]


def refined(shards: list[Shard], steps: int) -> dict[str, np.ndarray]:
    torch.manual_seed(0)
    sets = [_Band(*mixtures) for mixtures in _likeliest(shards[:START_ROOMS])]
    log_scale, rng = torch.nn.Parameter(torch.tensor(-0.5)), np.random.default_rng(0)
    matrices = [layer.get_parameter("weight") for band in sets for layer in band.layers]
    biases = [layer.get_parameter("bias") for band in sets for layer in band.layers]
    mixtures = [parameter for band in sets for parameter in band.parameters(recurse=False)]
    optimisers = torch.optim.Adam([*mixtures, *biases, log_scale]), Muon(matrices, 0, WEIGHT_DECAY)
    graph, other = Graph(digit_loop(FILLER_IN_TRAINING)), phones.SILENCE_CLASS + 1
    for step in track(range(steps), "Refining"):
        features, classes = _batch(shards, rng)
        vectors = torch.from_numpy(with_slopes(features).swapaxes(0, 1))
        weights = torch.from_numpy(
            weights_of(features[SIDE:-SIDE:STRIDE, :, -BANDS:]).swapaxes(0, 1)
        )
        around = contexts(features).swapaxes(0, 1)
        weighted = [
            weights[..., b, None]
            * band(
                vectors[..., np.flatnonzero(b == COLUMN_BANDS)],
                torch.from_numpy(around[:, :, b == BAND_OF]),
            )
            for b, band in enumerate(sets)
        ]
        logits = log_scale.exp() * torch.stack(weighted).sum(dim=0)
        logits = torch.cat([logits[..., :other], logits[..., other:].logsumexp(2, keepdim=True)], 2)
        loss = frame_loss(logits, classes.clamp(max=other)) + 2 * sequence_loss(
            logits, classes, graph
        )
        loss.backward()  # type: ignore[no-untyped-call]
        share = min(1, (step + 1) / 30, 1.5 * (1 - step / steps))
        for optimiser, rate in zip(optimisers, RATES, strict=True):
            optimiser.param_groups[0]["lr"] = share * rate
            optimiser.step()
            optimiser.zero_grad()
    arrays = {f"{k}{b}": t.numpy() for b, band in enumerate(sets) for k, t in band.export().items()}
    return arrays | {"bands": BAND_OF, "scale": log_scale.detach().exp().numpy()}


def units() -> tuple[Unit, ...]:
    loop = digit_loop(FILLER_WEIGHTS)
    return tuple(replace(unit, entry=WORD_ENTRY) if unit.name in WORDS else unit for unit in loop)


def train(
    work: Path, speech: list[Path], noise: Sequence[Path] = (), rooms: int = 120, steps: int = 2800
) -> Model:
    @cache
    def sampler() -> MostlyDigits:
        return MostlyDigits(digit_speech(speech, work))

    (drowned := work / "drowned").mkdir(exist_ok=True)
    noises, third = load_noise(noise, "train"), rooms // 3
    paths = [
        *simulated_examples(
            lambda: MostlyNested(sampler(), noises), "subband", work, rooms - third
        ),
        *simulated_examples(lambda: OneBandDrowned(sampler()), "subband", drowned, third),
    ]
    arrays = refined(list(map(read_examples, paths)), steps)
    return Model("subband", units(), RULES, arrays)
