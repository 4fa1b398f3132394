"""The second pass's batches and loss."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
import torch
from torch.nn import functional

from rtarray.acoustic.second_pass import MOST_TOKENS
from rtarray.acoustic.spectrogram import DECADES, MELS, PEAK, levelled
from rtarray.acoustic.tokens import END, PROMPT
from rtarray.acoustic.vocabulary import NUMBER_WORDS
from rtarray.lab.train.examples import Transcribed
from rtarray.lab.train.second_pass import SecondPass
from rtarray.lab.train.targets import IGNORED

GROUPS, GROUP_ROWS = 3, 800  # a batch is a few groups of utterances of one length
MARGIN_ROWS = (10, 40)
PADDED_SHARE, PADDING_ROWS = 0.3, (15, 90)
ALIKE = (0.88, 1.14)  # the lengths in a group, against its own
PROSE_ODDS, SILENCE_ODDS = 1.5, 0.6  # beside an answer's
PROSE_WORDS = 5
ROWS_PER_TOKEN = 40  # the loss is by rows, so that each token counts alike in any batch


def _odds(text: str) -> float:
    words = text.split()
    if len(words) >= PROSE_WORDS and 4 * sum(w in NUMBER_WORDS for w in words) < len(words):
        return PROSE_ODDS
    return 1.0 if words else SILENCE_ODDS


def augmented(said: Transcribed, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` rows, with other margins, tempo, vocal tract and colour, and a few cells hidden."""
    before, after = rng.integers(*MARGIN_ROWS, 2)
    rows = said.rows[max(0, said.first - before) : said.end + after].astype(np.float32)
    knots = np.linspace(0, count, 2 + count // 30)
    times = np.cumsum(np.exp(np.interp(np.arange(count), knots, rng.normal(0, 0.12, len(knots)))))
    rows = rows[
        ((times - times[0]) * ((len(rows) - 1) / (times[-1] - times[0]))).round().astype(int)
    ]
    turns = np.pi * np.arange(6)[:, None] * np.linspace(0, 1, MELS)
    source = np.arange(MELS) + rng.normal(0, [1.3, 0.7, 0.4]) @ np.sin(turns[1:4])
    warp = np.maximum(0, 1 - np.abs(np.arange(MELS)[:, None] - source.clip(0, MELS - 1)))
    colour = rng.normal(0, [0, 0.25, 0.2, 0.15, 0.1, 0.1]) @ np.cos(turns)
    rows[:, :MELS] = rows[:, :MELS] @ warp.astype(np.float32) + colour
    rows = levelled(rows)
    logs = rows[:, :MELS]
    if rng.random() < 0.3:
        np.maximum(logs, PEAK - rng.uniform(4.5, DECADES) / 4, out=logs)
    for start in rng.integers(MELS, size=2):
        logs[:, start : start + rng.integers(10)] = logs.mean()
    for start in rng.integers(count, size=count // 80):
        logs[start : start + rng.integers(6)] = logs.mean(axis=0)
    if rng.random() < 0.1:  # so that it does not lean on one front end's masks
        rows[:, MELS:] = 0
    return rows


def padded(said: Transcribed, silences: list[Transcribed], rng: np.random.Generator) -> Transcribed:
    """With noise or leakage before or after it, as when a breath or a rival opens the utterance."""
    rows, first, end = said.rows, said.first, said.end
    for is_before in [[True], [False], [True, False]][rng.choice(3, p=[0.55, 0.25, 0.2])]:
        margin = (rows[:first] if is_before else rows[end:])[:, :MELS].astype(np.float32)
        if len(margin) < MARGIN_ROWS[0]:
            continue
        extra = silences[rng.integers(len(silences))].rows[: rng.integers(*PADDING_ROWS)].copy()
        logs, floor = extra[:, :MELS].astype(np.float32), np.percentile(margin, 25, axis=0)
        logs += np.median(floor) - np.median(logs) + rng.uniform(0, 1.2)
        extra[:, :MELS] = np.maximum(logs - max(0, logs.max() - rows[:, :MELS].max() + 0.7), floor)
        rows = np.concatenate([extra, rows] if is_before else [rows, extra])
        end += len(extra)  # so that it counts as speech, and is not trimmed
    return Transcribed(rows, first, end, said.text)


class TranscriptLoss:
    def __init__(self, network: SecondPass, utterances: list[Transcribed]) -> None:
        self._network = network
        rng, said = np.random.default_rng(0), [u for u in utterances if u.end > u.first]
        if silences := [u for u in said if not u.text]:
            said = [padded(u, silences, rng) if rng.random() < PADDED_SHARE else u for u in said]
        self._said = sorted(said, key=self._length)
        self._odds = np.array([_odds(u.text) for u in self._said])
        self._lengths = np.array([self._length(u) for u in self._said])
        # A group holds fewer utterances the longer they are, so the long are drawn more often.
        self._group_odds = self._odds * self._lengths / (self._odds @ self._lengths)

    @staticmethod
    def _length(said: Transcribed) -> int:
        margin = sum(MARGIN_ROWS) // 2
        return min(len(said.rows), said.end + margin) - max(0, said.first - margin)

    def draw(self, rng: np.random.Generator, size: int) -> Sequence[torch.Tensor]:
        return [part for _ in range(GROUPS) for part in self._group(rng, size * GROUP_ROWS)]

    def __call__(self, drawn: Sequence[torch.Tensor]) -> torch.Tensor:
        losses = [
            functional.cross_entropy(self._network(rows, tokens, asked), wanted, reduction="sum")
            for rows, tokens, asked, wanted in batched(drawn, 4, strict=True)
        ]
        heard = sum(rows[..., 0].numel() for rows in drawn[::4])
        return torch.stack(losses).sum() * (ROWS_PER_TOKEN / heard)

    def _group(self, rng: np.random.Generator, total_rows: int) -> list[torch.Tensor]:
        """Rows, tokens, which of those are asked about, and what follows each."""
        length = rng.choice(self._lengths, p=self._group_odds)
        first, end = np.searchsorted(self._lengths, length * np.array(ALIKE))
        odds = self._odds[first:end] / self._odds[first:end].sum()
        drawn = rng.choice(len(odds), max(1, round(total_rows / length)), p=odds)
        chosen = [self._said[first + index] for index in drawn]
        count = 4 * max(2, min(250, round(length * rng.uniform(0.85, 1.1) / 4)))
        rows = torch.from_numpy(np.stack([augmented(u, count, rng) for u in chosen]))
        spell = self._network.vocabulary.tokens
        texts = [torch.tensor([*PROMPT, *spell(u.text.split()), END][:MOST_TOKENS]) for u in chosen]
        tokens = torch.nn.utils.rnn.pad_sequence(texts, batch_first=True, padding_value=IGNORED)
        wanted = tokens[:, 1:].clone()
        wanted[:, : len(PROMPT) - 1] = IGNORED
        asked = (wanted != IGNORED).flatten().nonzero()[:, 0]
        return [rows, tokens[:, :-1].clamp(min=0), asked, wanted.flatten()[asked]]
