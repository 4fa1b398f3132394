"""Gradient descent for either network, resumable from its checkpoint."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from rtarray.acoustic.network import STRIDE
from rtarray.acoustic.units import Graph
from rtarray.lab.progress import console
from rtarray.lab.train.batches import Shard, augment, batch
from rtarray.lab.train.network import Network
from rtarray.lab.train.second_pass import SecondPass
from rtarray.lab.train.sequence_loss import sequence_loss
from rtarray.lab.train.targets import IGNORED

WARM_STEPS, DECAY_SHARE = 200, 0.75
RELEARNING_STEPS = 20_000  # a shorter run goes more gently, to keep what its start knew
SAVE_STEPS = 100
TARGET_SMOOTHING = 0.02
SEQUENCE_WEIGHT = 2.0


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


def network_loss(
    network: Network, shards: list[Shard], graph: Graph, rng: np.random.Generator
) -> torch.Tensor:
    features, classes = batch(shards, rng)
    logits = network(augment(features)).float()
    logits = logits[:, : logits.shape[1] - network.lag_steps]  # the rest lack their future
    return frame_loss(logits, classes) + SEQUENCE_WEIGHT * sequence_loss(logits, classes, graph)


def fit(
    network: Network | SecondPass,
    batch_loss: Callable[[np.random.Generator], torch.Tensor],
    checkpoint: Path,
    steps: int,
    is_trained: bool,
) -> None:
    """Train up to `steps`. A larger number later goes on from where this stopped."""
    optimisers = network.optimisers()
    share = min(1, (steps / RELEARNING_STEPS) ** 0.5) if is_trained else 1
    peak_rates = [share * optimiser.param_groups[0]["lr"] for optimiser in optimisers]
    parts, done = [network, *optimisers], 0
    if checkpoint.exists():
        done, states = torch.load(checkpoint, weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)  # type: ignore[attr-defined]
    rng, losses, began = np.random.default_rng(done), [], time.monotonic()
    torch.manual_seed(done)
    # Without hardware for it, bfloat16 is many times slower than float32.
    has_bfloat16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
    for step in range(done + 1, steps + 1):
        warm_steps = min(WARM_STEPS, steps / 5)
        rate = min(1, step / warm_steps, (steps + 1 - step) / (DECAY_SHARE * steps))
        with torch.autocast("cpu", enabled=has_bfloat16):
            loss = batch_loss(rng)
        network.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser, peak_rate in zip(optimisers, peak_rates, strict=True):
            optimiser.param_groups[0]["lr"] = rate * peak_rate
            optimiser.step()
        losses.append(loss.item())
        if step % SAVE_STEPS == 0 or step == steps:
            unfinished = checkpoint.with_suffix(".part")
            torch.save((step, [part.state_dict() for part in parts]), unfinished)  # type: ignore[attr-defined]
            unfinished.replace(checkpoint)
            left_min = (time.monotonic() - began) / (step - done) * (steps - step) / 60
            console.log(
                f"{type(network).__name__}, step {step} of {steps}: "
                f"loss {np.mean(losses):.3f}, {left_min:.0f} min left"
            )
            losses.clear()
