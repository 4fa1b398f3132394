"""Batches for descent: excerpts of the examples, augment so that no voice is learnt by heart."""

import numpy as np
import torch
from torch.nn import functional

from rtarray.acoustic.phones import SILENCE_CLASS
from rtarray.frontend.features.enhanced import BANDS, FLOOR, PAIRS

BATCH, FRAMES = 24, 320
DIGIT_SHARE = 0.4  # of the excerpts, which are made to hold a digit

Shard = tuple[np.ndarray, np.ndarray]  # features (frames, width), and the class of each frame
Batch = tuple[torch.Tensor, torch.Tensor]  # likewise, for each excerpt


def is_digit(classes: np.ndarray) -> np.ndarray:
    return (classes >= 0) & (classes < SILENCE_CLASS)


def excerpts(centres: list[tuple[Shard, int]], frames: int, rng: np.random.Generator) -> Batch:
    """Around each frame of those shards, at a wavering tempo."""
    features, classes, knots = [], [], np.linspace(0, frames, frames // 8)
    for (values, labels), centre in centres:
        tempo = np.exp(rng.uniform(-0.25, 0.25)) if rng.random() < 0.7 else 1
        wobble = np.interp(np.arange(frames), knots, rng.normal(0, 0.2, len(knots)))
        offsets = np.cumsum(tempo * np.exp(wobble))
        chosen = (centre + (offsets - offsets[frames // 2]).astype(int)) % len(labels)
        features.append(values[chosen])
        classes.append(labels[chosen])
    return torch.from_numpy(np.stack(features)).float(), torch.from_numpy(np.stack(classes)).long()


def batch(shards: list[Shard], rng: np.random.Generator) -> Batch:
    centres = []
    for index in rng.integers(len(shards), size=BATCH):
        labels = shards[index][1]
        tried = rng.integers(len(labels), size=50 if rng.random() < DIGIT_SHARE else 1)
        centres.append((shards[index], tried[np.argmax(is_digit(labels[tried]))]))
    return excerpts(centres, FRAMES, rng)


def augment(features: torch.Tensor) -> torch.Tensor:
    """Other vocal tracts, levels and channels, with a few bands and moments blotted out."""
    count, frames, _ = features.shape
    bands = torch.arange(BANDS, dtype=torch.float32)
    ripples = torch.cos(torch.pi * torch.arange(6)[:, None] * bands / (BANDS - 1))
    bends = torch.sin(torch.pi * torch.arange(1, 4)[:, None] * bands / (BANDS - 1))
    source = bands + (torch.randn(count, 3) * torch.tensor([0.7, 0.4, 0.25])) @ bends
    warp = functional.relu(1 - (bands[:, None] - source.clamp(0, BANDS - 1)[:, None]).abs())
    power, share = features[..., :BANDS] @ warp, features[..., BANDS : 2 * BANDS] @ warp
    pair_warp = 2 * functional.avg_pool2d(warp, 2)
    ratios = features[..., 2 * BANDS :].reshape(count, -1, PAIRS) @ pair_warp
    ratios = ratios.reshape(count, frames, -1)
    colour = (torch.randn(count, 6) * torch.tensor([0.8, 0.7, 0.5, 0.4, 0.3, 0.3])) @ ripples
    power = (power + colour[:, None]).clamp(min=float(np.log(FLOOR)))

    def stripes(size: int, each: int, widest: float) -> torch.Tensor:
        centres, widths = torch.rand(count, each, 1) * size, torch.rand(count, each, 1) * widest
        return ((torch.arange(size) - centres).abs() < widths / 2).any(dim=1)

    blots = stripes(BANDS, 2, 8)[:, None] | stripes(frames, 3, 4)[:, :, None]
    power = torch.where(blots, power.mean(dim=1, keepdim=True), power)
    share = torch.where(blots, share.mean(dim=1, keepdim=True), share)
    ratios = torch.where(blots[..., ::2].repeat(1, 1, 3), ratios.mean(dim=1, keepdim=True), ratios)
    return torch.cat([power, share, ratios], dim=2)
