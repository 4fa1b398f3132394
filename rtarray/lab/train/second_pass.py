"""The second pass as PyTorch trains it. `acoustic.second_pass` runs the same one in Numba."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rtarray.acoustic.layers import laid_out
from rtarray.acoustic.second_pass import (
    BLOCKS,
    MOST_STEPS,
    MOST_TOKENS,
    PREFIX,
    layer_shapes,
    norm_names,
)
from rtarray.acoustic.tokens import Vocabulary
from rtarray.acoustic.transformer import HEAD, Layer, positions

PEAK_RATE, DROPOUT = 8e-5, 0.1
FIRST_LAYER_RATE = 3e-4  # it starts out deaf to the shares


def in_int8(weight: torch.Tensor, bias: torch.Tensor) -> Layer:
    """Of a matrix (outputs, inputs)."""
    matrix = weight.detach().T.numpy()
    steps = np.abs(matrix).max(axis=0, keepdims=True) / 127 + 1e-20
    panels, line = laid_out(matrix, bias.detach().numpy(), steps)
    return np.ascontiguousarray(panels, np.int8), line


def from_int8(layer: Layer) -> tuple[torch.Tensor, torch.Tensor]:
    panels, line = map(torch.tensor, layer)
    return panels.mT.flatten(0, 1) * line[0, :, None], line[1]


def _gelu(x: torch.Tensor) -> torch.Tensor:
    return functional.gelu(x, approximate="tanh")


def _with_neighbours(x: torch.Tensor, stride: int) -> torch.Tensor:
    padded = torch.cat([x[:, :1], x, x[:, -1:]], dim=1)
    return torch.cat([padded[:, k : k + x.shape[1] : stride] for k in range(3)], dim=2)


def _attended(*parts: torch.Tensor, is_causal: bool = False) -> torch.Tensor:
    queries, keys, values = (
        part.reshape(*part.shape[:2], -1, HEAD).transpose(1, 2) for part in parts
    )
    mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=is_causal)
    return mixed.transpose(1, 2).flatten(2)


class SecondPass(nn.Module):
    gpu_batches = 12

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary, channels = vocabulary, vocabulary.channels
        shapes = layer_shapes(channels)
        self.layers = nn.ModuleDict({name: nn.Linear(*shape) for name, shape in shapes.items()})
        self.norms = nn.ModuleDict({name: nn.LayerNorm(channels) for name in norm_names(shapes)})
        self.positions = nn.Parameter(torch.zeros(MOST_TOKENS, channels))
        fixed = *from_int8(vocabulary.embedding), torch.from_numpy(positions(MOST_STEPS, channels))
        self._embedding, self._unused, self._sinusoids = (
            nn.Buffer(tensor, persistent=False) for tensor in fixed
        )

    def _after_norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return self.layers[name](self.norms[name](x))

    def _block(self, name: str, x: torch.Tensor, heard: torch.Tensor | None = None) -> torch.Tensor:
        def branch(last: str, inner: torch.Tensor) -> torch.Tensor:
            return self.layers[name + last](functional.dropout(inner, DROPOUT, self.training))

        parts = self._after_norm(name + "attend", x).chunk(3, dim=2)
        x = x + branch("merge", _attended(*parts, is_causal=heard is not None))
        if heard is not None:
            offered = self.layers[name + "offer"](heard).chunk(2, dim=2)
            x = x + branch("gather", _attended(self._after_norm(name + "ask", x), *offered))
        return x + branch("narrow", _gelu(self._after_norm(name + "widen", x)))

    def forward(
        self, rows: torch.Tensor, tokens: torch.Tensor, asked: torch.Tensor
    ) -> torch.Tensor:
        """Levelled spectrograms (batch, rows, INPUTS) and tokens (batch, count), to the logits of
        what follows each token that is `asked` about, by its index among them all.
        """
        x = _gelu(self.layers["first"](_with_neighbours(rows, 1)))
        x = _gelu(self.layers["second"](_with_neighbours(x, 2)))
        x = x + self._sinusoids[: x.shape[1]]
        for b in range(BLOCKS):
            x = self._block(f"encoder{b}_", x)
        heard = self.norms["encoder"](x)
        x = self._embedding[tokens] + self.positions[: tokens.shape[1]]
        for b in range(BLOCKS):
            x = self._block(f"decoder{b}_", x, heard)
        x = self.norms["decoder"](x.flatten(0, 1)[asked])
        return functional.linear(x, self._embedding, self._unused)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        """Each at its peak rate."""
        first = set(self.layers["first"].parameters())
        rest = [p for p in self.parameters() if p not in first]
        return [
            torch.optim.Adam(group, rate, (0.9, 0.98), fused=True)
            for group, rate in (
                (self.layers["first"].parameters(), FIRST_LAYER_RATE),
                (rest, PEAK_RATE),
            )
        ]

    def _query_scale(self, name: str, outputs: int) -> torch.Tensor:
        scale = torch.ones(outputs)
        scale[: self.vocabulary.channels * name.endswith(("attend", "ask"))] = HEAD**-0.5
        return scale

    @torch.no_grad()
    def export(self) -> dict[str, np.ndarray]:
        """The arrays of `acoustic.second_pass`."""
        arrays = {"positions": self.positions.detach().numpy().copy()}
        for name, layer in self.layers.items():
            weight, bias = layer.parameters()
            scale = self._query_scale(name, len(bias))
            arrays[name], arrays[f"{name}_line"] = in_int8(weight * scale[:, None], bias * scale)
        for name, norm in self.norms.items():
            arrays[f"{name}_norm"] = torch.stack(list(norm.parameters())).numpy()
        return {PREFIX + name: array for name, array in arrays.items()}

    @torch.no_grad()
    def adopt(self, arrays: Mapping[str, np.ndarray]) -> None:
        """The inverse of `export`."""
        self.positions.copy_(torch.tensor(arrays[f"{PREFIX}positions"]))
        for name, layer in self.layers.items():
            weight, bias = from_int8((arrays[PREFIX + name], arrays[f"{PREFIX}{name}_line"]))
            scale = self._query_scale(name, len(bias))
            layer.load_state_dict({"weight": weight / scale[:, None], "bias": bias / scale})
        for name, norm in self.norms.items():
            gain, shift = torch.tensor(arrays[f"{PREFIX}{name}_norm"])
            norm.load_state_dict({"weight": gain, "bias": shift})
