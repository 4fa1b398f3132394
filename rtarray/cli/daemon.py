"""The daemon, whole or in halves, and its subscriber."""

import logging
import sys
import tempfile
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rtarray.cli import options
from rtarray.cli.display import Display, print_json
from rtarray.cli.options import MethodName
from rtarray.daemon.process import run_half, stop_on_signals
from rtarray.daemon.settings import CaptureSettings, DecodeSettings
from rtarray.daemon.subscriber import subscribe
from rtarray.daemon.supervisor import supervise
from rtarray.daemon.transport import check_endpoint, default_endpoint
from rtarray.errors import InputError
from rtarray.profile import Profile, load_profile

Device = Annotated[str | None, Option(help="Part of a sound card's name. Default: the profile's.")]
Wait = Annotated[bool, Option("--wait", help="If the device is absent at the start, wait for it.")]
Replay = Annotated[Path | None, Option(help="Play this recording instead of a device.")]
Speed = Annotated[float | None, Option(help="Of a replay: 1 (default) is real time, 0 flat out.")]
Publish = Annotated[str | None, Option(help="Endpoint for events. Default: a private socket.")]
Frames = Annotated[str | None, Option(help="Endpoint for frames. Default: a private socket.")]
DEMO = Path(str(files("rtarray") / "demo"))


def _capture_settings(
    profile: Profile,
    method: MethodName,
    device: Device,
    wait: Wait,
    replay: Replay,
    speed: Speed,
    frames: str = "",
) -> CaptureSettings:
    if replay and (device or wait):
        raise InputError("--replay takes the place of a device; leave out --device and --wait")
    if speed is not None and not (replay and (speed == 0 or speed >= 0.01)):
        raise InputError("--speed goes with --replay, and is 0 or at least 0.01; correct it")
    if not (replay or device or profile.device):
        raise InputError("there is nothing to listen to; give --device NAME or --replay FILE")
    device = None if replay else device or profile.device
    return CaptureSettings(
        profile, method.value, frames, device, wait, replay, 1.0 if speed is None else speed
    )


def _endpoint(given: str | None, name: str) -> str:
    return default_endpoint(name) if given is None else check_endpoint(given)


def demo(method: options.Method = MethodName.auto, speed: Speed = None) -> None:
    """Replay a bundled recording of two talkers through the daemon. Needs no sound card."""
    capture = _capture_settings(
        load_profile("linear6"), method, None, False, DEMO / "two-talkers.flac", speed
    )
    print((DEMO / "two-talkers.txt").read_text(encoding="utf-8"), flush=True)
    with tempfile.TemporaryDirectory(prefix="rtarray-") as folder:
        decode = DecodeSettings(f"ipc://{folder}/events", method=method.value)
        raise Exit(supervise(capture, decode, Display(), logging.WARNING))


def run(
    array: options.Array,
    device: Device = None,
    wait: Wait = False,
    replay: Replay = None,
    speed: Speed = None,
    publish: Publish = None,
    method: options.Method = MethodName.auto,
    model: options.ModelFile = None,
    sector: options.Sector = None,
    ignore: options.Ignore = None,
    length: options.Length = None,
) -> None:
    """Listen to an array and publish the digits said. They are shown only on a terminal."""
    profile = options.profile_with(array, sector, ignore, length)
    capture = _capture_settings(profile, method, device, wait, replay, speed)
    decode = DecodeSettings(_endpoint(publish, "events"), method=method.value, model=model)
    raise Exit(supervise(capture, decode, Display() if sys.stdout.isatty() else lambda _: None))


def capture(
    array: options.Array,
    device: Device = None,
    wait: Wait = False,
    replay: Replay = None,
    speed: Speed = None,
    frames: Frames = None,
    method: options.Method = MethodName.auto,
    sector: options.Sector = None,
    ignore: options.Ignore = None,
    length: options.Length = None,
) -> None:
    """The first half of `run`: listen, separate the talkers, and send frames to a decoder."""
    profile = options.profile_with(array, sector, ignore, length)
    run_half(
        _capture_settings(profile, method, device, wait, replay, speed, _endpoint(frames, "frames"))
    )


def decode(
    frames: Frames = None,
    publish: Publish = None,
    method: options.Method = MethodName.auto,
    model: options.ModelFile = None,
) -> None:
    """The second half of `run`: take frames from any number of arrays, and publish events."""
    run_half(
        DecodeSettings(
            _endpoint(publish, "events"), _endpoint(frames, "frames"), method.value, model
        )
    )


def listen(
    endpoint: Annotated[
        str | None, Argument(help="Default: your daemon's, and the system's.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Print a running daemon's events."""
    stop_on_signals()
    show = print_json if json else Display(shows_status=True, names_array=True)
    with suppress(KeyboardInterrupt), subscribe(endpoint) as subscriber:
        for event in subscriber:
            show(event)
