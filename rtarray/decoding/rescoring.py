"""The hypotheses of both passes, each scored by both."""

import math
from dataclasses import dataclass
from itertools import chain, product
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from rtarray.acoustic.phones import Lexicon
from rtarray.acoustic.reviewer import Reviewer
from rtarray.acoustic.second_pass import SecondPass
from rtarray.acoustic.spectrogram import spectrogram
from rtarray.acoustic.vocabulary import DIGIT_OF
from rtarray.decoding.alignment import Aligner
from rtarray.decoding.beam_search import MOST_WORDS, fits, free_search, phrase_search
from rtarray.decoding.grammar import Grammar, Words
from rtarray.decoding.phrases import Phrases
from rtarray.decoding.utterance import Utterance

LONGEST_PIECE_S = 8.0  # that the second pass hears at once
FIRST_PASS_WEIGHT = 0.15
PROPOSED = (0.05, 0.5)  # the first pass proposes its words above each of these posteriors
KEPT = 12


class ScoredWord(NamedTuple):
    name: str
    start: int  # in the talker's steps
    end: int
    confidence: float


class Hypothesis(NamedTuple):
    words: tuple[ScoredWord, ...]
    log_chance: float  # by the second pass
    deficit: float  # by the first; see `Alignment`

    @property
    def text(self) -> Words:
        return tuple(word.name for word in self.words)

    @property
    def score(self) -> float:
        return self.log_chance - FIRST_PASS_WEIGHT * self.deficit


@dataclass(frozen=True)
class Rescorer:
    lexicon: Lexicon
    second_pass: SecondPass
    reviewer: Reviewer | None = None

    def __call__(self, utterance: Utterance, grammar: Grammar) -> list[Hypothesis]:
        """The best first."""
        joined = [Hypothesis((), 0.0, 0.0)]
        for piece in utterance.pieces(LONGEST_PIECE_S):
            joined = [
                Hypothesis(a.words + b.words, a.log_chance + b.log_chance, a.deficit + b.deficit)
                for a, b in product(joined, self._hypotheses(piece, grammar))
            ]
            joined = sorted(joined, key=lambda hypothesis: -hypothesis.score)[:KEPT]
        return joined

    def _hypotheses(self, piece: Utterance, grammar: Grammar) -> list[Hypothesis]:
        vocabulary, scores = self.second_pass.vocabulary, piece.scores
        transcripts = self.second_pass.hear(spectrogram(piece.beam, piece.features))
        texts: list[Words] = [
            tuple(word.name for word in piece.digit_words if word.posterior > least)[:MOST_WORDS]
            for least in PROPOSED
        ]
        texts += free_search(transcripts, vocabulary, texts)
        if isinstance(grammar, Phrases):
            texts += phrase_search(transcripts, vocabulary, grammar.root, texts)
        if self.reviewer:
            scores = self.reviewer.blend(piece.features, scores)
        aligner = Aligner(self.lexicon, scores)

        def scored(text: Words) -> Hypothesis:
            tokens = [vocabulary.tokens([word]) for word in text]
            chances = transcripts.log_chances(tuple(chain(*tokens)))
            own = np.exp(np.add.reduceat(chances, np.cumsum([0, *map(len, tokens)]))).tolist()
            deficit, edges = aligner.align(text)
            words = tuple(
                ScoredWord(name, piece.first + start, piece.first + end, confidence)
                for name, (start, end), confidence in zip(text, edges, own, strict=False)
            )
            return Hypothesis(words, float(chances.sum()), deficit)

        hypotheses = list(map(scored, dict.fromkeys(texts)))
        hybrid = _hybrid(max(hypotheses, key=lambda hypothesis: hypothesis.log_chance), piece)
        if hybrid not in texts and fits(vocabulary.tokens(hybrid)):
            hypotheses.append(scored(hybrid))
        return self._respelt(hypotheses, grammar) if isinstance(grammar, Phrases) else hypotheses

    def _respelt(self, hypotheses: list[Hypothesis], grammar: Grammar) -> list[Hypothesis]:
        """What sounds just like a phrase, as "know" does like "no", counts for that phrase."""
        kept: dict[object, Hypothesis] = {}
        for hypothesis in sorted(hypotheses, key=lambda h: grammar.parse(h.text) is None):
            sound = tuple(chain(*(self.lexicon.classes(word) or word for word in hypothesis.text)))
            if (same := kept.get(sound)) and grammar.parse(hypothesis.text) is None:
                summed = float(np.logaddexp(same.log_chance, hypothesis.log_chance))
                gain = math.exp(min(summed - same.log_chance, 30))
                words = tuple(
                    w._replace(confidence=min(1.0, gain * w.confidence)) for w in same.words
                )
                kept[sound] = Hypothesis(words, summed, same.deficit)
            else:
                kept[hypothesis.text if same else sound] = hypothesis
        return list(kept.values())


def _hybrid(best: Hypothesis, piece: Utterance) -> Words:
    """Its other words, and the first pass's digits around them. The second can lose repeats."""
    others = [word for word in best.words if word.name not in DIGIT_OF]
    digits = [
        word
        for word in piece.digit_words
        if word.posterior > PROPOSED[-1]
        and not any(2 * other.start <= word.start + word.end <= 2 * other.end for other in others)
    ]
    ordered = sorted(
        [*(word[:2] for word in others), *(word[:2] for word in digits)], key=itemgetter(1)
    )
    return tuple(name for name, _ in ordered)
