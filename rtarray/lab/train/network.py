"""The acoustic network as PyTorch trains it. `acoustic.network` runs the same one in Numba."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rtarray.acoustic.network import STRIDE
from rtarray.acoustic.phones import CLASSES, SAME_SOUND
from rtarray.errors import InputError
from rtarray.frontend.features.enhanced import GROUPS, WIDTH
from rtarray.lab.train.muon import Muon

CHANNELS, HIDDEN, TAPS = 192, 448, 7
DROPOUT, PEAK_RATE, WEIGHT_DECAY = 0.1, 2e-3, 0.1
LOOK_AHEAD = (1, 1, 1, 1, 1, 0, 0, 0)  # steps, for each block
# Brings log powers and shares to about zero mean and unit spread.
OFFSET = torch.tensor([-8.0, 0.4, -2.5, 0.5, 0.3]).repeat_interleave(torch.tensor(GROUPS))
SCALE = torch.tensor([1 / 3, 2.0, 0.6, 3.0, 3.0]).repeat_interleave(torch.tensor(GROUPS))
# A digit's part scores as the same sound in other words, plus what is its own. So the scarce digits
# learn from all speech.
TYING = torch.eye(CLASSES)
TYING[range(len(SAME_SOUND)), SAME_SOUND] = 1


class Block(nn.Module):
    """Each channel filtered along time, then mixed with the others."""

    def __init__(self, ahead: int) -> None:
        super().__init__()
        self.ahead = ahead
        taps = 0.25 * torch.randn(TAPS, CHANNELS)
        taps[TAPS - 1 - ahead] += 0.5
        self.taps = nn.Parameter(taps)
        self.widen, self.narrow = nn.Linear(CHANNELS, HIDDEN), nn.Linear(HIDDEN, CHANNELS)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        padded = functional.pad(x, (0, 0, TAPS - 1 - self.ahead, self.ahead))
        # As a one-row image with its channels last, which is the layout that oneDNN is quick at.
        image, kernel = padded.transpose(1, 2)[:, :, None], self.taps.T[:, None, None]
        filtered = functional.conv2d(image, kernel, groups=CHANNELS)[:, :, 0].transpose(1, 2)
        hidden = functional.relu(self.widen(_normalised(filtered)))
        # The same units drop out all through an excerpt, which is far cheaper to draw.
        hidden = hidden * functional.dropout(torch.ones_like(hidden[:, :1]), DROPOUT, self.training)
        return x + self.narrow(hidden)


def _normalised(x: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(x, (CHANNELS,))


class Network(nn.Module):
    lag_steps, gpu_batches = sum(LOOK_AHEAD), 3

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(STRIDE * WIDTH, CHANNELS)
        self.blocks = nn.ModuleList(Block(ahead) for ahead in LOOK_AHEAD)
        self.last = nn.Linear(CHANNELS, CLASSES)
        self._offset, self._scale = (nn.Buffer(t, persistent=False) for t in (OFFSET, SCALE))
        self._tying = nn.Buffer(TYING, persistent=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """(batch, frames, WIDTH) to logits (batch, frames / STRIDE, CLASSES)."""
        x = (features - self._offset) * self._scale
        x = self.first(x.reshape(len(features), -1, STRIDE * WIDTH))
        for block in self.blocks:
            x = block(x)
        return functional.linear(_normalised(x), *(self._tying @ p for p in self.last.parameters()))

    def optimisers(self) -> list[torch.optim.Optimizer]:
        """Each at its peak rate."""
        matrices = [p for name, p in self.blocks.named_parameters() if name.endswith("weight")]
        others = [p for p in self.parameters() if not any(p is matrix for matrix in matrices)]
        return [
            Muon(matrices, PEAK_RATE, WEIGHT_DECAY),
            torch.optim.AdamW(others, PEAK_RATE, weight_decay=0.01),
        ]

    @torch.no_grad()
    def adopt(self, arrays: Mapping[str, np.ndarray]) -> None:
        """The inverse of `export`."""
        mine = self.export()
        if any(name not in arrays or arrays[name].shape != mine[name].shape for name in mine):
            raise InputError("that model's network has another size; start from the shipped one")
        given = {name: torch.from_numpy(array).float() for name, array in arrays.items()}
        self.first.weight.copy_(given["first"].T / SCALE.repeat(STRIDE))
        self.first.bias.copy_(given["first_bias"] + OFFSET.repeat(STRIDE) @ given["first"])
        for index, block in enumerate(self.blocks):
            block.get_parameter("taps").copy_(given["taps"][index])
            for name in ("widen", "narrow"):
                block.get_parameter(f"{name}.weight").copy_(given[name][index].T)
                block.get_parameter(f"{name}.bias").copy_(given[f"{name}_bias"][index])
        self.last.weight.copy_(torch.linalg.solve(TYING, given["last"].T))
        self.last.bias.copy_(torch.linalg.solve(TYING, given["last_bias"]))

    def export(self) -> dict[str, np.ndarray]:
        """The arrays of `acoustic.network`, each matrix (inputs, outputs)."""
        first = self.first.weight * SCALE.repeat(STRIDE)
        blocks = [block for block in self.blocks if isinstance(block, Block)]
        tensors = {
            "first": first.T,
            "first_bias": self.first.bias - first @ OFFSET.repeat(STRIDE),
            "taps": torch.stack([block.taps for block in blocks]),
            "widen": torch.stack([block.widen.weight.T for block in blocks]),
            "widen_bias": torch.stack([block.widen.bias for block in blocks]),
            "narrow": torch.stack([block.narrow.weight.T for block in blocks]),
            "narrow_bias": torch.stack([block.narrow.bias for block in blocks]),
            "last": (TYING @ self.last.weight).T,
            "last_bias": TYING @ self.last.bias,
        }
        arrays = {
            name: tensor.detach().numpy().astype(np.float16) for name, tensor in tensors.items()
        }
        return arrays | {"ahead": np.array(LOOK_AHEAD)}
