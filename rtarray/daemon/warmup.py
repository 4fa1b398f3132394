"""Running every kernel once before real audio comes, since loading or compiling one takes long."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from rtarray.daemon.overdue import if_overdue
from rtarray.decoder import Decoder
from rtarray.frames import Block, Track
from rtarray.frontend import Frontend
from rtarray.methods import Recogniser
from rtarray.profile import load_profile
from rtarray.spatial.stft import BLOCK, BLOCK_FRAMES, RATE_HZ
from rtarray.speech.bands import BandModel, word_scores
from rtarray.speech.judge import clues
from rtarray.speech.viterbi import Search, Segment

PATIENCE_S = 3.0


@contextmanager
def _explained(what: str) -> Iterator[None]:
    message = f"Compiling {what} for this machine. That happens once, and can take half a minute."
    with if_overdue(PATIENCE_S, lambda: print(message, file=sys.stderr, flush=True)):
        yield
    # What the imports made stays for good, and each full collection would spend a block on it.
    gc.collect()
    gc.freeze()
    gc.enable()


def warm_frontend(method: str) -> None:
    """Kernels do not depend on the geometry. On a line, a burst on every channel is a talker."""
    profile = load_profile("linear6")
    burst = np.random.default_rng(0).normal(0, 0.1, (8 * BLOCK, 1)).astype(np.float32)
    burst[: 4 * BLOCK] = 0
    with _explained("the front end"):
        Frontend(profile, RATE_HZ, method).push(np.tile(burst, profile.channels))


def warm_decoder(recogniser: Recogniser) -> None:
    track = Track(1, 0.0, 0.0, 0, bytes(4 * 8 * BLOCK_FRAMES * recogniser.width))
    with _explained("the decoder"):
        Decoder(lambda _: recogniser).push(Block("", 1.0, recogniser.method, 0.0, 0, [track]))
        if recogniser.judge:
            recogniser.judge(clues(Search(recogniser.graph), Segment(0, -1, 0, 0.0)))
        if recogniser.reviewer:
            recogniser.reviewer(np.zeros((BLOCK_FRAMES, recogniser.width), np.float32))
        if isinstance(recogniser.acoustics, BandModel):
            word_scores(recogniser.graph, np.zeros((2, *recogniser.acoustics.shape), np.float32))
