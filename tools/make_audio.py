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
}


def main(styles: Path) -> None:
    voice, rng = Kokoro(styles), np.random.default_rng(0)

    def say(text: str, seed: int) -> np.ndarray:
        samples = voice.say(text, np.random.default_rng(seed))
        start_s, end_s = spoken_span(samples)
        return samples[max(0, int((start_s - 0.15) * RATE_HZ)) : int((end_s + 0.15) * RATE_HZ)]

    room = Room(
        load_profile("linear6").positions_m, [Place(talker[0]) for talker in DEMO], 0, 0.3, rng
    )
    tracks = np.zeros((len(DEMO), 10 * RATE_HZ), np.float32)
    for track, (_, seed, turns) in zip(tracks, DEMO, strict=True):
        for start_s, text in turns:
            samples = say(text, seed)
            track[int(start_s * RATE_HZ) :][: len(samples)] = samples / active_level(samples)
    mix = np.sum([room.hear(seat, track) for seat, track in enumerate(tracks)], axis=0)
    soundfile.write(ROOT / "rtarray/demo/two-talkers.flac", capsules(mix, -45, -20, rng), RATE_HZ)
    lines = ["Two synthetic talkers in a simulated room, heard by six microphones. They say:"]
    lines += [
        f"  at {deg:3} deg: {' / '.join(text for _, text in turns)}" for deg, _, turns in DEMO
    ]
    (ROOT / "rtarray/demo/two-talkers.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    for seed, (name, text) in enumerate(TESTS.items(), 200):
        soundfile.write(ROOT / f"tests/data/{name}.flac", say(text, seed) / 4, RATE_HZ)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
