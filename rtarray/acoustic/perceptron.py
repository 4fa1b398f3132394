"""A classifier with one hidden layer."""

from collections.abc import Mapping

import numpy as np

from rtarray.simd.cache import kernel


class Perceptron:
    """Its arrays, `name`_hidden and `name`_last, are (inputs + 1, outputs), with the bias last."""

    def __init__(self, arrays: Mapping[str, np.ndarray], name: str, inputs: int) -> None:
        self._hidden, self._last = (
            np.array(arrays[f"{name}_{layer}"], np.float32) for layer in ("hidden", "last")
        )
        if self._hidden.shape != (inputs + 1, len(self._last) - 1) or self._last.shape[1:] != (1,):
            raise ValueError(f"the arrays of {name} do not fit together")

    def __call__(self, features: np.ndarray) -> float:
        """A probability."""
        return float(_chance(features, self._hidden, self._last))


@kernel
def _chance(features: np.ndarray, hidden: np.ndarray, last: np.ndarray) -> float:
    units = hidden[-1].copy()
    for i in range(len(features)):
        for j in range(len(units)):
            units[j] += features[i] * hidden[i, j]
    log_odds = last[-1, 0]
    for j in range(len(units)):
        log_odds += max(units[j], 0) * last[j, 0]
    return float(0.5 + 0.5 * np.tanh(log_odds / 2))
