import ctypes.util
import fcntl
import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

import hypothesis
import pytest
import soundfile
from support import DEMO, Processes, plain_subscriber, require
from virtual_array import VirtualArray

from rtarray.daemon.warmup import warm_decoder, warm_frontend
from rtarray.methods import METHODS
from rtarray.methods.loading import load_recogniser

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def recognisers():
    """Every method's model, with its kernels compiled, so that no test's process waits for that."""
    loaded = {method: load_recogniser(method) for method in METHODS}
    with open(__file__) as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # one worker compiles, and the others load that
        for method, recogniser in loaded.items():
            warm_frontend(method)
            warm_decoder(recogniser)
    return loaded


@pytest.fixture
def torch():
    require(importlib.util.find_spec("torch"), "PyTorch")
    return importlib.import_module("torch")


@pytest.fixture
def folder():
    """Shorter than tmp_path, as a socket's path must be."""
    path = Path(tempfile.mkdtemp(prefix="rt"))
    yield path
    shutil.rmtree(path)


@pytest.fixture
def processes(folder, recognisers):
    """Starts `rtarray` commands, with a runtime folder of their own."""
    # OpenMP's threads spin, and would starve the other workers' tests.
    env = os.environ | {"XDG_RUNTIME_DIR": str(folder), "OMP_NUM_THREADS": "1"}
    with Processes(env) as started:
        yield started


@pytest.fixture
def plug_in(processes, folder):
    has_tools = shutil.which("gcc") and Path("/usr/include/alsa").exists()
    require(
        has_tools and ctypes.util.find_library("portaudio"), "gcc, libasound2-dev and libportaudio2"
    )

    def plug_in(path=DEMO, speed=1):
        array = VirtualArray(folder, *soundfile.read(path, dtype="int16"), speed)
        processes.env |= array.env
        return array

    return plug_in


@pytest.fixture
def endpoint(folder):
    """The default of `processes`. Subscribers name it, so as not to hear a real service."""
    (folder / "rtarray").mkdir(0o700, exist_ok=True)
    return f"ipc://{folder}/rtarray/events"


@pytest.fixture
def until(endpoint):
    with plain_subscriber(endpoint) as until:
        yield until
