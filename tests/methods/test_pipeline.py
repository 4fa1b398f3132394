"""Samples in, events out, in one process."""

import itertools
import json
from collections import Counter

import msgspec
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import maximum_filter1d
from support import (
    DEMO,
    DEMO_DIGITS,
    RATE,
    ROOT,
    digits,
    events_of,
    finals,
    free_field,
    line,
    profile_of,
    referee_stream,
    ring,
    speech,
)

import rtarray
from rtarray.acoustic.vocabulary import WORDS
from rtarray.decoding.decoder import Decoder
from rtarray.errors import InputError
from rtarray.events import Gap, Partial, Rejected
from rtarray.frontend.spatial.geometry import degrees_apart
from rtarray.frontend.stream import Frontend
from rtarray.methods import METHODS, method_named
from rtarray.methods.pipeline import Pipeline
from rtarray.profile import Listening, Mic, Profile, load_profile

LINEAR6 = load_profile("linear6")
TWO_TALKERS = soundfile.read(DEMO, dtype="float32")[0]
each_method = pytest.mark.parametrize("method", METHODS)


def alone(name, seconds=4):
    return free_field(LINEAR6.positions_m, seconds, [(70, 0.5, speech(name))])


@pytest.mark.parametrize("path", [DEMO, ROOT / "tests/data/early-rival.flac"])
def test_two_talkers_at_once(path, recognisers):
    events = events_of(soundfile.read(path, dtype="float32")[0], LINEAR6, recognisers["auto"])
    assert sorted(digits(events)) == DEMO_DIGITS
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    for final in finals(events):
        assert degrees_apart(final.azimuth_deg, 115 if final.digits == "8615" else 60) < 4
        assert final.start_s < final.end_s <= final.emitted_s < final.end_s + 1.4
        earlier = [
            e for e in events[: final.seq] if isinstance(e, Partial) and e.talker == final.talker
        ]
        # With the early rival, the first pass misses a digit that the second hears.
        assert earlier[-1].digits == final.digits or (path != DEMO and earlier[-1].digits)


@each_method
@pytest.mark.parametrize("rate", [16_000, 44_100])
@settings(max_examples=3)
@given(sizes=st.lists(st.integers(0, 6000), min_size=1, max_size=5).filter(lambda s: sum(s) > 100))
def test_block_size_changes_nothing(method, rate, sizes, recognisers):
    samples = soxr.resample(TWO_TALKERS[3 * RATE : 9 * RATE], RATE, rate)
    pipeline, events, start = Pipeline(LINEAR6, rate, recognisers[method]), [], 0
    for size in itertools.cycle([1, *sizes]):
        if start >= len(samples):
            break
        events += pipeline.push(samples[start : start + size])
        start += size
    assert digits(events)
    assert events + pipeline.finish() == events_of(samples, LINEAR6, recognisers[method], rate)


@each_method
@pytest.mark.parametrize("cut_s", [1.3, 3.55, 7.001])
def test_cutting_a_file_short_changes_no_earlier_result(method, cut_s, recognisers):
    whole, cut = (
        [e for e in events_of(samples, LINEAR6, recognisers[method]) if e.emitted_s < cut_s]
        for samples in (TWO_TALKERS, TWO_TALKERS[: round(cut_s * RATE)])
    )
    assert len(cut) > 5
    assert cut == whole


@each_method
@pytest.mark.parametrize("rate", [8_000, 22_050, 48_000, 96_000])
def test_sample_rates(method, rate, recognisers):
    (final,) = finals(
        events_of(soxr.resample(alone("3590"), RATE, rate), LINEAR6, recognisers[method], rate)
    )
    assert final.digits == "3590"
    assert final.start_s == pytest.approx(0.62, abs=0.15)


GEOMETRIES = {
    "pair": line(2, 0.08),
    "triangle": ring(3, 0.04),
    "ring of 16": ring(16, 0.1),
    "cube": np.array(list(np.ndindex(2, 2, 2))) * 0.06,
    "wall": np.array([[x, 0, z] for x in (0, 0.05, 0.1) for z in (1, 1.05)]),
    "line of 2 m": line(8, 2 / 7),
    "ring of 2 m": ring(6, 1.0),
    "scatter of 2 m": np.random.default_rng(0).uniform(-1, 1, (10, 3)) * [1, 0.6, 0.1],
}
# As the manual says, here these methods let some of a second talker in.
ONE_AT_A_TIME = {"subband": ("pair", "triangle"), "evidence": ("ring of 2 m",)}


@each_method
@pytest.mark.parametrize("name", GEOMETRIES)
def test_geometries(method, name, recognisers):
    sources = [(60, 0.5, speech("3590")), (125, 2.4, speech("8142"))]
    if name in ONE_AT_A_TIME.get(method, ()):
        sources = sources[:1]
    samples = free_field(GEOMETRIES[name], 5, sources, distance=2.0)
    found = finals(events_of(samples, profile_of(GEOMETRIES[name]), recognisers[method]))
    assert [final.digits for final in found] == ["3590", "8142"][: len(sources)]
    assert (
        degrees_apart([final.azimuth_deg for final in found], [s[0] for s in sources]) < 6
    ).all()


def test_microphones_on_any_channels(recognisers):
    channels = [7, 0, 3, 8, 1, 5]
    samples = np.random.default_rng(0).uniform(-1, 1, (len(TWO_TALKERS), 9)).astype(np.float32)
    samples[:, channels] = TWO_TALKERS
    mics = tuple(
        Mic(channel, mic.position_m) for channel, mic in zip(channels, LINEAR6.mics, strict=True)
    )
    shuffled = events_of(samples, Profile("linear6", 9, mics), recognisers["auto"])
    assert finals(shuffled) == finals(events_of(TWO_TALKERS, LINEAR6, recognisers["auto"]))


@each_method
@pytest.mark.parametrize("fault", ["nan", "infinity", "zeros", "offset", "quiet", "dead"])
def test_bad_samples_poison_nothing(method, fault, recognisers):
    samples = free_field(LINEAR6.positions_m, 8, [(70, 0.3, speech("7")), (70, 5, speech("3590"))])
    if fault in ("nan", "infinity", "zeros"):
        samples[2 * RATE : 4 * RATE] = {"nan": np.nan, "infinity": np.inf, "zeros": 0}[fault]
    samples = samples * (0.003 if fault == "quiet" else 1) + (0.2 if fault == "offset" else 0)
    samples[:, 2] *= fault != "dead"
    assert digits(events_of(samples, LINEAR6, recognisers[method]))[-1] == "3590"


def test_after_a_long_silence_a_string_is_heard_as_at_first(recognisers):
    pipeline, hiss = (
        Pipeline(LINEAR6, RATE, recognisers["auto"]),
        free_field(LINEAR6.positions_m, 8, []),
    )
    first, last = finals(pipeline.run([alone("3590"), *[hiss] * 40, alone("3590")]))
    assert first.digits == last.digits == "3590"
    assert last.start_s - first.start_s == pytest.approx(324, abs=0.04)
    assert last.confidence == pytest.approx(first.confidence, abs=0.1)


def test_the_offset_turns_every_direction(recognisers):
    turned = msgspec.structs.replace(LINEAR6, azimuth_offset_deg=-90)
    (final,) = finals(events_of(alone("3590"), turned, recognisers["auto"]))
    assert final.azimuth_deg == pytest.approx(340, abs=3)


def test_an_inverted_microphone_is_put_right(recognisers):
    mics = (msgspec.structs.replace(LINEAR6.mics[0], inverted=True), *LINEAR6.mics[1:])
    profile = msgspec.structs.replace(LINEAR6, mics=mics)
    assert events_of(alone("7") * profile.signs, profile, recognisers["auto"]) == events_of(
        alone("7"), LINEAR6, recognisers["auto"]
    )


@pytest.mark.parametrize(
    ("name", "expected", "text"),
    [
        ("7", "7", "seven"),
        ("sentence-4127", "4127", "my code is four one two seven thank you"),
        ("floor-3", "3", "floor three"),
        ("double-4553", "4553", "four double five three"),
        ("21", "21", "twenty one"),
        ("um-4127", "4127", "four one two seven"),
    ],
)
def test_what_is_published(name, expected, text, recognisers):
    (final,) = finals(events_of(alone(name, 7), LINEAR6, recognisers["auto"]))
    assert (final.digits, final.text, final.phrase) == (expected, text, None)
    assert [word.word for word in final.words] == text.split()
    assert all(a.start_s < a.end_s <= b.start_s for a, b in itertools.pairwise(final.words))


@pytest.mark.parametrize("name", ["no", "decimal", "correction", "years-ago", "cancel", "prose"])
def test_what_is_no_number_is_rejected_and_none_of_its_words_leave(name, recognisers):
    events = events_of(alone(name, 7), LINEAR6, recognisers["auto"])
    assert not finals(events)
    assert [e.reason for e in events if isinstance(e, Rejected)] == ["no_match"]
    assert {word.word for e in events if isinstance(e, Partial) for word in e.words} <= set(WORDS)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cancel", [("cancel", "Cancel!", "")]),
        ("no", [("no", "yes|no", "")]),
        ("floor-3", [("floor three", "(floor|level) {number} [please]", "3")]),
        ("3590", []),
        ("years-ago", []),
    ],
)
def test_phrases(name, expected):
    phrases = ["yes|no", "(floor|level) {number} [please]", "Cancel!"]
    found = finals(rtarray.Transcriber("linear6", phrases=phrases).run([alone(name)]))
    assert [(final.text, final.phrase, final.digits) for final in found] == expected
    assert all((final.emitted_s - final.end_s < 0.7) == (not final.digits) for final in found)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"phrases": ["(yes"]}, "bracket"),
        ({"phrases": ["yes"], "method": "subband"}, "only digits"),
    ],
)
def test_phrases_that_cannot_be_used_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        rtarray.Transcriber("linear6", **settings)


def test_a_string_longer_than_the_second_pass_hears_at_once(recognisers):
    said = [(70, 0.5 + 2 * k, speech(["3590", "8142"][k % 2])) for k in range(8)]
    profile = msgspec.structs.replace(LINEAR6, listening=Listening(pause_s=1.5))
    events = events_of(free_field(LINEAR6.positions_m, 19, said), profile, recognisers["auto"])
    assert digits(events) == ["35908142" * 4]


@pytest.mark.parametrize("is_gated", [False, True])
def test_a_mute_cuts_a_string_and_a_noise_gate_does_not(is_gated, recognisers):
    samples = alone("3590")
    if is_gated:
        levels = np.abs(samples[:, 0]).reshape(-1, 320).max(axis=1)
        samples *= np.repeat(maximum_filter1d(levels, 3) > 0.03 * levels.max(), 320)[:, None]
    else:
        samples[int(1.5 * RATE) :] = 0
    events = events_of(np.pad(samples, ((0, 10 * RATE), (0, 0))), LINEAR6, recognisers["auto"])
    assert digits(events) == ["3590"] * is_gated
    assert [e.reason for e in events if isinstance(e, Rejected)] == ["cut"] * (not is_gated)
    assert any("muted" in getattr(event, "detail", "") for event in events)


@pytest.mark.parametrize(("scene", "pool"), [("talker-300", "strings"), ("numbers", "numbers")])
def test_real_speech_beside_a_rival(scene, pool, folder):
    wav, profile = referee_stream(scene, folder / "stream", 12, pool)
    said = [item["digits"] for item in json.loads(wav.with_suffix(".json").read_text())["said"]]
    heard = digits(rtarray.transcribe(wav, profile))
    right = (Counter(said) & Counter(heard)).total()
    assert right >= 10
    assert len(heard) - right <= 1


@pytest.mark.parametrize(
    ("listening", "expected"),
    [
        (Listening(sector_deg=(90, 180)), ["8615"]),
        (Listening(sector_deg=(300, 90)), ["4127", "682", "9350"]),
        (Listening(ignore_deg=(55,)), ["8615"]),
        (Listening(length=4), ["4127", "8615", "9350"]),
    ],
)
def test_listening_options(listening, expected, recognisers):
    profile = msgspec.structs.replace(LINEAR6, listening=listening)
    assert sorted(digits(events_of(TWO_TALKERS, profile, recognisers["auto"]))) == expected


@pytest.mark.parametrize("lost_in", ["ring", "transport"])
def test_a_string_with_a_gap_is_withdrawn(lost_in, recognisers):
    samples = free_field(
        LINEAR6.positions_m, 7, [(70, 0.5, speech("3590")), (70, 4, speech("8142"))]
    )
    frontend, decoder = Frontend(LINEAR6, RATE, method_named("auto")), Decoder(recognisers.get)
    messages = frontend.push(samples[:20480])
    frontend.skip(2048) if lost_in == "ring" else frontend.push(samples[20480:22528])
    messages += frontend.push(samples[22528:]) + frontend.finish()
    events = [event for message in messages for event in decoder.push(message)]
    (gap,) = [event for event in events if isinstance(event, Gap)]
    assert (gap.start_s, gap.end_s) == (1.28, 1.408)
    assert (events[gap.seq - 3].digits, events[gap.seq - 2].reason) == ("", "cut")
    assert digits(events) == ["8142"]
    assert finals(events)[0].start_s == pytest.approx(4.15, abs=0.15)


@each_method
def test_no_audio_is_no_trouble(method, recognisers):
    assert events_of(TWO_TALKERS[:0], LINEAR6, recognisers[method])[-1].state == "ended"


@pytest.mark.parametrize("samples", [np.zeros(9), np.zeros((6, 99)), np.zeros((9, 6), np.uint8)])
def test_samples_of_the_wrong_kind(samples, recognisers):
    with pytest.raises(InputError, match=r"int32 of shape \(frames, 6\)"):
        Pipeline(LINEAR6, RATE, recognisers["auto"]).push(samples)
