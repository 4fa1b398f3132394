"""Phrases, control and the single stream: python benchmarks/dialogue.py REFEREE SCENES [PART...]

SCENES holds the referee's chatter and talker-300.

sentences   The dev split's 120 shortest sentences are said beside a rival. 90 are the phrases,
            and the others should give nothing.
chatter     False finals, with ten phrases of one word.
speed       Compiling and listening with 10 and 1,000 phrases, and the wait for `expect`.
pcm         PocketSphinx on `listen --pcm`'s stream and on one microphone, told when to listen.
"""

import importlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import msgspec
import numpy as np
import soundfile
from common import PHRASES, cpu_s, daemon, row, sphinx, wait_for

import rtarray
from rtarray.acoustic.vocabulary import DIGIT_OF
from rtarray.audio.speaker import ActiveSpeaker
from rtarray.decoding.phrases import Phrases
from rtarray.frontend.stft import RATE_HZ


def finals(wav, **settings):
    events = rtarray.transcribe(wav, wav.with_suffix(".toml"), **settings)
    return [msgspec.to_builtins(event) for event in events if event.type == "final"]


def truth_of(wav):
    return json.loads(wav.with_suffix(".json").read_text())


def sentences(_, folder):
    corpus = scenes.Corpus(referee.parent / "corpus", "dev")
    texts = {r["text"]: r for r in corpus.pools["reading"] if len(r["text"].split()) > 1}
    shortest = sorted(texts.values(), key=lambda r: len(r["text"].split()))[:120]
    shortest = list(np.random.default_rng(0).permutation(shortest))
    corpus.pools["sentences"] = shortest
    phrases = tuple(r["text"] for r in shortest[:90])
    scenes.render_all(
        "a", scenes.Scene(speech="sentences", rivals=1, phrases=phrases), corpus, folder, 0
    )
    tallies = [score.judge(truth_of(wav), finals(wav)) for wav in sorted(folder.glob("a/*.wav"))]
    words, errors = (sum(tally[key] for tally in tallies) for key in ("digits", "errors"))
    wrong = [is_wrong for tally in tallies for is_wrong in tally["wrong"]]
    row(
        "Words",
        words,
        "right, %",
        100 - 100 * errors / words,
        "wrong finals, %",
        100 * np.mean(wrong),
    )


def chatter(rendered, _):
    wavs = sorted(rendered.glob("chatter/*.wav"))
    count = sum(len(finals(wav, phrases=scenes.COMMANDS)) for wav in wavs)
    row("False finals an hour", 3600 * count / sum(truth_of(wav)["seconds"] for wav in wavs))


def speed(rendered, folder):
    wav = rendered / "talker-300/00.wav"
    Phrases(["yes"])  # which loads their parser
    row("Compiling 1,000 phrases, s", cpu_s(lambda: Phrases(PHRASES)))
    with daemon(folder, "--array", wav.with_suffix(".toml"), "--replay", wav) as (_, subscriber):
        wait_for(subscriber, lambda event: event.type == "talkers")
        waits_ms = []
        for tag in range(100):
            began = time.monotonic()
            rtarray.expect(f"ipc://{folder}/control", phrases=["yes", f"floor {tag}"])
            waits_ms.append(1000 * (time.monotonic() - began))
            time.sleep(0.1)
    row("expect, ms: median, most", float(np.median(waits_ms)), max(waits_ms))


def pcm(rendered, _):
    recognise, errors, digits = sphinx(), np.zeros(2), 0
    for wav in sorted(rendered.glob("talker-300/*.wav")):
        truth, speaker = truth_of(wav), ActiveSpeaker()
        (seat_deg,) = truth["seats_deg"]
        transcriber = rtarray.Transcriber(wav.with_suffix(".toml"), audio=True)
        transcriber.expect(sector_deg=(seat_deg - 20, seat_deg + 20))
        samples = soundfile.read(wav, dtype="float32")[0]
        stream = np.frombuffer(b"".join(map(speaker.push, transcriber.run([samples]))), "<i2")
        for said in truth["said"]:
            span = slice(
                int((said["start_s"] - 0.2) * RATE_HZ), int((said["end_s"] + 0.2) * RATE_HZ)
            )
            digits += len(said["digits"])
            for index, channel in enumerate((samples[span, 1], stream[span] / 32768)):
                heard = [DIGIT_OF[w] for w in recognise(channel / (np.abs(channel).max() + 1e-9))]
                errors[index] += score.digit_errors(said["digits"], heard)
    row("Digit error, %: one microphone, the stream", *(100 * errors / digits).tolist())


if __name__ == "__main__":
    referee = Path(sys.argv[1]).resolve()
    sys.path.insert(0, str(referee))
    scenes, score = map(importlib.import_module, ("scenes", "score"))
    for part in (sentences, chatter, speed, pcm):
        if part.__name__ in sys.argv[3:] or not sys.argv[3:]:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(sys.argv[2]), Path(scratch))
