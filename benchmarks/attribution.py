"""Where the default method's errors come from: each part is replaced by the truth, in turn.

    python benchmarks/attribution.py REFEREE SCENE...

REFEREE is the folder of the acceptance scenes' scenes.py and score.py. It takes the first three
streams of a scene with one seat, on seed 0. Each column keeps the replacements of those before it:

    places      the talkers' true places are known from the start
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
from rtarray.frontend.spatial.geometry import Place
from rtarray.frontend.spatial.talkers import Talker, Tracker
from rtarray.frontend.stft import BINS, BLOCK, Stft
from rtarray.methods import method_named
from rtarray.methods.loading import shipped_model
from rtarray.methods.pipeline import transcribe
from rtarray.profile import load_profile

STREAMS = 3


def told(azimuths_deg, distance_m):
    talkers = [
        Talker(n, 0, 0, np.zeros(1), Place(deg, distance_m), activity=0.9)
        for n, deg in enumerate(azimuths_deg, 1)
    ]
    return mock.patch.object(Tracker, "push", lambda self, _: setattr(self, "talkers", talkers))


def true_masks(mixed, clean):
    """The first talker's are true. The others share what is left, as they would have."""
    both, own = (soundfile.read(p.with_suffix(".wav"))[0][:, 1] for p in (mixed, clean))
    own *= (both @ own) / (own @ own)
    parts, stft = np.column_stack([own, both - own]).astype(np.float32), Stft(2)
    starts, classify = itertools.count(0, BLOCK), separation.classify

    def corrected(spectra, masks, slots, *rest):
        classify(spectra, masks, slots, *rest)
        if len(block := parts[(start := next(starts)) : start + BLOCK]) == BLOCK:
            powers = np.abs(stft.push(block)[..., :BINS]) ** 2
            share = powers[:, 0] / powers.sum(axis=1)
            masks[:, slots] *= ((1 - share) / np.maximum(1 - masks[:, 1], 1e-6))[:, None]
            masks[:, 1] = share

    return mock.patch.object(separation, "classify", corrected)


def without_rivals(scenes, scene):
    """Silences all but the digits, leaving the random draws, and so the rooms, as they were."""
    heard, calls = scenes.heard, itertools.count()
    return mock.patch.multiple(
        scenes,
        heard=lambda *arguments: heard(*arguments) * (next(calls) < scene.seats),
        room_noise=lambda *arguments, real=scenes.room_noise: np.nan_to_num(real(*arguments)),
        band_noise=lambda *arguments, real=scenes.band_noise: 0 * real(*arguments),
    )


def errors(judge, stem, recogniser, only_when_said=False):
    truth = json.loads(stem.with_suffix(".json").read_text())
    profile = load_profile(stem.with_suffix(".toml"))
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
    everyone = truth["seats_deg"] + truth["rivals_deg"]
    row = [errors(judge, mixed, usual)]
    with mock.patch.object(Rest, "push", return_value=False):
        with told(everyone, distance_m):
            row.append(errors(judge, mixed, usual))
        with told(everyone, distance_m), true_masks(mixed, clean):
            row.append(errors(judge, mixed, usual))
        with told(truth["seats_deg"], distance_m):
            return [*row, errors(judge, clean, usual), errors(judge, clean, credulous, True)]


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
