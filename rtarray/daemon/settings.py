"""What each half of the daemon is told. Importing this loads no kernels."""

from dataclasses import dataclass
from pathlib import Path

from rtarray.profile import Profile


@dataclass(frozen=True)
class CaptureSettings:
    profile: Profile
    method: str
    frames: str = ""  # the decoder's endpoint
    device: str | None = None
    wait: bool = False  # for a device that is not there at the start
    replay: Path | None = None
    speed: float = 1.0


@dataclass(frozen=True)
class DecodeSettings:
    publish: str
    frames: str = ""
    method: str = "auto"  # made ready at the start; others are when their frames first come
    model: Path | None = None
    supervisor: str | None = None  # an endpoint that gets every event from the very first
