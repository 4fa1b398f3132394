"""`rtarray monitor` on a pseudo-terminal, read by a terminal emulator."""

import os
import pty
import select
import signal
import termios

import pyte
import soundfile
from support import DEMO, RATE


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
    monitor.send_signal(signal.SIGINT)
    while monitor.poll() is None:
        if select.select([ours], [], [], 0.1)[0]:
            os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert (monitor.returncode, monitor.stderr.read()) == (0, "")
