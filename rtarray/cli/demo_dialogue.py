"""The demo's second part: a program that changes what it expects after each answer."""

import time
from pathlib import Path

import soundfile

from rtarray.api import Transcriber
from rtarray.cli.display import Display
from rtarray.events import Final, Rejected
from rtarray.frontend.stft import BLOCK, BLOCK_S


def show_dialogue(recording: Path, method: str, speed: float) -> None:
    transcriber, show, floor = Transcriber("linear6", method=method), Display(), ""

    def ask() -> None:
        print(f"Floor {floor}?" if floor else "Which floor?", flush=True)
        transcriber.expect(phrases=["yes", "no"] if floor else ["[floor] {number} [please]"])

    print("\nA lift asks, and a synthetic passenger answers:\n")
    ask()
    for block in soundfile.blocks(recording, BLOCK, dtype="float32"):
        time.sleep(speed and BLOCK_S / speed)
        for event in transcriber.push(block):
            show(event)
            if isinstance(event, Final):
                if event.text == "yes":
                    print(f"Going to floor {floor}.")
                    return
                floor = event.digits
            if isinstance(event, Final | Rejected):
                ask()
