"""Delays in seconds of audio: from a digit to its partial, and from a string to its final.

    python benchmarks/delays.py SPEECH.tsv

One talker. A digit ends where PocketSphinx aligns it in the dry speech, and a string where it falls
25 dB under its peak.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import row, strings_of
from msgspec.structs import replace

import rtarray
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.data.alignment import Aligner
from rtarray.lab.data.corpus import read_clip, spoken_span
from rtarray.lab.simulate.recordings import Conditions, render
from rtarray.methods.loading import load_recogniser
from rtarray.methods.pipeline import Pipeline
from rtarray.profile import Listening, load_profile


def main(manifest):
    material, profile, aligner = strings_of(manifest), load_profile("linear6"), Aligner()
    by_length, delays_s = defaultdict(list), defaultdict(list)
    for index, (_, words) in enumerate(material.strings):
        by_length[len(words)].append(index)
    for seed, (length, chosen) in enumerate(2 * list(by_length.items())):
        samples, said = render(
            profile, material, chosen, Conditions(rivals=0), np.random.default_rng(seed)
        )
        usual, told = (
            list(
                Pipeline(
                    replace(profile, listening=Listening(length=n)), RATE_HZ, load_recogniser()
                ).run([samples])
            )
            for n in (None, length)
        )
        for index, string in zip(chosen, said, strict=True):

            def first_s(events, kind, digits, string=string):
                return [
                    e.emitted_s for e in events
                    if isinstance(e, kind) and e.digits.startswith(digits)
                    and abs(e.start_s - string.start_s) < 1
                ][:1]  # fmt: skip

            for name, events in (("String to final", usual), ("The same, length given", told)):
                delays_s[name] += [
                    t - string.end_s for t in first_s(events, rtarray.Final, string.digits)
                ]
            path, words = material.strings[index]
            origin_s = string.start_s - spoken_span(clip := read_clip(path))[0]
            for count, word in enumerate(aligner.align(clip, " ".join(words)), 1):
                shown_s = first_s(usual, rtarray.Partial, string.digits[:count])
                delays_s["Digit to partial"] += [t - origin_s - word.end_s for t in shown_s]
    row("Of those recognised, ms", "Count", "Median", "95th percentile")
    for name, values in delays_s.items():
        row(name, len(values), *(round(1000 * p) for p in np.percentile(values, [50, 95])))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
