import numpy as np
import pytest
import soundfile
from support import (
    DEMO,
    RATE,
    SHARED,
    free_field,
    profile_of,
    referee_stream,
    require,
    ring,
    speech,
)

from rtarray.profile import Mic, Profile, load_profile, shipped_profiles
from rtarray.setup.doctor.examination import examine

LINEAR6 = load_profile("linear6")
HEALTHY = soundfile.read(DEMO, dtype="float32")[0]
HISS = np.random.default_rng(0).normal(size=len(HEALTHY))


def gated(samples):
    return samples * (np.convolve(samples**2, np.ones(400) / 400, "same") > 0.3 * samples.var())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: 0 * HISS, "is silent"),
        (lambda x: 1e-3 * HISS, "is dead"),
        (lambda x: 0.2 * HISS, "is noisy"),
        (lambda x: x[:, 3] + 0.02 * HISS, "is noisy"),
        (lambda x: 0.1 * x[:, 3], "dB quieter"),
        (lambda x: x[:, 1], "a copy of channel 1"),
        (lambda x: x[:, [0, 1, 2, 4, 5]].mean(axis=1), "a mix of other channels"),
        (lambda x: np.roll(x[:, 3], 640), "40 ms behind"),
        (lambda x: np.roll(x[:, 3], -160), "10 ms ahead"),
        (lambda x: gated(x[:, 3]), "pauses have been silenced"),
    ],
)
def test_a_channel_that_is_no_working_microphone(change, words):
    samples = HEALTHY.copy()
    samples[:, 3] = change(HEALTHY)
    report = examine(samples, RATE, LINEAR6)
    (problem,) = report.problems
    assert problem.startswith("Channel 3") and words in problem
    assert report.profile.mics == LINEAR6.mics[:3] + LINEAR6.mics[4:]
    assert not examine(samples, RATE, report.profile).problems


def test_clipping_and_silence():
    assert "clipped" in examine((20 * HEALTHY).clip(-1, 1), RATE, LINEAR6).problems[0]
    assert "Every microphone is silent" in examine(0 * HEALTHY, RATE, LINEAR6).problems[0]
    hiss = np.random.default_rng(0).normal(0, 1e-3, HEALTHY.shape).astype(np.float32)
    assert "Speak while" in examine(hiss, RATE, LINEAR6).problems[0]


def test_an_inverted_channel_is_mended_by_the_profile():
    samples = HEALTHY * np.float32([1, -1, 1, 1, 1, 1])
    report = examine(samples, RATE, LINEAR6)
    assert report.problems[0].startswith("Channel 1 is inverted")
    assert report.profile.signs.tolist() == [1, -1, 1, 1, 1, 1]
    assert not examine(samples, RATE, report.profile).problems


def test_a_processed_first_channel_taken_for_a_microphone():
    board = load_profile("respeaker-usb-4")
    mics = free_field(board.positions_m, 5, [(25, 0.3, speech("3590")), (25, 2.5, speech("8142"))])
    samples = np.column_stack([np.roll(mics.mean(axis=1), 400), mics, 0 * mics[:, 0]])
    naive = Profile("naive", 6, tuple(Mic(m.channel - 1, m.position_m) for m in board.mics))
    assert examine(samples, RATE, naive).profile.mics == board.mics


@pytest.mark.parametrize("name", shipped_profiles())
def test_any_shuffle_of_any_array_is_undone(name):
    positions = load_profile(name).positions_m
    sources = [(75, 0.3, speech("3590")), (75, 2.4, speech("8142")), (20, 4.5, speech("7"))]
    order = np.roll([1, 0, *np.random.default_rng(1).permutation(range(2, len(positions)))], 2)
    samples = free_field(positions, 6, sources)
    assert not examine(samples, RATE, profile_of(positions), 75).problems
    report = examine(samples[:, order], RATE, profile_of(positions), 75)
    assert report.problems
    assert [order[mic.channel] for mic in report.profile.mics] == list(range(len(positions)))


def test_a_mirrored_ring_needs_the_talkers_azimuth():
    positions = ring(6, 0.05)
    samples = free_field(positions * [1, -1, 1], 4, [(75, 0.3, speech("3590"))])
    assert not examine(samples, RATE, profile_of(positions)).problems
    assert "turned or mirrored" in examine(samples, RATE, profile_of(positions), 75).problems[0]


@pytest.mark.parametrize("scene", ["party", "ring4", "office-noise"])
def test_hard_but_healthy_scenes_pass(scene, folder):
    wav, profile = referee_stream(scene, folder / "stream", strings=3)
    samples = soundfile.read(wav, 10 * RATE, dtype="float32")[0]
    assert not examine(samples, RATE, load_profile(profile)).problems


def test_a_real_array_passes():
    require(SHARED.exists(), "../shared")
    square = profile_of(0.02285 * np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0]]))
    paths = list((SHARED / "recordings").glob("*.wav"))
    assert [examine(*soundfile.read(p, dtype="float32"), square).problems for p in paths] == [
        []
    ] * 6


def test_the_command_never_changes_its_input(processes, folder):
    assert processes.run("doctor", "--array", "linear6", "--replay", DEMO).returncode == 0
    soundfile.write(folder / "a.wav", HEALTHY[:, [0, 1, 4, 3, 2, 5]], RATE)
    processes.run("profile", "line", 6, 0.0425, "--save", folder / "mine.toml")
    command = ("doctor", "--array", folder / "mine.toml", "--replay", folder / "a.wav")
    result = processes.run(*command)
    assert result.returncode == 1
    assert "channel = 4\nposition_m = [-0.02125," in result.stdout
    assert "exists" in processes.refusal(*command, "--save", folder / "mine.toml")
