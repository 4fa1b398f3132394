"""The Muon optimiser in float32. PyTorch's is in bfloat16, which most processors only emulate."""

from collections.abc import Iterable
from typing import Any

import torch

MOMENTUM = 0.95
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.7750, 2.0315), 5


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """With every singular value brought near one."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (a, b, c), x = NEWTON_SCHULZ, matrix / (matrix.norm() + 1e-7)
    for _ in range(ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Its steps are as large as AdamW's at the same rate."""

    def __init__(self, matrices: Iterable[torch.Tensor], rate: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in group["params"]:
            mean = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            mean.lerp_(matrix.grad, 1 - MOMENTUM)
            matrix *= 1 - group["lr"] * group["weight_decay"]
            size = group["lr"] * 0.2 * max(matrix.shape) ** 0.5
            matrix -= size * orthogonalised(matrix.grad.lerp(mean, MOMENTUM))
