"""`rtarray monitor` on a pseudo-terminal, read by a terminal emulator."""

import io
import os
import pty
import select
import termios

import pyte
import soundfile
from rich.console import Console
from support import DEMO, RATE

from rtarray import events
from rtarray.cli import monitor as drawing


def test_the_monitor_shows_talkers_microphones_and_digits(processes, folder, endpoint):
    samples = soundfile.read(DEMO)[0]
    samples[:, 4] = 0
    soundfile.write(folder / "a.wav", samples, RATE)
    processes.run("profile", "line", 6, 0.0425, "--name", "[red]door", "--save", folder / "a.toml")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    screen = pyte.Screen(80, 24)
    emulator, env = pyte.ByteStream(screen), processes.env | {"TERM": "xterm", "LC_ALL": "C.UTF-8"}
    monitor = processes.start("monitor", endpoint, stdin=theirs, stdout=theirs, env=env)

    def wait_for(*texts):
        while not all(text in "\n".join(screen.display) for text in texts):
            assert select.select([ours], [], [], 30)[0] and "ended" not in screen.display[0], (
                screen.display
            )
            emulator.feed(os.read(ours, 1 << 16))

    wait_for("Waiting for an array")
    processes.start("run", "--array", folder / "a.toml", "--replay", folder / "a.wav", "--speed", 2)
    wait_for("[red]door listening", "channel 4 is dead", "4127", "8615", " at 11", "CPU", "█")
    os.write(ours, b"q")
    while monitor.poll() is None:
        if select.select([ours], [], [], 0.1)[0]:
            os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert (monitor.returncode, monitor.stderr.read()) == (0, "")


def test_it_fits_50_columns_and_shows_no_frozen_levels(monkeypatch):
    def drawn():
        console = Console(width=50, file=io.StringIO())
        console.print(screen)
        return console.file.getvalue()

    screen, keys = drawing.Monitor(), {"array": "door", "stream": "s", "seq": 1}
    mics, load = [events.MicEntry(0, -42.0, "ok")], events.Load(0.04, 0.02, 0)
    talkers = [events.TalkerEntry(1, 359.0, 1.0)]
    screen.take(events.Talkers(**keys, talkers=talkers, mics=mics, load=load))
    times = {"start_s": 0, "end_s": 0, "azimuth_deg": 0, "confidence": 1}
    screen.take(events.Partial(**keys, **times, talker=1, digits="4124223578", words=[]))
    assert all(text in drawn() for text in ("4124223578", "-42  ok", "360°", "CPU 4%+2%"))
    assert "…" not in drawn()
    monkeypatch.setattr(drawing, "STALE_S", -1)
    assert "no news" in drawn() and "ok" not in drawn()


def test_it_shows_phrases_and_rejections():
    screen, console = drawing.Monitor(), Console(width=100, file=io.StringIO())
    keys = {"stream": "s", "talker": 1, "start_s": 0, "end_s": 0, "azimuth_deg": 0}
    said = {"digits": "3", "text": "floor three", "phrase": "floor {number}"}
    screen.take(events.Final(**keys, **said, confidence=1, words=[]))
    screen.take(events.Rejected(**keys, reason="too_short"))
    console.print(screen)
    assert all(text in console.file.getvalue() for text in ("floor three", "rejected: too short"))
