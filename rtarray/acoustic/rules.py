"""How far a model of the papers' methods is believed."""

import math
from typing import Annotated

import msgspec


class Rules(msgspec.Struct, frozen=True):
    calibration: tuple[float, float]  # slope and offset, from posterior to confidence, in log-odds
    # The share of a result that the second pass must hear too.
    least_agreement: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.25

    def confidence(self, posterior: float) -> float:
        log_odds = math.log((posterior + 1e-3) / (1 - posterior + 1e-3))
        return 0.5 + 0.5 * math.tanh((self.calibration[0] * log_odds + self.calibration[1]) / 2)
