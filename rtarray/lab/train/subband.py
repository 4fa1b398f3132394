"""The sub-band method's model: HMMs for each band from hmmlearn, then refined together.

Likelihood alone leaves each band's mixtures blind to what tells words from babble, so their
weighted sum is then trained on the same losses as the network, with a correction to the features.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from rtarray.acoustic import phones
from rtarray.acoustic.bands import LAYERS, SIDE, TAPS, contexts, weights_of, with_slopes
from rtarray.acoustic.model import Model
from rtarray.acoustic.network import STRIDE
from rtarray.acoustic.rules import Rules
from rtarray.acoustic.units import SILENCE, Graph
from rtarray.acoustic.vocabulary import WORDS
from rtarray.frontend.features.subband import BAND_OF, BANDS
from rtarray.frontend.microphones import geometry_of
from rtarray.lab.data.corpus import load_noise, load_speech
from rtarray.lab.progress import track
from rtarray.lab.simulate.scenes import SceneGenerator
from rtarray.lab.simulate.utterances import UtteranceSampler
from rtarray.lab.train.auto import FILLER_IN_TRAINING, digit_loop
from rtarray.lab.train.batches import batch
from rtarray.lab.train.examples import read_examples, simulated_examples
from rtarray.lab.train.fitting import frame_loss
from rtarray.lab.train.hmms import Cut, Example, fit_hmms
from rtarray.lab.train.sequence_loss import sequence_loss
from rtarray.profile import load_profile

MIXES = 12
START_ROOMS = 25  # that hmmlearn sees
HIDDEN, DROPOUT = 192, 0.1
RATES = (0.01, 0.002)  # for the mixtures, and for the layers
JITTER = 0.1  # without it, features on their floor would have no variance
COLOUR = 0.5  # the spread of each cepstrum's offset, for other microphones and voices
FILLER_WEIGHTS = (-10.0, -2.0)
RULES = Rules(
    alone=(0.3, 0.33),
    in_sentence=(0.55, 0.4),
    dominance_weight=0.25,
    calibration=(1.3, 2.0),
)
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


def _likeliest(shards: list[tuple[np.ndarray, np.ndarray]]) -> list[list[np.ndarray]]:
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
        hidden = second(first((around.flatten(-2) - self.offset) * self.gain).relu()).relu()
        hidden = hidden * functional.dropout(torch.ones_like(hidden[:, :1]), DROPOUT)
        x = (vectors - self.centre) / self.spread + last(hidden)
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


def refined(shards: list[tuple[np.ndarray, np.ndarray]], steps: int) -> dict[str, np.ndarray]:
    sets = [_Band(*mixtures) for mixtures in _likeliest(shards[:START_ROOMS])]
    log_scale, rng = torch.nn.Parameter(torch.tensor(-0.5)), np.random.default_rng(0)
    layers = [parameter for band in sets for parameter in band.layers.parameters()]
    mixtures = [parameter for band in sets for parameter in band.parameters(recurse=False)]
    optimiser = torch.optim.Adam([{"params": [*mixtures, log_scale]}, {"params": layers}])
    graph, other = Graph(digit_loop(FILLER_IN_TRAINING)), phones.SILENCE_CLASS + 1
    for step in track(range(steps), "Refining"):
        excerpts, classes = batch(shards, rng)
        features, classes = excerpts.numpy().swapaxes(0, 1), classes[:, SIDE:-SIDE]
        features[..., :-BANDS] += rng.normal(0, COLOUR, features[0, :, :-BANDS].shape)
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
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        for group, rate in zip(optimiser.param_groups, RATES, strict=True):
            group["lr"] = rate * min(1, (step + 1) / 30, 1.5 * (1 - step / steps))
        optimiser.step()
    arrays = {f"{k}{b}": t.numpy() for b, band in enumerate(sets) for k, t in band.export().items()}
    return arrays | {"bands": BAND_OF, "scale": log_scale.detach().exp().numpy()}


def train(
    work: Path, speech: list[Path], noise: Sequence[Path] = (), rooms: int = 110, steps: int = 1700
) -> Model:
    noises, said = load_noise(noise, "train"), load_speech(speech, "train", work)
    generator = SceneGenerator(
        UtteranceSampler(said), noises, geometry_of(load_profile("nested11"))
    )
    shards = list(map(read_examples, simulated_examples(lambda: generator, "subband", work, rooms)))
    return Model("subband", digit_loop(FILLER_WEIGHTS), RULES, refined(shards, steps))
