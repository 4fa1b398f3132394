"""Where the default method's errors come from: each part is replaced by the truth, in turn.

    python benchmarks/attribution.py REFEREE SCENE...

REFEREE is the folder of the acceptance scenes' scenes.py and score.py. Each column keeps the
replacements of those before it:

    finding     the talkers' true directions are known from the start
    separation  the other talkers and the noise are gone; the room and the hiss remain
    rejection   all that is said at the right time and place is taken to be digits

What is left after the last is the acoustic model's.
"""

import importlib
import io
import json
import sys
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np

from rtarray.acoustic.model import Model
from rtarray.events import Final
from rtarray.frontend.spatial.geometry import Place
from rtarray.frontend.spatial.talkers import Talker, Tracker
from rtarray.methods import method_named
from rtarray.methods.loading import shipped_model
from rtarray.methods.pipeline import transcribe
from rtarray.profile import load_profile


def told(azimuths_deg, distance_m):
    talkers = [
        Talker(n, 0, 0, np.zeros(1), Place(deg, distance_m))
        for n, deg in enumerate(azimuths_deg, 1)
    ]
    return mock.patch.object(Tracker, "push", lambda self, _: setattr(self, "talkers", talkers))


def without_rivals(scenes, scene):
    """Silences all but the digits, leaving the random draws, and so the rooms, as they were."""
    heard, calls = scenes.heard, iter(range(1000))
    return mock.patch.multiple(
        scenes,
        heard=lambda *arguments: heard(*arguments) * (next(calls) < scene.seats),
        room_noise=lambda *arguments, real=scenes.room_noise: np.nan_to_num(real(*arguments)),
        band_noise=lambda *arguments, real=scenes.band_noise: 0 * real(*arguments),
    )


def main(referee, names):
    sys.path.insert(0, str(referee))
    scenes, judge = importlib.import_module("scenes"), importlib.import_module("score").judge
    corpus, model = (
        scenes.Corpus(referee.parent / "corpus", "dev"),
        Model.read(io.BytesIO(shipped_model("auto").read_bytes())),
    )
    accept_all = replace(model, arrays=model.arrays | {"acceptance_threshold": np.zeros(())})
    usual, credulous = map(method_named("auto").recogniser, (model, accept_all))

    def errors(stem, recogniser, only_when_said=False):
        truth = json.loads(stem.with_suffix(".json").read_text())
        events = transcribe(
            stem.with_suffix(".wav"), load_profile(stem.with_suffix(".toml")), recogniser
        )
        finals = [
            msgspec.to_builtins(e)
            for e in events
            if isinstance(e, Final)
            and (
                not only_when_said
                or any(e.start_s < s["end_s"] and e.end_s > s["start_s"] for s in truth["said"])
            )
        ]
        tally = judge(truth, finals)
        return tally["errors"], tally["digits"]

    print("scene, as it is, + finding, + separation, + rejection")
    for name in names:
        scene, rng = scenes.SCENES[name], np.random.default_rng([0, zlib.crc32(name.encode())])
        rows = list(rng.permutation(corpus.pools[scene.speech]))
        count, tallies = (
            -(
                -len(rows)
                // (scenes.PER_STREAM * (1 + (scene.speech == "digits" or scene.at_once)))
            ),
            [],
        )
        for index in range(count):
            with tempfile.TemporaryDirectory() as folder, np.errstate(invalid="ignore"):
                mixed, clean, before = (
                    Path(folder, "mixed"),
                    Path(folder, "clean"),
                    rng.bit_generator.state,
                )
                with without_rivals(scenes, scene):
                    scenes.render(scene, rows[index::count], corpus, clean, rng)
                rng.bit_generator.state = before
                scenes.render(scene, rows[index::count], corpus, mixed, rng)
                truth, row = (
                    json.loads(mixed.with_suffix(".json").read_text()),
                    [errors(mixed, usual)],
                )
                with told(truth["seats_deg"] + truth["rivals_deg"], scene.distance_m):
                    row.append(errors(mixed, usual))
                with told(truth["seats_deg"], scene.distance_m):
                    row += [errors(clean, usual), errors(clean, credulous, only_when_said=True)]
            tallies.append(row)
        print(
            name,
            *(f"{100 * wrong / said:.1f}" for wrong, said in np.sum(tallies, axis=0)),
            sep=", ",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
