"""The wheel and the systemd units."""

import configparser
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import DEMO, DEMO_DIGITS, ROOT, plain_subscriber, require, results, state

from rtarray.errors import BAD_INPUT

UNITS = sorted((ROOT / "systemd").glob("*.service"))


def built_wheel(folder):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(command, cwd=ROOT, check=True)
    return zipfile.ZipFile(next(folder.glob("*.whl")))


def test_the_demo_runs_from_a_wheel_with_a_cold_cache(processes, folder):
    with built_wheel(folder) as wheel:
        wheel.extractall(folder / "site")
    demo = processes.start("demo", "--speed", 0, cwd=folder / "site")
    output, errors = demo.communicate(timeout=120)
    assert demo.returncode == 0, errors
    assert all(f"  {digits}  " in output for digits in DEMO_DIGITS)
    assert "Compiling the front end" in errors
    assert list((folder / "site").rglob("*.nbi")), "another copy of the package ran"


def test_the_wheel_carries_its_credits(folder):
    with built_wheel(folder) as wheel:
        texts = {Path(n).name: wheel.read(n).decode() for n in wheel.namelist() if "-info/" in n}
    assert "License-Expression: MIT AND Apache-2.0 AND CC-BY-4.0" in texts["METADATA"]
    assert all(name in texts["NOTICE"] for name in ("OpenAI", "Warden", "Panayotov", "Carnegie"))
    assert "Apache License" in texts["Apache-2.0.txt"]


def test_an_installed_copy_listens_to_a_sound_card(processes, plug_in, until):
    """CI installs the wheel on the latest Python."""
    installed = os.environ.get("RTARRAY_INSTALLED")
    require(installed, "RTARRAY_INSTALLED, the path of an installed command")
    plug_in()
    processes.program(installed, "run", "--array", "linear6", "--device", "array")
    heard = set()
    until(lambda e: e["type"] == "final" and not heard.add(e["digits"]) and len(heard) == 4, 90)
    assert sorted(heard) == DEMO_DIGITS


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


def test_the_manuals_drop_in_is_accepted(folder):
    require(shutil.which("systemd-analyze"), "systemd")
    drop_in = re.search("```ini\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)[1]
    assert "--keys" in drop_in
    (folder / "rtarray-decode.service.d").mkdir()
    for name, text in (
        ("", (ROOT / "systemd/rtarray-decode.service").read_text()),
        (".d/override.conf", drop_in),
    ):
        (folder / f"rtarray-decode.service{name}").write_text(
            text.replace("/opt/rtarray/bin/rtarray", sys.executable)
        )
    command = [
        "systemd-analyze",
        "verify",
        "--recursive-errors=no",
        folder / "rtarray-decode.service",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_bad_input_is_not_restarted(unit):
    assert f"\nRestartPreventExitStatus={BAD_INPUT}\n" in unit.read_text()


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_the_units_are_hardened(unit, folder):
    require(shutil.which("systemd-analyze"), "systemd")
    copy = shutil.copy(unit, folder / unit.name.replace("@", "@door"))
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=25", copy]
    assert subprocess.run(command, capture_output=True).returncode == 0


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
