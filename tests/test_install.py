"""The wheel and the systemd units."""

import configparser
import shutil
import subprocess
import sys
import zipfile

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


def test_the_units_commands_work_together(processes, folder):
    shutil.copy(ROOT / "devices/linear6.toml", folder / "door.toml")
    with plain_subscriber(f"ipc://{folder}/events") as until:
        for unit in UNITS:
            settings = configparser.ConfigParser(interpolation=None)
            settings.read(unit)
            command = (
                settings["Service"]["ExecStart"]
                .replace("%i", "door")
                .replace("--wait", f"--replay {DEMO} --speed 4")
            )
            processes.start(
                *command.replace("/run/rtarray", str(folder))
                .replace("/etc/rtarray", str(folder))
                .split()[1:]
            )
        assert sorted(r[0] for r in results(until(state("ended")))) == DEMO_DIGITS
