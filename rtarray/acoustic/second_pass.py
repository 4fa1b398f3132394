"""The second pass: Whisper tiny.en, retrained on this front end's beams. It hears an utterance
whole, and gives the chance of each next token after any others.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from rtarray.acoustic.layers import log_posteriors
from rtarray.acoustic.spectrogram import INPUTS, levelled
from rtarray.acoustic.tokens import END, PROMPT, Tokens, Vocabulary
from rtarray.acoustic.transformer import (
    Layer,
    Memory,
    attended,
    gelu,
    layer_norm,
    memory_of,
    positions,
    self_attended,
    stored_layer,
    through,
    with_neighbours,
)

PREFIX = "second_pass."
BLOCKS, HIDDEN = 4, 1536
MOST_TOKENS = 64  # with the prompt
MOST_STEPS = 512  # of 20 ms


def layer_shapes(channels: int) -> dict[str, tuple[int, int]]:
    """Each matrix's inputs and outputs. A query's scale is part of its matrix."""
    square = channels, channels
    block = {"attend": (channels, 3 * channels), "merge": square}
    block |= {"widen": (channels, HIDDEN), "narrow": (HIDDEN, channels)}
    across = {"ask": square, "offer": (channels, 2 * channels), "gather": square}
    shapes = {"first": (3 * INPUTS, channels), "second": (3 * channels, channels)}
    for b in range(BLOCKS):
        shapes |= {f"encoder{b}_{name}": shape for name, shape in block.items()}
        shapes |= {f"decoder{b}_{name}": shape for name, shape in (block | across).items()}
    return shapes


def norm_names(layers: Iterable[str]) -> list[str]:
    """Each is named after the layer that it feeds, or the half that it ends."""
    return [n for n in layers if n.endswith(("attend", "ask", "widen"))] + ["encoder", "decoder"]


class SecondPass:
    """The weights, shared by every stream."""

    def __init__(self, arrays: Mapping[str, np.ndarray], vocabulary: Vocabulary) -> None:
        self.vocabulary, channels = vocabulary, vocabulary.channels
        self.layers: dict[str, Layer] = {
            name: stored_layer(arrays, PREFIX + name, *shape)
            for name, shape in layer_shapes(channels).items()
        }
        self._norms = {
            n: np.ascontiguousarray(arrays[f"{PREFIX}{n}_norm"], np.float32)
            for n in norm_names(self.layers)
        }
        self.token_positions = np.asarray(arrays[f"{PREFIX}positions"], np.float32)
        if self.token_positions.shape != (MOST_TOKENS, channels) or any(
            norm.shape != (2, channels) for norm in self._norms.values()
        ):
            raise ValueError("the second pass's arrays do not fit together")
        self._positions = positions(MOST_STEPS, channels)

    def hear(self, rows: np.ndarray) -> Transcripts:
        """An utterance's spectrogram, of 4 to 2 * MOST_STEPS rows."""
        x = levelled(rows[: len(rows) // 4 * 4])
        x = gelu(through(self.layers["first"], with_neighbours(x, 1)))
        x = gelu(through(self.layers["second"], with_neighbours(x, 2)))
        x += self._positions[: len(x)]
        for block in (f"encoder{b}_" for b in range(BLOCKS)):
            mixed = self_attended(self.after_norm(block + "attend", x))
            x += through(self.layers[block + "merge"], mixed)
            x += self.feed_forward(block, x)
        x = self.norm("encoder", x)
        offers = [through(self.layers[f"decoder{b}_offer"], x) for b in range(BLOCKS)]
        return Transcripts(self, [memory_of(offer, x.shape[1]) for offer in offers])

    def norm(self, name: str, x: np.ndarray) -> np.ndarray:
        return np.asarray(layer_norm(x, self._norms[name]))

    def after_norm(self, name: str, x: np.ndarray) -> np.ndarray:
        return through(self.layers[name], self.norm(name, x))

    def feed_forward(self, block: str, x: np.ndarray) -> np.ndarray:
        return through(self.layers[block + "narrow"], gelu(self.after_norm(block + "widen", x)))


class Transcripts:
    """The tree of what one utterance may say. Each branch is decoded once, when it is asked for.

    Fetching the weights takes longer than using them, so ask for many at a time.
    """

    def __init__(self, network: SecondPass, heard: list[Memory]) -> None:
        self._network, self._heard = network, heard
        self._past = [np.empty((0, 3 * network.vocabulary.channels), np.float32)] * BLOCKS
        self._lineage: dict[Tokens, list[int]] = {(): []}  # the rows of a node and its ancestors
        self._next: dict[Tokens, np.ndarray] = {}

    def following(self, prefixes: Iterable[Tokens]) -> list[np.ndarray]:
        """After each, the log-probability of every token."""
        paths = [PROMPT + prefix for prefix in prefixes]
        nodes = dict.fromkeys(path[: end + 1] for path in paths for end in range(len(path)))
        if new := [node for node in nodes if node not in self._next]:
            self._decode(new)
        return [self._next[path] for path in paths]

    def log_chances(self, tokens: Tokens) -> np.ndarray:
        """Of each token of a whole transcript, and of its end."""
        rows = self.following(tokens[:end] for end in range(len(tokens) + 1))
        return np.array([row[token] for row, token in zip(rows, (*tokens, END), strict=True)])

    def _decode(self, nodes: list[Tokens]) -> None:
        net, known = self._network, len(self._past[0])
        hidden = np.ones((len(nodes), known + len(nodes)), bool)
        for row, node in enumerate(nodes):
            self._lineage[node] = [*self._lineage[node[:-1]], known + row]
            hidden[row, self._lineage[node]] = False
        x = net.vocabulary.vectors(np.array([node[-1] for node in nodes]))
        x += net.token_positions[[len(node) - 1 for node in nodes]]
        for b in range(BLOCKS):
            block = f"decoder{b}_"
            self._past[b] = np.concatenate([self._past[b], net.after_norm(block + "attend", x)])
            mixed = attended(self._past[b][known:], memory_of(self._past[b], x.shape[1]), hidden)
            x += through(net.layers[block + "merge"], mixed)
            mixed = attended(net.after_norm(block + "ask", x), self._heard[b])
            x += through(net.layers[block + "gather"], mixed)
            x += net.feed_forward(block, x)
        logits = through(net.vocabulary.embedding, net.norm("decoder", x))
        scores = np.empty_like(logits)
        log_posteriors(logits, scores)
        self._next.update(zip(nodes, scores, strict=True))
