"""Searches over the second pass's tree of transcripts."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np

from rtarray.acoustic.second_pass import MOST_TOKENS, Transcripts
from rtarray.acoustic.tokens import END, PROMPT, Tokens, Vocabulary
from rtarray.decoding.grammar import Words
from rtarray.decoding.numbers import digits_of, number_span
from rtarray.decoding.phrases import SLOT, Node

WIDTH = 4
BEAM = 4.0  # the log-odds by which a transcript may trail the best
PHRASE_BEAM = 12.0  # a phrase may be one that nobody would expect
MOST_WORDS = MOST_TOKENS // 2

_FIRST_TOKENS: WeakKeyDictionary[Node, tuple[list[str], np.ndarray]] = WeakKeyDictionary()


def fits(tokens: Tokens) -> bool:
    return len(PROMPT) + len(tokens) <= MOST_TOKENS


def free_search(
    transcripts: Transcripts, vocabulary: Vocabulary, drafts: list[Words], floor: float = -np.inf
) -> list[Words]:
    """The likeliest texts of all. If a draft is plainly right, one step of decoding shows that."""
    drafted = [vocabulary.tokens(draft) for draft in drafts]
    transcripts.following(drafted)
    best = max(floor + BEAM, *(float(transcripts.log_chances(t).sum()) for t in drafted))
    live: list[tuple[float, Tokens]] = [(0.0, ())]
    ended = []
    while live:
        longer = []
        for (score, tokens), row in zip(
            live, transcripts.following(t for _, t in live), strict=True
        ):
            if score + row[END] > best - BEAM:
                ended.append((score + float(row[END]), tokens))
                best = max(best, ended[-1][0])
            likely = np.flatnonzero(row > max(best - score, float(row.max())) - BEAM)
            for token in likely[np.argsort(-row[likely])[:WIDTH]].tolist():
                if token > max(PROMPT) and len(tokens) < MOST_WORDS:
                    longer.append((score + float(row[token]), (*tokens, token)))
        longer.sort(reverse=True)
        live = [path for path in longer[:WIDTH] if path[0] > max(best, longer[0][0]) - BEAM]
    texts = [vocabulary.words(tokens) for _, tokens in sorted(ended, reverse=True)[:WIDTH]]
    return [text for text in texts if fits(vocabulary.tokens(text))]


def phrase_search(
    transcripts: Transcripts, vocabulary: Vocabulary, root: Node, heard: Iterable[Words]
) -> list[Words]:
    """The likeliest wordings, word by word. A number may be any that is in the texts `heard`."""
    spans = [text[number_span(text)] for text in heard]
    numbers = [
        number
        for number in dict.fromkeys(
            s[a:b] for s in spans for a, b in ((0, None), (1, None), (0, -1))
        )
        if digits_of(number)
    ]
    live: list[tuple[float, Words, Node]] = [(0.0, (), root)]
    ended: list[tuple[float, Words]] = []
    while live:
        bounds = []
        rows = transcripts.following(vocabulary.tokens(text) for _, text, _ in live)
        for (score, text, node), row in zip(live, rows, strict=True):
            if node.phrase:
                ended.append((score + float(row[END]), text))
            names, firsts = _first_tokens(node, vocabulary)
            steps: list[tuple[Words, Node]] = [
                ((names[k],), node.children[names[k]]) for k in np.argsort(-row[firsts])[:WIDTH]
            ]
            if SLOT in node.children:
                steps += [(number, node.children[SLOT]) for number in numbers]
            for words, child in steps:
                bounds.append(
                    (score + float(row[vocabulary.tokens(words)[0]]), text + words, child)
                )
        bounds.sort(key=lambda bound: -bound[0])
        floor = max((score for score, _ in ended), default=-np.inf) - BEAM
        tried = [
            (text, node)
            for bound, text, node in bounds[: 2 * WIDTH]
            if bound > max(floor, bounds[0][0] - PHRASE_BEAM) and fits(vocabulary.tokens(text))
        ]
        transcripts.following(vocabulary.tokens(text) for text, _ in tried)
        live = [
            (float(transcripts.log_chances(vocabulary.tokens(t))[:-1].sum()), t, n)
            for t, n in tried
        ]
        live = sorted(live, key=lambda path: -path[0])[:WIDTH]
    return [text for _, text in sorted(ended, reverse=True)[:WIDTH]]


def _first_tokens(node: Node, vocabulary: Vocabulary) -> tuple[list[str], np.ndarray]:
    """The words that may follow, and the token with which each begins."""
    if node not in _FIRST_TOKENS:
        names = [name for name in node.children if name != SLOT]
        _FIRST_TOKENS[node] = names, np.array([vocabulary.tokens([n])[0] for n in names], int)
    return _FIRST_TOKENS[node]
