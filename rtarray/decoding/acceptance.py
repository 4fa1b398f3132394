"""From an utterance to a verdict: rescore, parse, accept."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtarray.acoustic.perceptron import Perceptron
from rtarray.acoustic.vocabulary import DIGIT_OF
from rtarray.decoding.grammar import Grammar, Meaning, without_hesitations
from rtarray.decoding.numbers import HESITATIONS, NUMERIC
from rtarray.decoding.rescoring import Hypothesis, Rescorer, ScoredWord
from rtarray.decoding.utterance import Utterance
from rtarray.frontend.features.enhanced import BANDS

NAME = "acceptance"  # in model files
FEATURES = 24
PHRASE_ALLOWANCE = 1.5  # in log-odds, for each word and two more


class Verdict(NamedTuple):
    words: tuple[ScoredWord, ...]  # the likeliest, without hesitations. Private unless accepted.
    meaning: Meaning | None  # None if they are nothing that the grammar takes
    confidence: float = 0.0
    is_accepted: bool = False


class Candidate(NamedTuple):
    verdict: Verdict  # as yet without its confidence
    features: np.ndarray | None  # if it has a meaning


def _log_odds(chance: float) -> float:
    return math.log((chance + 1e-3) / (1 - min(chance, 1) + 1e-3))


def candidate(
    hypotheses: list[Hypothesis], utterance: Utterance, grammar: Grammar, talk: float
) -> Candidate:
    """The meaning that most of the hypotheses' weight has, and the evidence for and against it.

    `talk` is the share of the talker's last seconds that was conversation.
    """
    groups, weights = (
        defaultdict[Meaning | None, list[Hypothesis]](list),
        defaultdict[Meaning | None, float](float),
    )
    for hypothesis in hypotheses:
        meaning = grammar.parse(without_hesitations(hypothesis.text))
        groups[meaning].append(hypothesis)
        weights[meaning] += math.exp(hypothesis.score - hypotheses[0].score)
    meaning = max(weights, key=lambda m: (m is not None, weights[m]))
    # Only a phrase may be less likely than what else could have been said: it was expected.
    allowance = PHRASE_ALLOWANCE * (2 + len(meaning.wording)) if meaning and meaning.phrase else 0
    if weights[meaning] < math.exp(-allowance) * weights.get(None, 0):
        meaning = None
    best = groups[meaning][0]
    words = tuple(word for word in best.words if word.name not in HESITATIONS)
    if meaning is None:
        return Candidate(Verdict(words, None), None)
    proposed = [word for word in utterance.digit_words if word.posterior > 0.3]
    posteriors = [word.posterior for word in proposed] or [0.0]
    spoken = slice(
        *((step - utterance.first) * utterance.stride for step in (utterance.start, utterance.end))
    )
    logs, shares = utterance.features[spoken, :BANDS], utterance.features[spoken, BANDS : 2 * BANDS]
    powers, count = np.exp(logs), len(words)
    is_digits = all(word.name in DIGIT_OF for word in words)
    trailing = max(h.log_chance for h in hypotheses) - best.log_chance
    is_agreed = "".join(DIGIT_OF[word.name] for word in proposed) == meaning.digits
    unexplained = {step for span in utterance.spans for step in range(*span)}
    unexplained.difference_update(*(range(word.start, word.end) for word in best.words))
    features = [
        _log_odds(sum(math.exp(h.log_chance) for h in groups[meaning])) / 3,
        _log_odds(weights[meaning] / sum(weights.values())) / 3,
        _log_odds(min(word.confidence for word in words)) / 3,
        math.log1p(trailing),
        math.log1p(-best.log_chance / count),
        math.log1p(best.deficit) / 2,
        math.log1p(best.deficit / count) / 2,
        is_agreed,
        is_agreed * min(posteriors),
        is_digits,
        is_digits * sum(posteriors) / len(posteriors),
        any(word.name not in NUMERIC for word in words),
        meaning.phrase is not None,
        math.log(count),
        count == 1,
        math.log(max(1, sum(word.end - word.start for word in words)) / count / 10),
        utterance.activity,
        utterance.dominance,
        2 * math.sqrt(talk),
        min(1, utterance.start * utterance.step_s / 0.5),  # a late track may have missed a word
        2 * float((powers * shares).sum() / powers.sum()) - 1,
        float(np.log(powers.sum(axis=1).max())) / 3,
        math.log1p(len(unexplained) / 5),
        math.log1p(count - len(words[grammar.published(tuple(word.name for word in words))])),
    ]
    return Candidate(Verdict(words, meaning), np.array(features, np.float32))


class Acceptance:
    """One calibrated classifier and one threshold."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._classifier = Perceptron(arrays, NAME, FEATURES)
        self._threshold = float(arrays[f"{NAME}_threshold"])

    def __call__(self, candidate: Candidate) -> Verdict:
        if candidate.features is None:
            return candidate.verdict
        confidence = self._classifier(candidate.features)
        return candidate.verdict._replace(
            confidence=confidence, is_accepted=confidence >= self._threshold
        )


@dataclass(frozen=True)
class TwoPasses:
    rescore: Rescorer
    accept: Acceptance

    def __call__(self, utterance: Utterance, grammar: Grammar, talk: float) -> Verdict:
        return self.accept(candidate(self.rescore(utterance, grammar), utterance, grammar, talk))
