"""When the front end may rest: nothing but steady noise has been heard for a while."""

from collections import deque

import numpy as np

from rtarray.frontend.gate import Gate
from rtarray.frontend.stft import BLOCK_S
from rtarray.profile import MAX_PAUSE_S

LOOK_BACK_BLOCKS = 20  # that are heard on waking: as far back as a new talker is ever heard
AFTER_NOBODY_S, AFTER_TALKERS_S = 2.0, MAX_PAUSE_S + 1  # by when every utterance has ended


class Rest:
    """Keeps the latest blocks that were not heard, and one before them to fill the STFT."""

    def __init__(self) -> None:
        self.blocks = 0  # for which it has lasted
        self.unheard: deque[np.ndarray] = deque(maxlen=LOOK_BACK_BLOCKS + 1)
        self._gate, self._quiet_blocks = Gate(), 0

    def push(
        self, samples: np.ndarray, mics: np.ndarray, may_begin: bool, has_talkers: bool
    ) -> bool:
        """A block, and its microphones alone. Returns whether to rest through it."""
        self._quiet_blocks = 0 if self._gate.push(mics) else self._quiet_blocks + 1
        needed_s = AFTER_TALKERS_S if has_talkers else AFTER_NOBODY_S
        if self._quiet_blocks * BLOCK_S < needed_s or not (self.blocks or may_begin):
            return False
        self.blocks += 1
        self.unheard.append(samples)
        return True

    def stir(self) -> None:
        """Something that the gate cannot hear needs the front end awake."""
        self._quiet_blocks = 0

    def end(self) -> tuple[int, list[np.ndarray]]:
        """How many blocks it lasted, and the last of them."""
        ended = self.blocks, list(self.unheard)
        self.blocks = 0
        self.unheard.clear()
        return ended
