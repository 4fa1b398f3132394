"""Acceptance for the papers' methods: the second pass may refuse a result, but never changes it.

Only its probabilities are used, so nothing here has to be fitted again when it is retrained.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from rtarray.acoustic.rules import Rules
from rtarray.acoustic.second_pass import SecondPass
from rtarray.acoustic.spectrogram import SHARES, spectrogram
from rtarray.acoustic.vocabulary import DIGIT_OF
from rtarray.decoding.acceptance import Verdict
from rtarray.decoding.beam_search import MOST_WORDS, free_search
from rtarray.decoding.grammar import Grammar, without_hesitations
from rtarray.decoding.rescoring import LONGEST_PIECE_S, ScoredWord
from rtarray.decoding.utterance import Utterance

FAINTEST = math.log(0.01)  # the chance of a transcript that is still worth finding


def agreement(digits: str, heard: dict[str, float]) -> float:
    """The share of the digits that are expected to match, given the chance of each number."""
    return sum(p * SequenceMatcher(None, digits, other).ratio() for other, p in heard.items())


@dataclass(frozen=True)
class Verifier:
    rules: Rules
    second_pass: SecondPass
    shares: Callable[[np.ndarray], np.ndarray]  # from a method's features, those of SHARES

    def __call__(self, utterance: Utterance, grammar: Grammar, talk: float) -> Verdict:
        """Its confidence is the second pass's chance of just these digits."""
        found = utterance.digit_words
        words = tuple(ScoredWord(*w[:3], self.rules.confidence(w.posterior)) for w in found)
        if not (meaning := grammar.parse(tuple(word.name for word in words))):
            return Verdict(words, None)
        agreed, numeric, confidence = 0.0, 0.0, 1.0
        for piece in utterance.pieces(LONGEST_PIECE_S):
            digits = "".join(DIGIT_OF[word.name] for word in piece.digit_words)
            heard, share = self._numbers(piece, grammar), len(digits) / len(words)
            agreed += share * agreement(digits, heard)
            numeric += share * sum(heard.values())
            confidence *= min(1.0, heard.get(digits, 0.0))
        least = self.rules.least_agreement
        return Verdict(words, meaning if numeric >= least else None, confidence, agreed >= least)

    def _numbers(self, piece: Utterance, grammar: Grammar) -> dict[str, float]:
        """The chance of each. The rest is that of other words, or of none."""
        features = np.zeros((len(piece.features), SHARES.max() + 1), np.float32)
        features[:, SHARES] = self.shares(piece.features)
        transcripts = self.second_pass.hear(spectrogram(piece.beam, features))
        vocabulary, heard = self.second_pass.vocabulary, defaultdict[str, float](float)
        draft = tuple(word.name for word in piece.digit_words)[:MOST_WORDS]
        texts = [draft, *free_search(transcripts, vocabulary, [draft], FAINTEST)]
        for text in dict.fromkeys(texts):
            if meaning := grammar.parse(without_hesitations(text)):
                chances = transcripts.log_chances(vocabulary.tokens(text))
                heard[meaning.digits] += math.exp(chances.sum())
        return heard
