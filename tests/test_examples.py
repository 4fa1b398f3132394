"""The examples, and the README's way from a muddled array to digits in a program."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import soundfile
from support import (
    DEMO,
    DEMO_DIGITS,
    RATE,
    ROOT,
    require,
    state,
    taken_until,
    talking_to,
)

import rtarray

EXAMPLES = ROOT / "examples"
CODE = "What is your four-digit code?"
REPLAY = ("capture", "--array", "linear6", "--replay", DEMO, "--speed", 0)


def lines_for_the_demo(processes, folder, *command, **options):
    processes.start("decode")
    example = processes.program(*command, f"ipc://{folder}/rtarray/events", **options)
    lines = [example.stdout.readline()]
    processes.start(*REPLAY)
    while "ended" not in lines[-1]:
        lines.append(example.stdout.readline().strip())
        assert lines[-1], example.stderr.read()
    return [line for line in lines if not re.search("waiting|listening|ended", line)]


def test_the_pin_pad(processes, folder):
    env = processes.env | {"PIN": "4127"}
    lines = lines_for_the_demo(processes, folder, sys.executable, EXAMPLES / "pin_pad.py", env=env)
    assert [line.split(",")[0] for line in lines] == ["open", "wrong", "wrong", "wrong"]


def test_the_bare_subscriber(processes, folder):
    lines = lines_for_the_demo(processes, folder, sys.executable, EXAMPLES / "bare_subscriber.py")
    assert sorted(lines) == DEMO_DIGITS


def test_the_subscriber_in_c(processes, folder):
    require(shutil.which("cc") and Path("/usr/include/zmq.h").exists(), "cc and libzmq3-dev")
    assert not processes.program(
        "cc", "-o", folder / "c", EXAMPLES / "subscriber.c", "-lzmq"
    ).wait()
    lines = lines_for_the_demo(processes, folder, folder / "c")
    assert sorted(json.loads(line)["digits"] for line in lines) == DEMO_DIGITS


@pytest.mark.parametrize(
    ("example", "answers", "lines"),
    [
        (
            "kiosk.py",
            ["21", "3590", "no", "double-4553", "yes"],
            [CODE, "Sorry, I missed that.", CODE, "Is it 3590?",
             CODE, "Is it 4553?", "Opening locker 4553."],
        ),
        (
            "lift.py",
            ["floor-3", "cancel", "yes", "21"],
            ["Which floor?", "Going to 3.", "Cancelled.", "Which floor?", "Going to 21."],
        ),
    ],
)  # fmt: skip
def test_the_dialogues(example, answers, lines, processes, endpoint):
    """Each answer is played once the program has asked for it."""
    processes.start("decode")
    control = endpoint.replace("events", "control")
    with rtarray.subscribe(endpoint) as subscriber:
        taken_until(subscriber, state("waiting"))
    program = processes.program(sys.executable, EXAMPLES / example, endpoint, control)
    heard = [program.stdout.readline().strip()]
    with talking_to(processes) as say:
        for answer in answers:
            say(answer)
            heard.append(program.stdout.readline().strip())
            if heard[-1].startswith("Sorry"):
                heard.append(program.stdout.readline().strip())
    assert heard == lines


def test_the_readmes_way_with_shuffled_channels(plug_in, processes, folder):
    readme = (ROOT / "README.md").read_text().partition("## Your own array")[2]
    commands, script = (
        re.search(f"```{kind}\n(.*?)```", readme, re.S)[1] for kind in ("sh", "python")
    )
    soundfile.write(folder / "a.wav", soundfile.read(DEMO)[0][:, [3, 0, 5, 1, 4, 2]], RATE)
    plug_in(folder / "a.wav")
    devices, make, doctor, run = (
        shlex.split(line.replace("NAME", "array"), comments=True)[1:]
        for line in commands.splitlines()
    )
    assert "array: 6 channels" in processes.run(*devices).stdout
    assert processes.run(*make, cwd=folder).returncode == 0
    assert "order of the channels" in processes.run(*doctor, cwd=folder).stdout
    no_service = (
        f"import rtarray.daemon.subscriber as s; s.SERVICE_EVENTS = 'ipc://{folder}/none'\n"
    )
    program = processes.program(sys.executable, "-u", "-c", no_service + script)
    processes.start(*run, cwd=folder)
    heard = dict(program.stdout.readline().split() for _ in DEMO_DIGITS)
    assert sorted(heard) == DEMO_DIGITS
    assert float(heard["4127"]) == pytest.approx(60, abs=6)
