"""Fitting the classifier of `acoustic.perceptron`."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

BATCH, PEAK_RATE = 256, 5e-3

type Case = tuple[np.ndarray, bool]  # features, and whether the answer is yes


def fit_perceptron(
    cases: list[Case], name: str, hidden: int, steps: int, weight_decay: float
) -> dict[str, np.ndarray]:
    torch.manual_seed(0)
    inputs = torch.from_numpy(np.stack([case[0] for case in cases]))
    answers = torch.tensor([float(case[1]) for case in cases])
    layers = {"hidden": nn.Linear(inputs.shape[1], hidden), "last": nn.Linear(hidden, 1)}
    classifier = nn.Sequential(layers["hidden"], nn.ReLU(), layers["last"])
    optimiser = torch.optim.AdamW(classifier.parameters(), weight_decay=weight_decay)
    for step in range(steps):
        chosen = torch.randint(len(inputs), (BATCH,))
        log_odds = classifier(inputs[chosen])[:, 0]
        optimiser.param_groups[0]["lr"] = PEAK_RATE * (1 - step / steps)
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(log_odds, answers[chosen]).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
    return {
        f"{name}_{part}": torch.vstack([layer.weight.T, layer.bias]).detach().numpy()
        for part, layer in layers.items()
    }
