"""The second pass's tokens and their embedding, which training never changes."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from rtarray.acoustic.transformer import stored_layer
from rtarray.simd.vector import LANES

END = 0
PROMPT = (1, 2)  # Whisper's "start of transcript" and "no timestamps"

type Tokens = tuple[int, ...]


class Vocabulary:
    """Those of Whisper's tokens that hold only small letters, apostrophes and a leading space."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._spellings = arrays["spellings"].tobytes().decode().split(",")
        self.channels = arrays["embedding"].shape[1]
        self.embedding = stored_layer(arrays, "embedding", self.channels, len(self._spellings))

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {spelling: token for token, spelling in enumerate(self._spellings)}

    def vectors(self, tokens: np.ndarray) -> np.ndarray:
        panels, line = self.embedding
        return panels[tokens // LANES, :, tokens % LANES] * line[0, tokens, None]

    def words(self, tokens: Tokens) -> tuple[str, ...]:
        return tuple("".join(self._spellings[token] for token in tokens).split())

    def tokens(self, words: Iterable[str]) -> Tokens:
        return tuple(token for word in words for token in self._encode(" " + word))

    def _encode(self, text: str) -> list[int]:
        """Byte-pair encoding. Tokens are listed in the order in which they were merged."""
        ids, pieces = self._ids, [text] if text in self._ids else list(text)
        while merges := [
            (ids[pair], at)
            for at in range(len(pieces) - 1)
            if (pair := pieces[at] + pieces[at + 1]) in ids
        ]:
            at = min(merges)[1]
            pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
        return [ids[piece] for piece in pieces]
