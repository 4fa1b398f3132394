import os
import shutil
import tempfile
from pathlib import Path

import hypothesis
import pytest
from support import Processes

from rtarray.daemon.warmup import warm_decoder, warm_frontend
from rtarray.methods import METHODS, load_recogniser

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def recognisers():
    """Every method's model, with its kernels compiled, so that no test's process waits for that."""
    loaded = {method: load_recogniser(method) for method in METHODS}
    for method, recogniser in loaded.items():
        warm_frontend(method)
        warm_decoder(recogniser)
    return loaded


@pytest.fixture
def folder():
    """Shorter than tmp_path, as a socket's path must be."""
    path = Path(tempfile.mkdtemp(prefix="rt"))
    yield path
    shutil.rmtree(path)


@pytest.fixture
def processes(folder, recognisers):
    """Starts `rtarray` commands, with a runtime folder of their own."""
    with Processes(os.environ | {"XDG_RUNTIME_DIR": str(folder)}) as started:
        yield started
