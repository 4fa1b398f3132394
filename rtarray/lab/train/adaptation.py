"""The networks, adapted to a site's own recordings. The first labels them, from their digits."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from rtarray.acoustic.model import Model
from rtarray.acoustic.network import STRIDE
from rtarray.acoustic.reviewer import has_reviewer
from rtarray.acoustic.vocabulary import WORDS
from rtarray.errors import InputError
from rtarray.frames import Block, Track
from rtarray.frontend.features.enhanced import WIDTH
from rtarray.frontend.spatial.geometry import degrees_apart
from rtarray.lab.evaluate.scoring import NEAR_DEG, Said, read_truth
from rtarray.lab.progress import console, track
from rtarray.lab.train.auto import fitted, fitted_reviewer
from rtarray.lab.train.examples import read_examples, save_examples
from rtarray.lab.train.hmms import forced_with_pauses
from rtarray.lab.train.network import Network
from rtarray.lab.train.targets import CLASSES_OF, IGNORED, SILENCE_CLASS, frame_at
from rtarray.methods.pipeline import messages_of
from rtarray.profile import Profile

MARGIN_S = 0.3
FEWEST_STRINGS = 10


@dataclass
class _Heard:
    first_frame: int
    azimuth_deg: float
    features: np.ndarray  # (frames, WIDTH)
    scores: np.ndarray  # (steps, the digits' classes and one for all else)
    classes: np.ndarray  # (steps,)

    def steps_of(self, said: Said) -> slice:
        times_s = said.start_s - MARGIN_S, min(said.end_s + MARGIN_S, 1e9)
        start, end = (max(0, frame_at(time_s) - self.first_frame) // STRIDE for time_s in times_s)
        return slice(start, end)


@torch.no_grad()
def _tracks(path: Path, profile: Profile, network: Network) -> list[_Heard]:
    """At first, each is labelled as the likeliest thing that is no digit."""
    pieces: dict[int, list[Track]] = defaultdict(list)
    for block in (m for m in messages_of(path, profile) if isinstance(m, Block)):
        for piece in block.tracks:
            pieces[piece.talker].append(piece)
    heard = []
    for own in pieces.values():
        features = np.frombuffer(b"".join(p.features for p in own), "<f4").reshape(-1, WIDTH)
        logs = network(torch.tensor(features)[None])[0].log_softmax(dim=1)
        scores = torch.cat(
            [logs[:, :SILENCE_CLASS], logs[:, SILENCE_CLASS:].logsumexp(1, keepdim=True)], dim=1
        )
        classes = (SILENCE_CLASS + logs[:, SILENCE_CLASS:].argmax(dim=1)).numpy()
        azimuth_deg = own[len(own) // 2].azimuth_deg
        heard.append(_Heard(own[0].first_frame, azimuth_deg, features, scores.numpy(), classes))
    return heard


def _forced(scores: np.ndarray, words: list[str]) -> tuple[float, np.ndarray]:
    """How much likelier the words are than no digit at all, and each step's class."""
    chain = np.array(
        [c for word in words for c in (SILENCE_CLASS, *CLASSES_OF[word])] + [SILENCE_CLASS]
    )
    if len(scores) < len(chain):
        return -np.inf, chain[:0]
    path = chain[forced_with_pauses(scores[:, chain], chain == SILENCE_CLASS)]
    return float((scores[np.arange(len(path)), path] - scores[:, SILENCE_CLASS]).sum()), path


def aligned(scores: np.ndarray, digits: str) -> tuple[float, np.ndarray]:
    """Like `_forced`, with each 0 as "zero" or "oh", whichever fits."""
    words = [WORDS[int(digit)] for digit in digits]
    best = _forced(scores, words)
    for index in (i for i, digit in enumerate(digits) if digit == "0"):
        other = [*words[:index], "oh", *words[index + 1 :]]
        if (tried := _forced(scores, other))[0] > best[0]:
            best, words = tried, other
    return best


def _label(said: Said, tracks: list[_Heard]) -> bool:
    """On the track that fits it best. Others near it teach nothing meanwhile."""
    near = [
        t for t in tracks
        if said.azimuth_deg is None or degrees_apart(t.azimuth_deg, said.azimuth_deg) <= NEAR_DEG
    ]  # fmt: skip
    fits = [aligned(t.scores[t.steps_of(said)], said.digits) for t in near]
    best = max(range(len(near)), key=lambda index: fits[index][0], default=None)
    is_found = best is not None and np.isfinite(fits[best][0])
    for index, heard in enumerate(near):
        classes = heard.classes[heard.steps_of(said)]
        if is_found and index == best:
            np.copyto(classes, fits[index][1], where=fits[index][1] < SILENCE_CLASS)
        elif said.azimuth_deg is not None or not is_found:
            classes[classes >= SILENCE_CLASS] = IGNORED
    return bool(is_found)


def adapt(start: Model, manifest: Path, profile: Profile, work: Path, steps: int) -> Model:
    truth, network, examples, found = read_truth(manifest), Network().eval(), [], 0
    network.adopt(start.arrays)
    for index, path in enumerate(track(list(truth), "Labelling")):
        tracks = _tracks(path, profile, network)
        found += sum(_label(said, tracks) for said in truth[path])
        if tracks:
            examples.append(work / f"site-{index:05}.npz")
            classes = [np.repeat(t.classes, STRIDE).astype(np.int8) for t in tracks]
            save_examples(examples[-1], [t.features for t in tracks], classes)
    console.print(f"Found {found} of {sum(map(len, truth.values()))} strings.")
    if found < FEWEST_STRINGS:
        raise InputError(
            f"only {found} strings were found in the recordings; give at least {FEWEST_STRINGS}, "
            "and check the array with `rtarray doctor`"
        )
    shards = list(map(read_examples, examples))
    adapted = fitted(shards, work, steps, start)
    arrays = start.arrays | adapted.export()
    if has_reviewer(arrays):
        arrays |= fitted_reviewer(shards, network, work, steps, start).export()
    return replace(start, arrays=arrays)
