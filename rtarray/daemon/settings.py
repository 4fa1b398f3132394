"""What each half of the daemon is told. Importing this loads no kernels."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rtarray.profile import Names, Profile

if TYPE_CHECKING:
    from rtarray.audio.files import Source


@dataclass(frozen=True)
class CaptureSettings:
    profile: Profile
    method: str
    frames: str = ""  # the decoder's endpoint
    keys: Path | None = None
    device: Names | None = None
    wait: bool = True  # for a device that is not there at the start
    replay: Source | None = None
    speed: float = 1.0
    audio: bool = False  # whether each talker's audio is sent too


@dataclass(frozen=True)
class DecodeSettings:
    publish: str
    frames: str = ""
    keys: Path | None = None
    method: str = "auto"  # made ready at the start; others are when their frames first come
    model: Path | None = None
    control: str = ""
    is_control_default: bool = True
    expectations: Path | None = None  # the file in which they outlive the process
