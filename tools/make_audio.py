"""Synthesise the demo's recording and the tests' speech: python tools/make_audio.py STYLES"""

import sys
from pathlib import Path

import numpy as np
import soundfile

from rtarray.frontend.spatial.geometry import Place
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.data.corpus import active_level, spoken_span
from rtarray.lab.data.voices import Kokoro
from rtarray.lab.simulate.rooms import Room
from rtarray.lab.simulate.scenes import capsules
from rtarray.profile import load_profile

ROOT = Path(__file__).parent.parent
# Each talker's azimuth, the seed of their voice, and when they say what.
DEMO = [
    (
        60,
        101,
        [(0.5, "four one two seven."), (3.6, "nine three, five zero."), (7.4, "six eight two.")],
    ),
    (
        115,
        102,
        [
            (1.3, "I have to leave for the station soon."),
            (4.0, "eight six one five."),
            (6.9, "Thanks, we will see you there."),
        ],
    ),
]
TESTS = {
    "3590": "three five nine zero.",
    "8142": "eight one four two.",
    "7": "seven.",
    "sentence-4127": "My code is four one two seven, thank you.",
    "prose": "We went to the market for bread, and one of us had to wait for the others.",
    "no": "No.",
    "floor-3": "Floor three.",
    "double-4553": "Four double five three.",
    "21": "Twenty one.",
    "um-4127": "Four one, um, two seven.",
    "decimal": "Three point five.",
    "correction": "Four one two, no sorry, three seven.",
    "years-ago": "Twenty years ago.",
    "cancel": "Cancel.",
    "yes": "Yes.",
}
DIALOGUE = [
    (80, 103, [(0.5, "Floor twenty one, please."), (3.3, "No."), (5.0, "Twelve."), (7.3, "Yes.")])
]
# Harder than the demo: the rival starts during the first word, and a "zero" is hurried.
EARLY_RIVAL = [
    (60, 101, [DEMO[0][2][0], (3.6, "nine, three five zero."), DEMO[0][2][2]]),
    (115, 102, [(0.9, DEMO[1][2][0][1]), *DEMO[1][2][1:]]),
]


def main(styles: Path) -> None:
    voice = Kokoro(styles)

    def say(text: str, seed: int) -> np.ndarray:
        own = np.random.default_rng(seed)
        samples = voice.say(text, "en-us" if own.random() < 0.88 else "en-gb", own)
        start_s, end_s = spoken_span(samples)
        return samples[max(0, int((start_s - 0.15) * RATE_HZ)) : int((end_s + 0.15) * RATE_HZ)]

    for path, talkers in (
        ("rtarray/demo/two-talkers", DEMO),
        ("tests/data/early-rival", EARLY_RIVAL),
        ("rtarray/demo/dialogue", DIALOGUE),
    ):
        rng, places = np.random.default_rng(0), [Place(talker[0]) for talker in talkers]
        room = Room(load_profile("linear6").positions_m, places, 0, 0.3, rng)
        tracks = np.zeros((len(talkers), 10 * RATE_HZ), np.float32)
        for track, (_, seed, turns) in zip(tracks, talkers, strict=True):
            for start_s, text in turns:
                samples = say(text, seed)
                track[int(start_s * RATE_HZ) :][: len(samples)] = samples / active_level(samples)
        mix = np.sum([room.hear(source, track) for source, track in enumerate(tracks)], axis=0)
        soundfile.write(ROOT / f"{path}.flac", capsules(mix, -45, -20, rng), RATE_HZ)
    lines = ["Two synthetic talkers in a simulated room, heard by six microphones. They say:"]
    lines += [
        f"  at {deg:3} deg: {' / '.join(text for _, text in turns)}" for deg, _, turns in DEMO
    ]
    (ROOT / "rtarray/demo/two-talkers.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    for seed, (name, text) in enumerate(TESTS.items(), 200):
        soundfile.write(ROOT / f"tests/data/{name}.flac", say(text, seed) / 4, RATE_HZ)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
