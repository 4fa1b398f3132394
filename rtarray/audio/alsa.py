"""The kernel's own list of capture devices. PortAudio leaves out any that it cannot open."""

import grp
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PROC, NODES = Path("/proc"), Path("/dev/snd")


class Pcm(NamedTuple):
    card: int  # changes on replugging
    device: int
    card_id: str  # of two alike, the second to be plugged in ends in _1
    name: str  # as PortAudio has it
    port: str  # on USB, or empty

    def obstacle(self) -> str:
        """Why it cannot be opened, and the cure."""
        node = NODES / f"pcmC{self.card}D{self.device}c"
        if not node.exists():
            return f"has no {node}; pass that device into the container"
        if not os.access(node, os.R_OK | os.W_OK):
            group = str(node.stat().st_gid)
            with suppress(KeyError):
                group = grp.getgrgid(int(group)).gr_name
            return f"may not be opened by this user; join the group {group}, and log in again"
        for status in PROC.glob(f"asound/card{self.card}/pcm{self.device}c/sub*/status"):
            if owner := re.search(r"owner_pid\s*: (\d+)", _read(status)):
                program = _read(PROC / owner[1] / "comm").strip() or "another program"
                return f"is busy, held by {program} (process {owner[1]}); close that"
        return "is busy, or refuses to open; close whatever uses it"


def _read(path: Path) -> str:
    """Empty for what is not there: a card or a process can go at any moment."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def capture_pcms() -> list[Pcm]:
    rows = re.findall(r"^ ?(\d+) \[(.*?) *\]: .*? - (.*)\n(.*)", _read(PROC / "asound/cards"), re.M)
    cards, pcms = {int(number): rest for number, *rest in rows}, []
    pattern = r"^(\d+)-(\d+): .*? : (.*?)(?: : playback \d+)? : capture \d+"
    for card, device, name in re.findall(pattern, _read(PROC / "asound/pcm"), re.M):
        if int(card) in cards:
            card_id, short_name, long_name = cards[int(card)]
            port = re.search(r" at (usb-\S+),", long_name)
            name = f"{short_name}: {name} (hw:{int(card)},{int(device)})"
            pcms.append(Pcm(int(card), int(device), card_id, name, port[1] if port else ""))
    return pcms
