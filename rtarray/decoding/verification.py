"""Acceptance for the papers' methods."""

import math
from dataclasses import dataclass

from rtarray.acoustic.rules import Rules
from rtarray.acoustic.units import FILLER
from rtarray.decoding.acceptance import Verdict
from rtarray.decoding.grammar import Grammar
from rtarray.decoding.rescoring import ScoredWord
from rtarray.decoding.utterance import Utterance

IN_SENTENCE_S = 0.1  # of other speech


@dataclass(frozen=True)
class OnePass:
    """For the papers' methods, whose search has the last word."""

    rules: Rules

    def __call__(self, utterance: Utterance, grammar: Grammar, talk: float) -> Verdict:
        found, rules = utterance.digit_words, self.rules
        other = sum(word.end - word.start for word in utterance.path if word.name == FILLER)
        posteriors = [word.posterior for word in found]
        is_in_sentence = other * utterance.step_s > IN_SENTENCE_S
        if not found or not rules.accepts(posteriors, is_in_sentence, utterance.dominance, talk):
            return Verdict((), None)
        words = tuple(ScoredWord(*word[:3], rules.confidence(word.posterior)) for word in found)
        meaning = grammar.parse(tuple(word.name for word in words))
        return Verdict(words, meaning, math.prod(word.confidence for word in words), bool(meaning))
