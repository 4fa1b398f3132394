"""The reviewer as PyTorch trains it. `speech.reviewer` runs the same one in Numba."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rtarray.acoustic.layers import laid_out
from rtarray.acoustic.network import STRIDE
from rtarray.acoustic.reviewer import BLOCK_LAYERS, HEAD, PREFIX, positions
from rtarray.errors import InputError
from rtarray.frontend.features.enhanced import WIDTH
from rtarray.lab.train.network import OFFSET, SCALE, TYING
from rtarray.lab.train.targets import CLASSES

CHANNELS, HIDDEN, BLOCKS = 384, 1536, 4  # Whisper tiny's
STEPS_PER_SPREAD = 5  # to which weights are rounded, so that each packs into under five bits
QUERY_SCALE = torch.tensor([HEAD**-0.5, 1, 1]).repeat_interleave(CHANNELS)

Affine = tuple[torch.Tensor, torch.Tensor]  # a matrix (inputs, outputs) and a bias


def _gelu(x: torch.Tensor) -> torch.Tensor:
    return functional.gelu(x, approximate="tanh")


def _affine(layer: nn.Linear, norm: nn.LayerNorm | None = None) -> Affine:
    """With the gain and the shift of the norm before it."""
    matrix = layer.weight.T
    if norm is None:
        return matrix, layer.bias
    return norm.weight[:, None] * matrix, layer.bias + norm.bias @ matrix


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attend_norm, self.widen_norm = nn.LayerNorm(CHANNELS), nn.LayerNorm(CHANNELS)
        self.attend, self.merge = nn.Linear(CHANNELS, 3 * CHANNELS), nn.Linear(CHANNELS, CHANNELS)
        self.widen, self.narrow = nn.Linear(CHANNELS, HIDDEN), nn.Linear(HIDDEN, CHANNELS)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.attend(self.attend_norm(x)).reshape(*x.shape[:2], 3, -1, HEAD)
        attended = functional.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4))
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.narrow(_gelu(self.widen(self.widen_norm(x))))

    def affines(self) -> list[Affine]:
        """Of BLOCK_LAYERS."""
        matrix, bias = _affine(self.attend, self.attend_norm)
        return [
            (matrix * QUERY_SCALE, bias * QUERY_SCALE), _affine(self.merge),
            _affine(self.widen, self.widen_norm), _affine(self.narrow),
        ]  # fmt: skip


class Reviewer(nn.Module):
    lag_steps = 0

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv1d(WIDTH, CHANNELS, 3, 1, 1, padding_mode="replicate")
        self.second = nn.Conv1d(CHANNELS, CHANNELS, 3, STRIDE, 1, padding_mode="replicate")
        self.blocks = nn.Sequential(*(Block() for _ in range(BLOCKS)))
        self.last_norm, self.last = nn.LayerNorm(CHANNELS), nn.Linear(CHANNELS, CLASSES)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """(batch, frames, WIDTH) to logits (batch, frames / STRIDE, CLASSES)."""
        x = _gelu(self.second(_gelu(self.first(((features - OFFSET) * SCALE).mT)))).mT
        x = self.blocks(x + torch.from_numpy(positions(x.shape[1], CHANNELS)))
        return self.last(self.last_norm(x)) @ TYING.T

    @torch.no_grad()
    def export(self) -> dict[str, np.ndarray]:
        """The arrays of `speech.reviewer`."""
        first, second = (c.weight.permute(2, 1, 0).flatten(0, 1) for c in (self.first, self.second))
        last, last_bias = _affine(self.last, self.last_norm)
        stacks = zip(*(block.affines() for block in self._blocks()), strict=True)
        affines = {
            "first": (first * SCALE.repeat(3)[:, None], self.get_parameter("first.bias")),
            "second": (second, self.get_parameter("second.bias")),
            "last": (last @ TYING.T, last_bias @ TYING.T),
        }
        for name, stack in zip(BLOCK_LAYERS, stacks, strict=True):
            affines[name] = torch.stack([a[0] for a in stack]), torch.stack([a[1] for a in stack])
        arrays = {}
        for name, (matrix, bias) in affines.items():
            steps = matrix.abs().amax(-2, keepdim=True) / 127 + 1e-20
            if name in BLOCK_LAYERS:
                steps = steps.maximum(matrix.std(-2, keepdim=True) / STEPS_PER_SPREAD)
            if name == "first":  # whose inputs are far from zero, which would magnify the rounding
                bias = bias - OFFSET.repeat(3) @ ((matrix / steps).round() * steps)
            panels, line = laid_out(matrix.numpy(), bias.detach().numpy(), steps.numpy())
            arrays[PREFIX + name] = np.ascontiguousarray(panels, np.int8)
            arrays[f"{PREFIX}{name}_line"] = line
        return arrays

    @torch.no_grad()
    def adopt(self, arrays: Mapping[str, np.ndarray]) -> None:
        """The inverse of `export`, for a reviewer that is new."""
        if any(arrays[name].shape != array.shape for name, array in self.export().items()):
            raise InputError("that model's reviewer has another size; start from the shipped one")

        def given(name: str) -> Affine:
            panels, line = (torch.tensor(arrays[PREFIX + name + part]) for part in ("", "_line"))
            return panels.transpose(-2, -3).flatten(-2) * line[..., :1, :], line[..., 1, :]

        def take(layer: nn.Module, weight: torch.Tensor, bias: torch.Tensor) -> None:
            layer.load_state_dict({"weight": weight, "bias": bias})

        def taps(matrix: torch.Tensor) -> torch.Tensor:
            return matrix.reshape(3, -1, CHANNELS).permute(2, 1, 0)

        matrix, bias = given("first")
        take(self.first, taps(matrix) / SCALE[:, None], bias + OFFSET.repeat(3) @ matrix)
        matrix, bias = given("second")
        take(self.second, taps(matrix), bias)
        matrix, bias = given("last")
        take(self.last, *(TYING.inverse() @ part[:CLASSES] for part in (matrix.T, bias)))
        for name in BLOCK_LAYERS:
            scale = QUERY_SCALE if name == "attend" else 1
            for block, matrix, bias in zip(self._blocks(), *given(name), strict=True):
                take(block.get_submodule(name), (matrix / scale).T, bias / scale)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        """Gentle with the blocks' matrices, which hold what Whisper knew."""
        matrices = {p for p in self.blocks.parameters() if p.ndim == 2}
        last = set(self.last.parameters())
        rates = {
            p: 1.2e-4 if p in matrices else 1e-3 if p in last else 3e-4 for p in self.parameters()
        }
        return [
            torch.optim.Adam([p for p in rates if rates[p] == rate], rate, (0.9, 0.99), fused=True)
            for rate in sorted(set(rates.values()))
        ]

    def _blocks(self) -> list[Block]:
        return [block for block in self.blocks if isinstance(block, Block)]
