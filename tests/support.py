"""Signals, processes and subscribers for the tests."""

import importlib.util
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import numpy as np
import pytest
import scipy.special
import soundfile
import zmq

from rtarray.events import Final
from rtarray.methods.pipeline import Pipeline
from rtarray.profile import Mic, Profile

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
DEMO = ROOT / "rtarray/demo/two-talkers.flac"
DEMO_DIGITS = ["4127", "682", "8615", "9350"]
RATE = 16_000


def require(is_there, what):
    """Skip for want of something, except in CI."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def complex_noise(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(np.complex64)


def unsplit(array):
    """SPLIT (tiles, ...) as complex (bins, ...)."""
    values = np.moveaxis(array["real"] + 1j * array["imag"], -1, 1)
    return values.reshape(-1, *values.shape[2:])


def collapsed(logits, emissions):
    scores = scipy.special.log_softmax(logits, axis=1)
    return np.column_stack(
        [scores[:, : emissions - 1], scipy.special.logsumexp(scores[:, emissions - 1 :], axis=1)]
    )


def normalised(x):
    return (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)


def assert_close_in_8_bits(found, literal):
    """Log posteriors from a network that rounds the input of each layer."""
    errors = np.abs(np.subtract(found, literal))
    assert errors.mean() < 0.05, errors.mean()
    assert errors.max() < 0.3, errors.max()


def line(mics, spacing):
    return np.array([[(m - (mics - 1) / 2) * spacing, 0, 0] for m in range(mics)])


def ring(mics, radius):
    turns = 2 * np.pi * np.arange(mics) / mics
    return radius * np.column_stack([np.cos(turns), np.sin(turns), 0 * turns])


def profile_of(positions, **keys):
    mics = tuple(Mic(c, tuple(p)) for c, p in enumerate(np.asarray(positions, float).tolist()))
    return Profile("test", len(mics), mics, **keys)


def speech(name):
    samples = soundfile.read(ROOT / f"tests/data/{name}.flac")[0]
    return 0.02 * samples / samples.std()


def free_field(positions, seconds, sources, distance=1.5):
    """(samples, mics) of sources (azimuth, start in seconds, samples), with a little hiss."""
    length = int(seconds * RATE)
    mix = np.random.default_rng(0).normal(0, 1e-4, (length, len(positions)))
    for azimuth, start_s, samples in sources:
        point = distance * np.array([np.cos(np.deg2rad(azimuth)), np.sin(np.deg2rad(azimuth)), 0])
        ranges = np.linalg.norm(positions - np.mean(positions, axis=0) - point, axis=1)
        size = len(samples) + 512
        shifts = np.exp(-2j * np.pi * np.fft.rfftfreq(size, 1 / RATE)[:, None] * ranges / 343)
        image = np.fft.irfft(np.fft.rfft(samples, size)[:, None] * shifts, size, axis=0)
        span = mix[int(start_s * RATE) :][:size]
        span += image[: len(span)] * distance / ranges
    return mix.astype(np.float32)


def events_of(samples, profile, recogniser, rate=RATE):
    pipeline = Pipeline(profile, rate, recogniser)
    return pipeline.push(samples) + pipeline.finish()


def finals(events):
    return [event for event in events if isinstance(event, Final)]


def digits(events):
    return [event.digits for event in finals(events)]


class Processes(ExitStack):
    def __init__(self, env):
        super().__init__()
        self.env = env

    def start(self, *arguments, **options):
        return self.program(sys.executable, "-m", "rtarray", *arguments, **options)

    def program(self, *command, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": self.env} | options
        process = self.enter_context(
            subprocess.Popen(list(map(str, command)), text=True, **options)
        )
        self.callback(process.kill)
        return process

    def run(self, *arguments, **options):
        process = self.start(*arguments, **options)
        output = process.communicate(timeout=240)
        return subprocess.CompletedProcess(arguments, process.returncode, *output)

    def json(self, *arguments, **options):
        result = self.run(*arguments, "--json", **options)
        assert result.returncode == 0, result.stderr
        return [json.loads(row) for row in result.stdout.splitlines()]

    def refusal(self, *arguments):
        """The one line with which a command refuses its input."""
        result = self.run(*arguments)
        assert result.returncode == 2, result.stderr
        (message,) = [row for row in result.stderr.splitlines() if not row.startswith("ALSA lib")]
        assert message.startswith("rtarray: ")
        assert "; " in message, "it names no cure"
        return message


@contextmanager
def plain_subscriber(endpoint):
    """Nothing but pyzmq. Yields a function that gathers events up to one that passes a test."""
    with zmq.Context() as context, context.socket(zmq.SUB) as sub:
        sub.linger = 0
        sub.subscribe(b"")
        sub.connect(endpoint)

        def until(is_last, timeout_s=45):
            events, deadline = [], time.monotonic() + timeout_s
            while not events or not is_last(events[-1]):
                assert sub.poll(max(0, int(1000 * (deadline - time.monotonic())))), events[-3:]
                kind, body = sub.recv_multipart()
                events.append(json.loads(body))
                assert events[-1]["type"] == kind.decode()
            return events

        yield until


def taken_until(subscriber, is_last, timeout_s=45):
    """The same from rtarray's own subscriber."""
    events, deadline = [], time.monotonic() + timeout_s
    while not events or not is_last(events[-1]):
        event = subscriber.receive(max(0, deadline - time.monotonic()))
        assert event, events[-3:]
        events.append(msgspec.to_builtins(event))
    return events


@contextmanager
def talking_to(processes, *options):
    """A capture that hears each clip of tests/data that it is given, and then quiet."""
    raw = ("--replay", "-", "--raw", "FLOAT_LE", RATE, "--speed", 0)
    capture = processes.start(
        "capture", "--array", "linear6", *raw, *options, stdin=subprocess.PIPE
    )

    def say(name, azimuth_deg=70):
        said = [(azimuth_deg, 0.6, speech(name))]
        samples = free_field(line(6, 0.0425), 2.6 + len(said[0][2]) / RATE, said)
        capture.stdin.buffer.write(samples.tobytes())
        capture.stdin.flush()

    yield say
    capture.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def referee_stream(scene, stem, strings=4, pool="strings"):
    require(SHARED.exists(), "../shared")
    spec = importlib.util.spec_from_file_location("scenes", SHARED / "referee/scenes.py")
    sys.modules["scenes"] = scenes = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(scenes)
    corpus = scenes.Corpus(SHARED / "corpus", "dev")
    rows = corpus.pools[pool][:strings]
    scenes.render(scenes.SCENES[scene], rows, corpus, stem, np.random.default_rng(0))
    return stem.with_suffix(".wav"), stem.with_suffix(".toml")


def of_type(name):
    return lambda event: event["type"] == name


def state(name):
    return lambda event: event.get("state") == name


def results(events, until_s=np.inf):
    """What must not depend on how the audio came."""
    keys = ("digits", "talker", "azimuth_deg", "start_s", "end_s", "emitted_s", "confidence")
    return [
        [e[k] for k in keys] for e in events if e["type"] == "final" and e["emitted_s"] < until_s
    ]
