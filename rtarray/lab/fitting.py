"""Gradient descent for the network, resumable from its checkpoint."""

import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from rtarray.features.enhanced import BANDS, FLOOR, PAIRS
from rtarray.lab.examples import read_examples
from rtarray.lab.muon import Muon
from rtarray.lab.network import LOOK_AHEAD, Network
from rtarray.lab.progress import console
from rtarray.lab.sequence_loss import sequence_loss
from rtarray.lab.targets import IGNORED, SILENCE
from rtarray.speech.network import STRIDE
from rtarray.speech.viterbi import Graph

BATCH, FRAMES = 24, 320
PEAK_RATE, WEIGHT_DECAY = 2e-3, 0.1
WARM_STEPS, DECAY_SHARE = 200, 0.75
RELEARNING_STEPS = 20_000  # a shorter run goes more gently, to keep what its start knew
SAVE_STEPS = 250
TARGET_SMOOTHING = 0.02
SEQUENCE_WEIGHT = 2.0
DIGIT_SHARE = 0.4  # of the excerpts, which are made to hold a digit


def batch(
    shards: list[tuple[np.ndarray, np.ndarray]], rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Random excerpts, each at a wavering tempo: features and the classes of their frames."""
    features, classes = [], []
    for shard in rng.integers(len(shards), size=BATCH):
        values, labels = shards[shard]
        tempo = np.exp(rng.uniform(-0.25, 0.25)) if rng.random() < 0.7 else 1
        centres = rng.integers(len(labels), size=50 if rng.random() < DIGIT_SHARE else 1)
        centre = centres[np.argmax((labels[centres] >= 0) & (labels[centres] < SILENCE))]
        wobble = np.interp(np.arange(FRAMES), np.linspace(0, FRAMES, 40), rng.normal(0, 0.2, 40))
        offsets = np.cumsum(tempo * np.exp(wobble))
        frames = (centre + (offsets - offsets[FRAMES // 2]).astype(int)) % len(labels)
        features.append(values[frames])
        classes.append(labels[frames])
    return torch.from_numpy(np.stack(features)).float(), torch.from_numpy(np.stack(classes)).long()


def disguised(features: torch.Tensor) -> torch.Tensor:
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


def frame_loss(logits: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    """A step answers for each of its frames."""
    steps, flat = logits.shape[1], logits.flatten(0, 1)
    losses = [
        functional.cross_entropy(
            flat,
            classes[:, frame::STRIDE][:, :steps].flatten(),
            ignore_index=IGNORED,
            label_smoothing=TARGET_SMOOTHING,
        )
        for frame in range(STRIDE)
    ]
    return torch.stack(losses).mean()


def fit(
    examples: list[Path],
    graph: Graph,
    checkpoint: Path,
    steps: int,
    start: Mapping[str, np.ndarray] | None = None,
) -> Network:
    """Train up to `steps`, from the arrays `start` if given. A larger number later goes on from
    where this stopped.
    """
    torch.manual_seed(0)
    network, peak_rate = Network(), PEAK_RATE
    if start:
        network.adopt(start)
        peak_rate *= min(1, (steps / RELEARNING_STEPS) ** 0.5)
    matrices = [p for name, p in network.blocks.named_parameters() if name.endswith("weight")]
    others = [p for p in network.parameters() if not any(p is matrix for matrix in matrices)]
    optimisers = [
        Muon(matrices, WEIGHT_DECAY),
        torch.optim.AdamW(others, weight_decay=0.01),
    ]
    parts, done = [network, *optimisers], 0
    if checkpoint.exists():
        done, states = torch.load(checkpoint, weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)  # type: ignore[attr-defined]
    shards = list(map(read_examples, examples))
    rng, losses, began = np.random.default_rng(done), [], time.monotonic()
    torch.manual_seed(done)
    # Without hardware for it, bfloat16 is many times slower than float32.
    has_bfloat16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
    for step in range(done + 1, steps + 1):
        warm_steps = min(WARM_STEPS, steps / 5)
        rate = peak_rate * min(1, step / warm_steps, (steps + 1 - step) / (DECAY_SHARE * steps))
        features, classes = batch(shards, rng)
        features = disguised(features)
        with torch.autocast("cpu", enabled=has_bfloat16):
            logits = network(features)[:, : -sum(LOOK_AHEAD)].float()  # the rest lack their future
        loss = frame_loss(logits, classes)
        network.zero_grad()
        (loss + SEQUENCE_WEIGHT * sequence_loss(logits, classes, graph)).backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
        losses.append(loss.item())
        if step % SAVE_STEPS == 0 or step == steps:
            unfinished = checkpoint.with_suffix(".part")
            torch.save((step, [part.state_dict() for part in parts]), unfinished)  # type: ignore[attr-defined]
            unfinished.replace(checkpoint)
            left_min = (time.monotonic() - began) / (step - done) * (steps - step) / 60
            console.log(
                f"step {step} of {steps}: loss {np.mean(losses):.3f}, {left_min:.0f} min left"
            )
            losses.clear()
    return network
