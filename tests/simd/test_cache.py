"""The kernel cache, in a copy of the package that the tests may edit."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

KERNEL = """
import numpy as np
from rtarray.simd.cache import kernel
from rtarray.simd.constant import VALUE

@kernel
def value():
    return np.full(1, VALUE).sum()
"""


@pytest.fixture
def run(tmp_path):
    """Sets a constant that a kernel in another file uses. Returns its result, and cache hits."""
    simd = tmp_path / "rtarray/simd"
    simd.mkdir(parents=True)
    (simd.parent / "__init__.py").touch()
    shutil.copy(ROOT / "rtarray/simd/cache.py", simd)
    (simd / "user.py").write_text(KERNEL)
    code = """
import sys
from rtarray.simd.user import value
print(value(), hits := value.stats.cache_hits.total())
assert not hits or "numba.np.arraymath" not in sys.modules
"""
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(value):
        (simd / "constant.py").write_text(f"VALUE = {value}")
        output = subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, env=env)
        return tuple(map(int, output.split()))

    return run


def test_a_second_start_compiles_nothing_and_an_upgrade_runs_no_old_code(run, tmp_path):
    assert [run(1), run(1)] == [(1, 0), (1, 1)]
    old = set(tmp_path.rglob("*.nb?"))
    assert [run(2), run(2)] == [(2, 0), (2, 1)]
    new = set(tmp_path.rglob("*.nb?"))
    assert len(old) == len(new) == 2
    assert not old & new


def test_a_damaged_cache_is_rebuilt(run, tmp_path):
    run(1)
    for damaged in ("*.nbc", "*.nbi"):
        next(tmp_path.rglob(damaged)).write_bytes(b"")
        assert [run(1), run(1)] == [(1, 0), (1, 1)]
