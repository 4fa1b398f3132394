"""Examples from a site's own recordings. The first pass labels them, from their words."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from rtarray.acoustic.model import Model
from rtarray.acoustic.network import STRIDE
from rtarray.acoustic.phones import CLASSES_OF, SILENCE_CLASS
from rtarray.acoustic.vocabulary import DIGIT_OF
from rtarray.errors import InputError
from rtarray.frames import Block, Track, unbroken
from rtarray.frontend.features.enhanced import WIDTH
from rtarray.frontend.spatial.geometry import degrees_apart
from rtarray.frontend.stft import HOP_S, frame_edge_s
from rtarray.lab.evaluate.scoring import NEAR_DEG, Said, read_truth
from rtarray.lab.progress import console, track
from rtarray.lab.train.examples import LONGEST_S, Transcribed, cut_utterance, save_examples
from rtarray.lab.train.hmms import forced_with_pauses
from rtarray.lab.train.network import Network
from rtarray.lab.train.targets import IGNORED, frame_at
from rtarray.methods.pipeline import messages_of
from rtarray.profile import Profile

MARGIN_S = 0.3
FEWEST_STRINGS = 10


@dataclass
class _Heard:
    first_frame: int
    azimuth_deg: float
    features: np.ndarray  # (frames, WIDTH)
    beam: np.ndarray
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
    for own in (run for tracks in pieces.values() for run in unbroken(tracks, WIDTH)):
        features = np.frombuffer(b"".join(p.features for p in own), "<f4").reshape(-1, WIDTH)
        logs = network(torch.tensor(features)[None])[0].log_softmax(dim=1)
        scores = torch.cat(
            [logs[:, :SILENCE_CLASS], logs[:, SILENCE_CLASS:].logsumexp(1, keepdim=True)], dim=1
        )
        classes = (SILENCE_CLASS + logs[:, SILENCE_CLASS:].argmax(dim=1)).numpy()
        azimuth_deg = own[len(own) // 2].azimuth_deg
        beam = np.frombuffer(b"".join(p.beam for p in own), "<f4")
        heard.append(
            _Heard(own[0].first_frame, azimuth_deg, features, beam, scores.numpy(), classes)
        )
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


def aligned(scores: np.ndarray, words: list[str]) -> tuple[float, np.ndarray, list[str]]:
    """Like `_forced`, with each "zero" as that or "oh", whichever fits; and the words so."""

    def tried(words: list[str]) -> tuple[float, np.ndarray, list[str]]:
        return *_forced(scores, [word for word in words if word in DIGIT_OF]), words

    best = tried(words)
    for index in (i for i, word in enumerate(words) if word == "zero"):
        best = max(best, tried([*best[2][:index], "oh", *best[2][index + 1 :]]), key=lambda b: b[0])
    return best


def _label(said: Said, tracks: list[_Heard]) -> list[Transcribed] | None:
    """On the track that fits it best, or else None. Others near it teach nothing meanwhile."""
    near = [
        t for t in tracks
        if said.azimuth_deg is None or degrees_apart(t.azimuth_deg, said.azimuth_deg) <= NEAR_DEG
    ]  # fmt: skip
    fits = [aligned(t.scores[t.steps_of(said)], list(said.words)) for t in near]
    speech = [np.count_nonzero(t.classes[t.steps_of(said)] > SILENCE_CLASS) for t in near]
    best = max(range(len(near)), key=lambda index: (fits[index][0], speech[index]), default=-1)
    is_found = best >= 0 and np.isfinite(fits[best][0])
    for index, heard in enumerate(near):
        classes = heard.classes[heard.steps_of(said)]
        if is_found and index == best:
            np.copyto(classes, fits[index][1], where=fits[index][1] < SILENCE_CLASS)
        elif said.azimuth_deg is not None or not is_found:
            classes[classes >= SILENCE_CLASS] = IGNORED
    return _transcribed(near[best], said, fits[best][2]) if is_found else None


def _transcribed(heard: _Heard, said: Said, words: list[str]) -> list[Transcribed]:
    """Unless it is too long for the second pass to hear at once."""
    span = heard.steps_of(said)
    steps = span.start + np.flatnonzero(heard.classes[span] != SILENCE_CLASS)
    if not len(steps) or np.ptp(steps) * STRIDE * HOP_S > LONGEST_S:
        return []
    times_s = (frame_edge_s(heard.first_frame + STRIDE * int(s)) for s in (steps[0], steps[-1] + 1))
    start_s, end_s = times_s
    return [
        cut_utterance(
            heard.first_frame,
            heard.features,
            heard.beam,
            start_s,
            end_s,
            (0, np.inf),
            " ".join(words),
        )
    ]


def site_examples(start: Model, manifest: Path, profile: Profile, work: Path) -> list[Path]:
    truth, network, examples, found = read_truth(manifest), Network().eval(), [], 0
    network.adopt(start.arrays)
    for index, path in enumerate(track(list(truth), "Labelling")):
        tracks = _tracks(path, profile, network)
        labelled = [own for said in truth[path] if (own := _label(said, tracks)) is not None]
        found, utterances = found + len(labelled), [u for own in labelled for u in own]
        if tracks:
            examples.append(work / f"site-{index:05}.npz")
            classes = [np.repeat(t.classes, STRIDE).astype(np.int8) for t in tracks]
            save_examples(examples[-1], [t.features for t in tracks], classes, utterances)
    console.print(f"Found {found} of {sum(map(len, truth.values()))} strings.")
    if found < FEWEST_STRINGS:
        raise InputError(
            f"only {found} strings were found in the recordings; give at least {FEWEST_STRINGS}, "
            "and check the array with `rtarray doctor`"
        )
    return examples
