"""What the reviewer practises on: short excerpts, many where the first network goes wrong."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from rtarray.acoustic.network import STRIDE
from rtarray.acoustic.reviewer import FEWEST_STEPS, MOST_STEPS
from rtarray.lab.progress import track
from rtarray.lab.train.batches import Batch, Shard, excerpts, is_digit
from rtarray.lab.train.confidence import room_scores
from rtarray.lab.train.network import Network
from rtarray.lab.train.targets import CLASSES_OF, IGNORED, SILENCE_CLASS

BATCH_STEPS = 800
SEARCHED_ROOMS = 500  # for the first network's mistakes
ODDS = {"digit": 0.45, "speech": 0.15, "anything": 0.1, "false": 0.18, "faint": 0.12}
WORD_OF = np.repeat(np.arange(len(CLASSES_OF)), list(map(len, CLASSES_OF.values())))


def mistakes(scores: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    """Which steps were taken for digits and are none, and which digits were only half heard."""
    words = np.exp(scores[:, :SILENCE_CLASS]) @ np.eye(len(CLASSES_OF))[WORD_OF]
    own = words[np.arange(len(words)), WORD_OF[classes.clip(0, SILENCE_CLASS - 1)]]
    nearby = maximum_filter1d(own, 7)
    may_be_digit = maximum_filter1d(is_digit(classes) | (classes == IGNORED), 9)
    return {
        "false": (words.sum(axis=1) > 0.2) & ~may_be_digit,
        "faint": is_digit(classes) & (nearby > 0.02) & (nearby < 0.7),  # less is a wrong label
    }


class Practice:
    def __init__(self, shards: list[Shard], network: Network) -> None:
        self._places: dict[str, list[tuple[Shard, np.ndarray]]] = {}
        for age, shard in enumerate(track(shards[::-1], "Finding mistakes")):
            classes = shard[1][::STRIDE]
            kinds = {
                "digit": is_digit(classes), "speech": classes > SILENCE_CLASS,
                "anything": np.full(len(classes), True),
            }  # fmt: skip
            if age < SEARCHED_ROOMS:
                kinds |= mistakes(room_scores(network.eval(), shard[0]), classes)
            for kind, is_so in kinds.items():
                if is_so.any():
                    self._places.setdefault(kind, []).append((shard, np.flatnonzero(is_so)))
        self._sizes = {
            kind: np.array([len(places) for _, places in found])
            for kind, found in self._places.items()
        }

    def batch(self, rng: np.random.Generator) -> Batch:
        steps, centres = int(rng.integers(FEWEST_STEPS - 4, MOST_STEPS + 5)), []
        odds = np.array([ODDS[kind] for kind in self._places])
        for kind in rng.choice(list(self._places), BATCH_STEPS // steps, p=odds / odds.sum()):
            sizes = self._sizes[kind]
            shard, places = self._places[kind][rng.choice(len(sizes), p=sizes / sizes.sum())]
            centres.append(
                (shard, STRIDE * int(rng.choice(places) + steps * rng.uniform(-0.25, 0.2)))
            )
        return excerpts(centres, STRIDE * steps, rng)
