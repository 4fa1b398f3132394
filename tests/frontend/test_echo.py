import numpy as np
import pytest
import scipy.signal
from msgspec.structs import replace
from support import RATE, complex_noise, digits, events_of, free_field, speech

from rtarray.errors import InputError
from rtarray.events import Partial
from rtarray.frontend import echo_path
from rtarray.frontend.echo import EchoCanceller
from rtarray.frontend.stft import BINS, BLOCK, QUIETEST_POWER, Stft
from rtarray.profile import as_toml, checked, load_profile
from rtarray.setup.doctor.examination import examine

BOARD = load_profile("respeaker-usb-4")
PROMPT = np.concatenate([speech(name) for name in ("sentence-4127", "8142", "prose", "7") * 2])
PROMPT *= 0.8 / np.abs(PROMPT).max()
SECONDS = len(PROMPT) / RATE


def echo_of(sent, delay_s=0.02, seed=0):
    """From under the array, distorted, with a tail, and 20 dB over a talker."""
    rng, played = np.random.default_rng(seed), np.tanh(sent)
    direct = free_field(BOARD.positions_m, SECONDS, [(40 + 90 * seed, delay_s, played)], 0.15)
    tails = 0.004 * rng.normal(size=(2400, 4)) * np.exp(-np.arange(2400) / 500)[:, None]
    echo = direct + scipy.signal.oaconvolve(direct, tails, axes=0)[: len(direct)]
    return 0.2 * echo / echo.std()


def board(mics, sent):
    return np.column_stack([0 * mics[:, 0], mics, sent[: len(mics)]]).astype(np.float32)


def customer(start_s):
    return free_field(BOARD.positions_m, SECONDS, [(40, start_s, speech("3590"))])


@pytest.fixture
def auto(recognisers):
    return recognisers["auto"]


def cancelled(mics, loopback, used=lambda block: [0, 1, 2, 3]):
    stft, canceller = Stft(4), EchoCanceller(4, loopback.shape[1])
    before, after = [], []
    for block, start in enumerate(range(0, len(mics) - BLOCK, BLOCK)):
        span = slice(start, start + BLOCK)
        before.append(stft.push(mics[span].astype(np.float32)))
        after.append(canceller.push(before[-1], loopback[span].astype(np.float32), used(block)))
    return np.array(before)[..., :BINS], np.array(after)[..., :BINS]


def ratio_db(first, second):
    return 10 * np.log10((np.abs(first) ** 2).sum() / (np.abs(second) ** 2).sum())


def test_the_filter_is_weighted_least_squares():
    rng, path, f = np.random.default_rng(0), echo_path.EchoPath(2, 1), 37
    played, heard = complex_noise(rng, 140, 3, BINS + 2), complex_noise(rng, 140, 2, BINS)
    heard += 3 * np.roll(played, 2, axis=0)[:, :1, 1:-1]
    shares, gains = np.float32([0.5, 0.5]), np.array([4.0, 2.0, 1.0])
    ages, channels, firsts = path._regressors.T
    outer, cross = np.zeros((len(ages),) * 2), np.zeros((len(ages), 2))
    for end in range(20, 140, 4):
        echo, variance = path.push(heard[end - 4 : end], played[:end], shares, gains)
        x = np.array([played[t - ages, channels, firsts + f] for t in range(end - 4, end)])
        d = heard[end - 4 : end, :, f]
        loaded = outer + np.diag(echo_path.RIDGE * outer.diagonal() + 1 / gains[channels])
        y = x @ np.linalg.solve(loaded, cross)
        np.testing.assert_allclose(echo[..., f], y, atol=2e-3)
        expected = np.einsum("ti,it->t", x, np.linalg.solve(loaded, x.conj().T)).real
        np.testing.assert_allclose(variance[:, f], expected, rtol=2e-3)
        noise = (np.abs(d - y) ** 2 + echo_path.MODEL_ERROR * np.abs(y) ** 2).mean(axis=1)
        weighted = x.conj().T / (noise + QUIETEST_POWER)
        outer = echo_path.FORGETTING * outer + weighted @ x
        cross = echo_path.FORGETTING * cross + weighted @ d
    assert ratio_db(echo, heard[end - 4 : end] - echo) > 5


@pytest.mark.parametrize("delay_s", [0.0, 0.02, 0.25])
def test_the_customer_is_heard_over_the_prompt_and_the_prompt_never(auto, delay_s):
    samples = board(echo_of(PROMPT, delay_s) + customer(4), PROMPT)
    events = events_of(samples, BOARD, auto)
    assert digits(events) == ["3590"]
    assert all(event.start_s > 3.5 for event in events if isinstance(event, Partial))


@pytest.mark.parametrize(
    "before", [0 * echo_of(PROMPT), 0.4 * echo_of(PROMPT), echo_of(PROMPT, 0.1, seed=1)]
)
def test_the_prompt_is_not_published_when_the_path_changes(auto, before):
    echo, change = echo_of(PROMPT), len(speech("sentence-4127"))
    echo[:change] = before[:change]
    assert digits(events_of(board(echo + customer(SECONDS - 4), PROMPT), BOARD, auto)) == ["3590"]


def test_two_loudspeakers():
    left, right = PROMPT, np.roll(PROMPT, 3 * RATE)
    mics = echo_of(left) + echo_of(right, seed=1)
    before, after = cancelled(mics, np.column_stack([left, right]))
    assert ratio_db(before, after) > 30


def test_a_loopback_that_is_not_heard_does_no_harm_and_a_silent_one_nothing():
    before, after = cancelled(customer(4), PROMPT[:, None])
    assert ratio_db(before[30:], (after - before)[30:]) > 25
    assert np.array_equal(*cancelled(customer(4), 0 * PROMPT[:, None]))


def test_a_microphone_that_fails_and_returns_keeps_its_filter():
    mics = echo_of(PROMPT)
    mics[80 * BLOCK : 120 * BLOCK, 0] = 0
    before, after = cancelled(mics, PROMPT[:, None], lambda b: [0, 1, 2, 3][90 < b < 124 :])
    assert ratio_db(before[84:120, :, 1:], after[84:120]) > 30
    assert ratio_db(before[124:140], after[124:140]) > 30


def test_the_doctor_finds_the_loopback():
    samples = board(0.3 * echo_of(PROMPT) + customer(4), PROMPT)
    report = examine(samples, RATE, replace(BOARD, loopback=()))
    assert report.problems[0].startswith("Channel 5 is the device's own sound, 20 ms before")
    assert report.profile == BOARD and "loopback = [5]" in as_toml(report.profile)
    assert not examine(samples, RATE, BOARD).problems
    late = board(0.3 * echo_of(PROMPT, 0.35), PROMPT)
    assert "cannot be cancelled" in examine(late, RATE, BOARD).problems[0]


@pytest.mark.parametrize(
    ("loopback", "words"),
    [([1], "a microphone's"), ([5, 5], "twice"), ([6], "count from 0"), ([0, 5, 4], "length <= 2")],
)
def test_a_loopback_that_cannot_be(loopback, words):
    mics = [{"channel": mic.channel, "position_m": mic.position_m} for mic in BOARD.mics]
    with pytest.raises(InputError, match=words):
        checked({"name": "a", "channels": 6, "mics": mics, "loopback": loopback}, "a")
