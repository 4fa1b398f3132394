"""The wheel and the systemd units."""

import configparser
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import DEMO, DEMO_DIGITS, ROOT, plain_subscriber, require, results, state

UNITS = sorted((ROOT / "systemd").glob("*.service"))


def test_the_demo_runs_from_a_wheel_with_a_cold_cache(processes, folder):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder],
        cwd=ROOT,
        check=True,
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    demo = processes.start("demo", "--speed", 0, cwd=folder / "site")
    output, errors = demo.communicate(timeout=120)
    assert demo.returncode == 0, errors
    assert all(f"  {digits}  " in output for digits in DEMO_DIGITS)
    assert list((folder / "site").rglob("*.nbi")), "another copy of the package ran"


def test_systemd_accepts_the_units(folder):
    require(shutil.which("systemd-analyze"), "systemd")
    for unit in UNITS:
        (folder / unit.name).write_text(
            unit.read_text().replace("/opt/rtarray/bin/rtarray", sys.executable)
        )
    names = [str(folder / unit.name).replace("@", "@door") for unit in UNITS]
    result = subprocess.run(
        ["systemd-analyze", "verify", "--recursive-errors=no", *names],
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_the_units_are_hardened(unit, folder):
    require(shutil.which("systemd-analyze"), "systemd")
    copy = shutil.copy(unit, folder / unit.name.replace("@", "@door"))
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=25", copy]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_a_damaged_cache_is_rebuilt(processes, folder):
    code = "from rtarray.spatial.stft import *; print(Stft(2).push(np.ones((BLOCK, 2), 'f')).shape)"
    processes.env["NUMBA_CACHE_DIR"] = str(folder / "cache")
    for damaged in ("none", "*.nbc", "*.nbi"):
        for path in folder.rglob(damaged):
            path.write_bytes(b"")
        assert processes.program(sys.executable, "-c", code).communicate()[0] == "(4, 2, 513)\n"
        assert all(path.stat().st_size for path in folder.rglob("*.nb?"))
    assert list(folder.rglob("*.nbi"))


def test_the_units_commands_work_together(processes, folder):
    shutil.copy(ROOT / "devices/linear6.toml", folder / "door.toml")
    with plain_subscriber(f"ipc://{folder}/events") as until:
        for unit in UNITS:
            settings = configparser.ConfigParser(interpolation=None, strict=False)
            settings.read(unit)
            command = (
                settings["Service"]["ExecStart"]
                .replace("%i", "door")
                .replace(" capture ", f" capture --replay {DEMO} --speed 4 ")
            )
            processes.start(
                *command.replace("/run/rtarray", str(folder))
                .replace("/etc/rtarray", str(folder))
                .split()[1:]
            )
        assert sorted(r[0] for r in results(until(state("ended")))) == DEMO_DIGITS
