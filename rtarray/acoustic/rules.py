"""A model's thresholds for what its search alone has heard."""

import math

import msgspec


class Rules(msgspec.Struct, frozen=True):
    """They apply to the mean of the words' posteriors. The methods with one pass decide by them."""

    alone: tuple[float, ...]  # threshold for 1, 2, ... words; the last is for any more
    in_sentence: tuple[float, ...]  # likewise, with other speech beside or between them
    dominance_weight: float  # for one word; a longer string speaks for itself
    calibration: tuple[float, float]  # slope and offset, from posterior to confidence, in log-odds
    talk_weight: float = 0.0  # for one word: from someone in conversation, it is more in doubt
    least_dominance: float = -0.3  # a short word gives little activity, yet may be clear
    clear: float = 0.85  # a posterior that is believed however much its talker has just said

    def __post_init__(self) -> None:
        if not self.alone or not self.in_sentence:
            raise ValueError("a list of thresholds is empty")

    def accepts(
        self, posteriors: list[float], is_in_sentence: bool, dominance: float, talk: float
    ) -> bool:
        """`dominance` is the talker's activity less that of the most active other, from -1 to 1.
        `talk` is the share of their last seconds that was conversation.

        Faint digits under someone else's speech are mostly what the beam left of that. But to be
        the only one talking says nothing of which words of a sentence are digits.
        """
        count, thresholds = len(posteriors), self.alone
        dominance = max(dominance, self.least_dominance)
        if is_in_sentence:
            thresholds, dominance = self.in_sentence, min(dominance, 0)
        threshold = thresholds[min(count, len(thresholds)) - 1]
        threshold += min(self.talk_weight * talk / count, max(0, self.clear - threshold))
        return (sum(posteriors) + self.dominance_weight * dominance) / count >= threshold

    def confidence(self, posterior: float) -> float:
        log_odds = math.log((posterior + 1e-3) / (1 - posterior + 1e-3))
        return 0.5 + 0.5 * math.tanh((self.calibration[0] * log_odds + self.calibration[1]) / 2)
