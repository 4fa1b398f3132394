"""Manifests, scoring, simulation and training."""

import csv
import shutil
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import DEMO, ROOT, SHARED, require

from rtarray.acoustic import phones
from rtarray.decoding.acceptance import Acceptance, Candidate, Verdict
from rtarray.errors import InputError
from rtarray.events import Final
from rtarray.lab.data.alignment import Aligner
from rtarray.lab.data.corpus import read_clip, spelt_out, spoken_span
from rtarray.lab.data.manifest import read_manifest
from rtarray.lab.data.scripts import script
from rtarray.lab.evaluate.scoring import Said, digits_in, read_truth, score
from rtarray.lab.train import targets
from rtarray.methods.loading import load_recogniser
from rtarray.methods.pipeline import messages_of
from rtarray.profile import Listening, load_profile

DATA = ROOT / "tests/data"


def manifest(folder, text, encoding="utf-8"):
    (folder / "m.tsv").write_bytes(text.replace("WAV", str(DEMO)).encode(encoding))
    return folder / "m.tsv"


def test_only_the_wanted_split_is_read(folder):
    path = manifest(folder, "path\ttext\tsplit\nWAV\tone\ttrain\nWAV\ttwo\tdev\n")
    assert [row["text"] for row in read_manifest(path, ("path", "text"), "train")] == ["one"]


def test_a_manifest_from_a_spreadsheet(folder):
    text = (
        '\r\nPath\tText \tStart (s)\t\r\nWAV\t"Four,\xa0oh 1"\t1.5\t\r\n\t\t\t\r\nWAV\t27\t3\t\r\n'
    )
    assert read_truth(manifest(folder, text, "utf-8-sig")) == {
        DEMO: [Said("401", 1.5, words=("four", "oh", "one")), Said("27", 3, words=("two", "seven"))]
    }


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("path,text,start_s\r\nWAV,4 2,1.5\r\n", "utf-8-sig"),
        ("path;text;start_s\r\nWAV;4 2;1,5\r\n", "utf-8"),
        ("path\ttext\tstart_s\r\nWAV\t4 2\t1,5\r\n", "utf-16"),
    ],
)
def test_each_way_that_a_spreadsheet_saves(folder, text, encoding):
    assert read_truth(manifest(folder, text, encoding)) == {
        DEMO: [Said("42", 1.5, words=("four", "two"))]
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path text\nWAV 1\n", "header row"),
        ("path\ttext\nnonesuch.wav\t1\n", "line 2: there is no file"),
        ("path\ttext\nWAV\t1\t2\n", "line 2: more cells"),
        ('path\ttext\nWAV\t"1\nWAV\t2\n', "quot"),
        ("path\ttext\nWAV\t1.2E+11\n", "not plain English"),
        ("path\ttext\nWAV\t4127.0\n", "not plain English"),
        ("path\ttext\tstart_s\nWAV\t1\t1,500.0\n", "give a number such as 1.5"),
        ("path\ttext\tstart_s\tend_s\nWAV\t1\t2\t1\n", "end_s"),
        ("path\ttext\tazimuth_deg\nWAV\t1\tnan\n", "give a number"),
        ("path\ttext\nWAV\t1\nWAV\t2\n", "give start_s and end_s"),
        ("path\ttext\n", "no rows"),
    ],
)
def test_manifest_refusals(folder, text, cause):
    with pytest.raises(InputError, match=cause):
        read_truth(manifest(folder, text))


def test_any_words_may_be_listed_and_what_is_no_number_must_give_nothing(folder):
    rows = ["Floor twenty-one\t0\t1", "No.\t2\t3", "double 5\t4\t5"]
    text = "path\ttext\tstart_s\tend_s\n" + "".join(f"WAV\t{row}\n" for row in rows)
    said = read_truth(manifest(folder, text))[DEMO]
    assert [item.digits for item in said] == ["21", "", "55"]
    nine = Final(talker=1, azimuth_deg=0, digits="9", confidence=1, start_s=2, end_s=3, words=[])
    scores = score([(said, [nine])], 3600, ["unclear"])
    assert (scores.strings, scores.wrong_pct.value, scores.false_digits_per_h.value) == (
        2,
        33.33,
        1,
    )
    assert scores.rejections == {"unclear": 1}


def test_acceptance_learns_from_what_the_decoder_would_publish(recognisers, torch):
    from rtarray.lab.train.acceptance import Heard, cases_of, fit_acceptance
    from rtarray.lab.train.acceptance import Said as Turn

    turns = [(60, 0.6, 2.2, "four one two seven"), (60, 3.7, 5.5, "nine three five"),
             (115, 4.1, 5.6, "eight six one five"), (60, 7.5, 8.6, "six eighty two")]  # fmt: skip
    said = [Turn(turn[0] > 90, *turn[:3], tuple(turn[3].split())) for turn in turns]
    scene, auto = Heard(list(messages_of(DEMO, load_profile("linear6"))), said), recognisers["auto"]
    cases = list(cases_of(scene, auto, auto.decide.rescore, Listening()))
    assert [is_right for _, is_right in cases] == [True, False, True, True]
    accept = Acceptance(fit_acceptance(cases))
    verdicts = [accept(Candidate(Verdict((), None), features)) for features, _ in cases]
    assert [verdict.is_accepted for verdict in verdicts] == [True, False, True, True]


def test_synthetic_scripts_hold_numbers_and_near_misses():
    texts = [spelt_out(script(np.random.default_rng(seed))[0]).split() for seed in range(300)]
    assert 0.5 < np.mean([bool(digits_in(words)) for words in texts]) < 0.8
    assert {"double", "triple", "hundred", "floor", "um", "point"} <= set(chain(*texts))


def test_scores():
    def final(digits, start_s, azimuth_deg=50):
        return Final(
            talker=1,
            azimuth_deg=azimuth_deg,
            digits=digits,
            confidence=0.9,
            start_s=start_s,
            end_s=start_s + 1,
            words=[],
        )

    said = [
        Said("123", 0, 2, 50),
        Said("4567", 3, 6, 50),
        Said("89", 7, 8, 50),
        Said("0", 9, 10, 50),
    ]
    heard = [
        final("123", 0),
        final("45", 3),
        final("67", 5),
        final("81", 7),
        final("0", 9, 120),
        final("22", 20),
    ]
    scores = score([(said, heard)], 1800)
    assert scores.confusions == {"9>1": 1, "0>-": 1}
    assert (
        scores.digit_error_pct.low
        < scores.digit_error_pct.value
        == 20
        < scores.digit_error_pct.high
    )
    assert (scores.string_error_pct.value, scores.wrong_pct.value) == (75, 50)
    assert (scores.false_digits_per_h.value, scores.false_digits_per_h.high) == (6, 17.5)
    assert [(b.results, b.right) for b in scores.calibration] == [(6, 0.167)]


def test_alignment_and_frame_classes():
    samples = read_clip(DATA / "8142.flac")
    words = Aligner().align(samples, "eight one four two")
    assert (words[0].start_s, words[-1].end_s) == pytest.approx(spoken_span(samples), abs=0.12)
    classes = targets.frame_classes(words, len(samples) // 256)
    runs = classes[np.flatnonzero(np.diff(classes, prepend=-1))]
    assert runs[runs != phones.SILENCE_CLASS].tolist() == [
        c for w in words for c in phones.CLASSES_OF[w.text]
    ]
    assert Aligner().align(samples, "eight wunn four two") == []


def test_simulate_then_evaluate(processes, folder):
    rows = [
        f"{DATA}/3590.flac\t3590",
        f"{DATA}/8142.flac\teight one four two",
        f"{DATA}/prose.flac\twe went to market",
    ]
    speech, array = (
        manifest(folder, "\n".join(["path\ttext", *rows])),
        ("--array", "respeaker-usb-4"),
    )
    made = processes.run(
        "simulate",
        folder / "out",
        *array,
        "--speech",
        speech,
        "--recordings",
        2,
        "--strings",
        2,
        "--apart",
        100,
    )
    (scores,) = processes.json("evaluate", made.stdout.strip(), *array)
    assert (scores["strings"], scores["digits"]) == (4, 16)
    assert scores["digit_error_pct"]["value"] < 15
    (scores,) = processes.json("evaluate", made.stdout.strip(), *array, "--method", "evidence")
    assert scores["digit_error_pct"]["value"] < 50
    assert "not empty" in processes.refusal("simulate", folder / "out", *array, "--speech", speech)


@pytest.mark.parametrize("option", [("--loudspeaker", 15), ("--walk", 30), ("--turn", 30)])
def test_simulated_devices_talk_and_move(option, processes, folder):
    rows = ["path\ttext", f"{DATA}/3590.flac\t3590", f"{DATA}/prose.flac\twe went to market"]
    given = ("--speech", manifest(folder, "\n".join(rows)), "--recordings", 1, "--strings", 3)
    given += ("--rt60", 0.15, "--apart", 120, *option)
    array = ("--array", "respeaker-usb-4")
    made = Path(processes.run("simulate", folder / "out", *array, *given).stdout.strip())
    loopback = soundfile.read(folder / "out/000.wav")[0][:, 5]
    azimuths = {line.split("\t")[4] for line in made.read_text().splitlines()[1:]}
    assert (loopback.any(), len(azimuths)) == (
        (True, 1) if "--loudspeaker" in option else (False, 3)
    )
    (scores,) = processes.json("evaluate", made, *array)
    assert (
        scores["digit_error_pct"]["value"] < 35
    )  # the first string may be cut by the first prompt
    assert scores["wrong_pct"]["value"] == 0


@pytest.fixture
def small_corpus(folder):
    require(SHARED.exists(), "../shared")
    with open(SHARED / "corpus/speech.tsv") as file:
        rows = [
            r
            for r in csv.DictReader(file, delimiter="\t")
            if r["speaker"][:3] == "an4" and r["split"] == "train"
        ]
    chosen = [r for r in rows if r["kind"] == "string"][:60] + [
        r for r in rows if r["kind"] == "other"
    ][:25]
    lines = [f"{SHARED}/corpus/{r['path']}\t{r['text']}\t{r['speaker']}" for r in chosen]
    return manifest(folder, "\n".join(["path\ttext\tspeaker", *lines]))


def test_training_the_evidence_method(small_corpus, processes, folder):
    model = ("--method", "evidence")
    result = processes.run(
        "train", folder / "m.npz", *model, "--speech", small_corpus, "--utterances", 300
    )
    assert result.returncode == 0, result.stderr
    events = processes.json(
        "transcribe", DEMO, "--array", "linear6", *model, "--model", folder / "m.npz"
    )
    assert any(event.get("digits") for event in events)


def test_training_the_network_resumes(small_corpus, processes, folder, torch):
    command = ("train", folder / "m.npz", "--speech", small_corpus, "--rooms", 1, "--steps")
    log = processes.run(*command, 3).stderr
    assert all(f"{name}, step 3 of 3" in log for name in ("Network", "SecondPass")), log
    trained = (folder / "m.npz").read_bytes()
    assert "step" not in processes.run(*command, 3).stderr
    assert "step 4 of 4" in processes.run(*command, 4).stderr
    assert (folder / "m.npz").read_bytes() != trained
    assert (
        processes.json("transcribe", DEMO, "--array", "linear6", "--model", folder / "m.npz")[-1][
            "state"
        ]
        == "ended"
    )


def test_adapting_labels_recordings_and_learns_them(processes, folder, torch):
    from rtarray.lab.train.examples import read_examples

    rows = [
        f"WAV\t{text}\t{span}"
        for text, span in [("9350", "3.7\t5.8\t60"), ("8615", "4.1\t5.8\t115")]
    ]
    lines = [
        row.replace("WAV", str(shutil.copy(DEMO, folder / f"{n}.flac")))
        for n in range(5)
        for row in rows
    ]
    site = manifest(folder, "\n".join(["path\ttext\tstart_s\tend_s\tazimuth_deg", *lines]))
    result = processes.run(
        "train", folder / "m.npz", "--recordings", site, "--array", "linear6", "--steps", 5
    )
    assert "Found 10 of 10 strings" in result.stderr
    classes = read_examples(folder / "m.npz.work/site-00000.npz")[1]
    runs = classes[np.flatnonzero(np.diff(classes, prepend=-1))]
    words = "nine three five zero eight six one five".split()
    assert runs[(runs >= 0) & (runs < phones.SILENCE_CLASS)].tolist() == [
        c for w in words for c in phones.CLASSES_OF[w]
    ]
    events = processes.json("transcribe", DEMO, "--array", "linear6", "--model", folder / "m.npz")
    before, after = (
        load_recogniser("auto", path).model.arrays for path in (None, folder / "m.npz")
    )
    for name, is_adapted in [
        ("widen", True),
        ("second_pass.first_line", True),
        ("acceptance_last", False),
    ]:
        assert (before[name] != after[name]).any() == is_adapted
    assert {"9350", "8615"} <= {event.get("digits") for event in events}


def test_the_papers_tables():
    from rtarray.lab.papers import common, report

    results = common.Results("Digits", "SNR, dB")
    for at, errors in [(0, 1), (0, 2), (-5, 4)]:
        results.add("BF", at, errors, 5)
    assert report.table(results).splitlines()[2::2] == [
        "| SNR, dB | 0 | -5 |",
        "| BF | 70.0 | 20.0 |",
    ]
