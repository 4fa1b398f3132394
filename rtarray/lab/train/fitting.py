"""Gradient descent for either network, resumable from its checkpoint."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch.nn import functional
from torch.utils.data import DataLoader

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
FEEDERS = 4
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


class Loss(Protocol):
    def draw(self, rng: np.random.Generator, size: int) -> Sequence[torch.Tensor]:
        """`size` usual batches in one."""

    def __call__(self, drawn: Sequence[torch.Tensor]) -> torch.Tensor: ...


@dataclass(frozen=True)
class NetworkLoss:
    network: Network
    shards: list[Shard]
    graph: Graph

    def draw(self, rng: np.random.Generator, size: int) -> Sequence[torch.Tensor]:
        features, classes = zip(*(batch(self.shards, rng) for _ in range(size)), strict=True)
        return torch.cat(features), torch.cat(classes)

    def __call__(self, drawn: Sequence[torch.Tensor]) -> torch.Tensor:
        features, classes = drawn
        with features.device:
            logits = self.network(augment(features)).float()
        logits = logits[:, : -self.network.lag_steps]  # the rest lack their future
        paths = sequence_loss(logits, classes, self.graph)
        return frame_loss(logits, classes) + SEQUENCE_WEIGHT * paths


def _batches(
    loss: Loss, steps: range, size: int, device: torch.device
) -> Iterator[list[torch.Tensor]]:
    """A GPU is fed by other processes."""

    def draw(step: int) -> Sequence[torch.Tensor]:
        return loss.draw(np.random.default_rng(step), size)

    feeding: dict[str, Any] = {"num_workers": FEEDERS, "multiprocessing_context": "fork"}
    options = feeding | {"pin_memory": True} if device.type == "cuda" else {}
    for drawn in DataLoader[int](steps, None, collate_fn=draw, **options):  # type: ignore[arg-type]
        yield [tensor.to(device, non_blocking=True) for tensor in drawn]


def fit(
    network: Network | SecondPass, batch_loss: Loss, checkpoint: Path, steps: int, is_trained: bool
) -> None:
    """Train up to `steps`. A larger number later goes on from where this stopped.

    A GPU is used if there is one, with larger batches.
    """
    has_gpu = torch.cuda.is_available()
    device, size = torch.device("cuda" if has_gpu else "cpu"), network.gpu_batches if has_gpu else 1
    network.to(device)
    torch.backends.cuda.enable_cudnn_sdp(False)  # it compiles anew for every length
    optimisers = network.optimisers()
    share = min(1, (size * steps / RELEARNING_STEPS) ** 0.5) if is_trained else 1
    peak_rates = [share * optimiser.param_groups[0]["lr"] for optimiser in optimisers]
    parts, done = [network, *optimisers], 0
    if checkpoint.exists():
        done, states = torch.load(checkpoint, device, weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)  # type: ignore[attr-defined]
    losses, began = [], time.monotonic()
    torch.manual_seed(done)
    # Without hardware for it, bfloat16 is many times slower than float32.
    has_bfloat16 = has_gpu or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    left = range(done + 1, steps + 1)
    for step, drawn in zip(left, _batches(batch_loss, left, size, device), strict=True):
        warm_steps = min(WARM_STEPS, steps / 5)
        rate = min(1, step / warm_steps, (steps + 1 - step) / (DECAY_SHARE * steps))
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16):
            loss = batch_loss(drawn)
        network.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser, peak_rate in zip(optimisers, peak_rates, strict=True):
            optimiser.param_groups[0]["lr"] = rate * peak_rate
            optimiser.step()
        losses.append(loss.detach())
        if step % (size * SAVE_STEPS) == 0 or step == steps:
            unfinished = checkpoint.with_suffix(".part")
            torch.save((step, [part.state_dict() for part in parts]), unfinished)  # type: ignore[attr-defined]
            unfinished.replace(checkpoint)
            left_min = (time.monotonic() - began) / (step - done) * (steps - step) / 60
            console.log(
                f"{type(network).__name__}, step {step} of {steps}: "
                f"loss {torch.stack(losses).mean():.3f}, {left_min:.0f} min left"
            )
            losses.clear()
    network.cpu()
