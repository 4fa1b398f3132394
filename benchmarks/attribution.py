"""Where the default method's errors come from: each part is replaced by the truth, in turn.

    python benchmarks/attribution.py REFEREE SCENE...

REFEREE is the folder of the acceptance scenes' scenes.py and score.py. It takes the first three
streams of a scene with one seat, on seed 0. Each column keeps the replacements of those before it:

    places      the talker's true place is known from the start
    masks       so is the talker's share of every bin. This is the front end's ceiling
    separation  the other talkers and the noise are gone; the room and the hiss remain
    rejection   every number that is heard at the right time and place is published

What is left after the last is the acoustic models'.
"""

import importlib
import io
import itertools
import json
import sys
import tempfile
import zlib
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np
import soundfile

from rtarray.acoustic.model import Model
from rtarray.events import Final
from rtarray.frontend.rest import Rest
from rtarray.frontend.spatial import separation
from rtarray.frontend.spatial.geometry import direction
from rtarray.frontend.stft import BINS, BLOCK, Stft
from rtarray.methods import method_named
from rtarray.methods.loading import shipped_model
from rtarray.methods.pipeline import transcribe
from rtarray.profile import load_profile

STREAMS = 3


def pinned(profile, azimuth_deg, distance_m):
    """Other sources are still found and followed."""
    point_m = profile.positions_m.mean(axis=0) + distance_m * direction(azimuth_deg, 0)
    listening = msgspec.structs.replace(profile.listening, position_m=tuple(point_m.tolist()))
    return msgspec.structs.replace(profile, listening=listening)


@contextmanager
def true_masks(mixed, clean):
    """The first talker's are true. The others share what is left, as they would have."""
    both, own = (soundfile.read(p.with_suffix(".wav"))[0][:, 1] for p in (mixed, clean))
    own *= (both @ own) / (own @ own)
    parts, stft = np.column_stack([own, both - own]).astype(np.float32), Stft(2)
    blocks = np.split(parts[: len(parts) // BLOCK * BLOCK], len(parts) // BLOCK)
    powers = [np.abs(stft.push(block)[..., :BINS]) ** 2 for block in blocks]
    classify, rewind, at = separation.classify, separation.Separator._rewind, 0

    def rewound(separator, newcomers):
        nonlocal at
        at = rewind(separator, newcomers)
        return at

    def corrected(spectra, masks, slots, *rest):
        nonlocal at
        classify(spectra, masks, slots, *rest)
        if at < len(powers):
            share = powers[at][:, 0] / powers[at].sum(axis=1)
            masks[:, slots] *= ((1 - share) / np.maximum(1 - masks[:, 1], 1e-6))[:, None]
            masks[:, 1] = share
        at += 1

    with (
        mock.patch.object(separation, "classify", corrected),
        mock.patch.object(separation.Separator, "_rewind", rewound),
        mock.patch.object(Rest, "push", return_value=False),
    ):
        yield


def without_rivals(scenes, scene):
    """Silences all but the digits, leaving the random draws, and so the rooms, as they were."""
    heard, calls = scenes.heard, itertools.count()
    return mock.patch.multiple(
        scenes,
        heard=lambda *arguments: heard(*arguments) * (next(calls) < scene.seats),
        room_noise=lambda *arguments, real=scenes.room_noise: np.nan_to_num(real(*arguments)),
        band_noise=lambda *arguments, real=scenes.band_noise: 0 * real(*arguments),
    )


def errors(judge, stem, profile, recogniser, only_when_said=False):
    truth = json.loads(stem.with_suffix(".json").read_text())
    finals = [
        msgspec.to_builtins(e)
        for e in transcribe(stem.with_suffix(".wav"), profile, recogniser)
        if isinstance(e, Final)
        and (
            not only_when_said
            or any(e.start_s < s["end_s"] and e.end_s > s["start_s"] for s in truth["said"])
        )
    ]
    tally = judge(truth, finals)
    return tally["errors"], tally["digits"]


def columns(judge, mixed, clean, distance_m, usual, credulous):
    truth = json.loads(mixed.with_suffix(".json").read_text())
    profile = load_profile(mixed.with_suffix(".toml"))
    placed = pinned(profile, truth["seats_deg"][0], distance_m)
    row = [errors(judge, mixed, known, usual) for known in (profile, placed)]
    with true_masks(mixed, clean):
        row.append(errors(judge, mixed, placed, usual))
    return [
        *row,
        errors(judge, clean, placed, usual),
        errors(judge, clean, placed, credulous, True),
    ]


def main(referee, names):
    sys.path.insert(0, str(referee))
    scenes, judge = importlib.import_module("scenes"), importlib.import_module("score").judge
    corpus = scenes.Corpus(referee.parent / "corpus", "dev")
    model = Model.read(io.BytesIO(shipped_model("auto").read_bytes()))
    accept_all = replace(model, arrays=model.arrays | {"acceptance_threshold": np.zeros(())})
    recognisers = list(map(method_named("auto").recogniser, (model, accept_all)))
    print("scene, as it is, + places, + masks, + separation, + rejection")
    for name in names:
        scene, rng = scenes.SCENES[name], np.random.default_rng([0, zlib.crc32(name.encode())])
        rows, tallies = list(rng.permutation(corpus.pools[scene.speech])), []
        count = -(-len(rows) // (scenes.PER_STREAM * (1 + (scene.speech == "digits"))))
        for index in range(STREAMS):
            with tempfile.TemporaryDirectory() as folder, np.errstate(invalid="ignore"):
                mixed, clean = Path(folder, "mixed"), Path(folder, "clean")
                before = rng.bit_generator.state
                with without_rivals(scenes, scene):
                    scenes.render(scene, rows[index::count], corpus, clean, rng)
                rng.bit_generator.state = before
                scenes.render(scene, rows[index::count], corpus, mixed, rng)
                tallies.append(columns(judge, mixed, clean, scene.distance_m, *recognisers))
        shares = (f"{100 * wrong / said:.1f}" for wrong, said in np.sum(tallies, axis=0))
        print(name, *shares, sep=", ", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
