"""What a process tells systemd, by the protocol of sd_notify(3), and what it costs."""

import os
import socket
import time
from contextlib import suppress


class Notifier:
    """Does nothing outside systemd. Child processes do not inherit the address."""

    def __init__(self) -> None:
        self._address, self._fed_at = os.environ.pop("NOTIFY_SOCKET", ""), 0.0

    def ready(self) -> None:
        self._send("READY=1")

    def feed_watchdog(self) -> None:
        if self._address and time.monotonic() - self._fed_at > 0.5:
            self._fed_at = time.monotonic()
            self._send("WATCHDOG=1")

    def _send(self, message: str) -> None:
        if self._address:
            address = "\0" + self._address[1:] if self._address[0] == "@" else self._address
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
                sender.sendto(message.encode(), socket.MSG_DONTWAIT, address)


class LoadMeter:
    """This process's share of one core, over the last whole second or so."""

    def __init__(self) -> None:
        self._since, self._load = (time.monotonic(), time.process_time()), 0.0

    def read(self) -> float:
        if (passed_s := time.monotonic() - self._since[0]) > 1:
            self._load = round((time.process_time() - self._since[1]) / passed_s, 4)
            self._since = (time.monotonic(), time.process_time())
        return self._load
