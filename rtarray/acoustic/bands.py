"""Emission scores from one set of mixtures for each band, weighted by the bands' shares of speech:
equations 10 and 16 of the sub-band paper.
"""

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rtarray.acoustic.gaussians import DELTA, Mixtures, slopes
from rtarray.acoustic.network import STRIDE
from rtarray.acoustic.scorers import Separately
from rtarray.acoustic.units import SILENCE, Graph
from rtarray.acoustic.vocabulary import WORDS
from rtarray.frontend.history import History
from rtarray.simd.cache import kernel

SIDE = 12  # frames before and after a step on which its features depend
TAPS = SIDE + 1  # of those, every other one
LAYERS = ("first", "second", "last")
LEAST_SHARE = 0.25  # a share is that at the microphones, and the beam is far cleaner
SCORES_KEPT, SHARES_KEPT = 128, 2048  # steps
MARGIN_STEPS = 4  # around a lone word, within which it may be placed again


def with_slopes(window: np.ndarray) -> np.ndarray:
    """Features, slopes and slopes of slopes, at each step but for SIDE frames at either end."""
    reach = len(DELTA) - 1
    window = window[SIDE - reach : reach - SIDE]
    first = slopes(window)
    parts = [window[reach:-reach], first[reach // 2 : -reach // 2], slopes(first)]
    return np.concatenate(parts, axis=-1)[::STRIDE]


def contexts(window: np.ndarray) -> np.ndarray:
    """What surrounds each of those steps: (steps, ..., features, TAPS)."""
    return sliding_window_view(window[::STRIDE], TAPS, axis=0)


def weights_of(shares: np.ndarray) -> np.ndarray:
    """Equation 16, along the last axis."""
    shares = np.maximum(shares, LEAST_SHARE)
    return np.asarray(shares / shares.sum(axis=-1, keepdims=True))


class BandModel:
    """Each band has its mixtures, and layers that correct its features from their context, as in
    feature-space MMI. States from `emissions - 1` on are all other speech.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray], width: int, emissions: int) -> None:
        bands, self.scale = arrays["bands"], float(arrays["scale"])  # the band of each feature
        self._columns = [np.flatnonzero(bands == band) for band in np.unique(bands)]
        self._mixtures, self._layers = [], []
        for band, columns in enumerate(self._columns):
            mixtures = Mixtures(*(arrays[f"{n}{band}"] for n in ("weights", "means", "variances")))
            # Each matrix's last row is its bias.
            layers = [arrays[f"{name}{band}"].astype(np.float32) for name in LAYERS]
            inputs = [TAPS * len(columns), *(layer.shape[-1] for layer in layers)]
            self._mixtures.append(mixtures)
            self._layers.append(layers)
            if (
                bands.shape not in ((width,), (width - 2 * len(self._columns),))
                or [layer.shape[:-1] for layer in layers] != [(n + 1,) for n in inputs[:-1]]
                or not inputs[-1] == mixtures.features == 3 * len(columns)
                or not emissions <= mixtures.states == self._mixtures[0].states
            ):
                raise ValueError("the arrays do not fit the features or the units")
        self.width = len(bands)  # older models have one share for each band, not three
        self.shape, self.emissions = (len(self._columns), self._mixtures[0].states), emissions

    def score(self, window: np.ndarray) -> np.ndarray:
        """Log-likelihoods (steps, bands, states) of the steps of `with_slopes`."""
        vectors, around, scores = with_slopes(window), contexts(window), []
        vectors = vectors.reshape(len(vectors), 3, -1)
        for mixtures, layers, columns in zip(
            self._mixtures, self._layers, self._columns, strict=True
        ):
            x = around[:, columns].reshape(len(around), -1)
            for layer in layers:
                x = (x if layer is layers[0] else np.maximum(x, 0)) @ layer[:-1] + layer[-1]
            scores.append(mixtures.score_plainly(vectors[..., columns].reshape(x.shape) + x))
        return self.scale * np.stack(scores, axis=1)

    def scorer(self) -> BandScorers:
        return BandScorers(lambda: BandScorer(self), STRIDE)


class BandScorer:
    """One talker's state. The last features are the bands' shares."""

    def __init__(self, model: BandModel) -> None:
        self._model, self._steps = model, 0
        self._recent: np.ndarray | None = None
        self._scores = History(SCORES_KEPT, model.shape)
        self._shares = History(SHARES_KEPT, model.shape[:1])

    def push(self, features: np.ndarray) -> np.ndarray:
        """Weighted frame by frame."""
        features = features[:, : self._model.width]
        window = np.concatenate(
            [features[[0] * SIDE] if self._recent is None else self._recent, features]
        )
        self._recent = window[-2 * SIDE :]
        if len(window) <= 2 * SIDE:
            return np.empty((0, self._model.emissions), np.float32)
        scores, shares = (
            self._model.score(window),
            window[SIDE:-SIDE:STRIDE, -self._model.shape[0] :],
        )
        for history, values in ((self._scores, scores), (self._shares, shares)):
            history.extend(len(values[-SCORES_KEPT:]))[:] = values[-SCORES_KEPT:]
        self._steps += len(scores)
        weighted, other = (weights_of(shares)[:, None] @ scores)[:, 0], self._model.emissions - 1
        weighted[:, other] = np.logaddexp.reduce(weighted[:, other:], axis=1)
        return np.ascontiguousarray(weighted[:, : other + 1])

    def weights(self, start: int, end: int) -> np.ndarray:
        """The bands' weights for the word between those steps."""
        shares = self._shares.last(min(SHARES_KEPT, max(1, self._steps - start)))
        return weights_of(shares[: max(1, end - start)].mean(axis=0))

    def lone_word(self, graph: Graph, start: int, end: int) -> str:
        """Searched again, with one set of weights for the whole word."""
        back = min(SCORES_KEPT, self._steps, self._steps - start + MARGIN_STEPS)
        scores = self._scores.last(back)[: max(0, end - self._steps + back) + MARGIN_STEPS]
        weighted = self.weights(start, end)[None].astype(np.float32) @ scores
        return WORDS[int(word_scores(graph, weighted).argmax())]


class BandScorers(Separately[BandScorer]):
    def band_weights(self, talker: int, start: int, end: int) -> np.ndarray:
        return self.of[talker].weights(start, end)

    def lone_word(self, talker: int, graph: Graph, start: int, end: int) -> str:
        return self.of[talker].lone_word(graph, start, end)


def word_scores(graph: Graph, scores: np.ndarray) -> np.ndarray:
    """The log-likelihood of each of WORDS, alone between silences, in each band: (bands, words)."""
    names = [unit.name for unit in graph.units]
    spans = np.array([graph.edges[names.index(name) :][:2] for name in WORDS])
    silence = graph.emissions[graph.edges[names.index(SILENCE)]]
    return np.asarray(_word_scores(scores, spans, graph.emissions, graph.moves, silence))


@kernel
def _word_scores(
    scores: np.ndarray, spans: np.ndarray, emissions: np.ndarray, moves: np.ndarray, silence: int
) -> np.ndarray:
    frames, bands, _ = scores.shape
    out = np.empty((bands, len(spans)))
    for band in range(bands):
        for word in range(len(spans)):
            first, end = spans[word]
            before, after, inside = 0.0, -1e9, np.full(end - first, -1e9)
            for t in range(frames):
                after = max(after, inside[-1] + moves[1, end - 1]) + scores[t, band, silence]
                for s in range(end - 1, first - 1, -1):
                    moved = inside[s - first - 1] + moves[1, s - 1] if s > first else before
                    stayed = inside[s - first] + moves[0, s]
                    inside[s - first] = max(moved, stayed) + scores[t, band, emissions[s]]
                before += scores[t, band, silence]
            out[band, word] = max(after, inside[-1])
    return out
