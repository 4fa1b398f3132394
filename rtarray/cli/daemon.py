"""The daemon, whole or in parts."""

import logging
import sys
import tempfile
from contextlib import nullcontext, suppress
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Annotated, get_args

from typer import Argument, Exit, Option

from rtarray.cli import options
from rtarray.cli.display import Display
from rtarray.cli.options import MethodName
from rtarray.daemon.control import beside, expectations_file, forwarding
from rtarray.daemon.hub import open_hub
from rtarray.daemon.keys import Role, make_keys
from rtarray.daemon.process import run_half, start_logging, stop_on_signals
from rtarray.daemon.service import Notifier
from rtarray.daemon.settings import CaptureSettings, DecodeSettings
from rtarray.daemon.supervisor import supervise
from rtarray.daemon.transport import check_endpoint, check_use_of_keys, default_endpoint
from rtarray.errors import InputError, printable
from rtarray.methods import method_named
from rtarray.profile import Profile, load_profile

Wait = Annotated[bool, Option(help="For a device that is absent or busy at the start.")]
Speed = Annotated[float | None, Option(help="Of a replay: 1 (default) is real time, 0 flat out.")]
Publish = Annotated[str | None, Option(help="Endpoint for events. Default: a private socket.")]
Frames = Annotated[str | None, Option(help="Endpoint for frames. Default: a private socket.")]
Control = Annotated[str | None, Option(help="Endpoint for `expect`. Default: beside the events.")]
Audio = Annotated[bool, Option("--audio", help="Offer each talker's audio to subscribers.")]
DEMO = Path(str(files("rtarray") / "demo"))


def _capture_settings(
    profile: Profile,
    method: MethodName,
    replay: options.Replay,
    speed: Speed,
    raw: options.Raw = None,
) -> CaptureSettings:
    if speed is not None and not (replay and (speed == 0 or speed >= 0.01)):
        raise InputError("--speed goes with --replay, and is 0 or at least 0.01; correct it")
    settings = CaptureSettings(
        profile, method.value, replay=replay, speed=1 if speed is None else speed
    )
    if not raw:
        return settings
    if not replay:
        raise InputError("--raw describes the audio of --replay; leave it out for a device")
    from rtarray.audio.files import Raw

    return replace(settings, replay=Raw(replay, *raw))


def _endpoint(given: str | None, name: str, keys: options.Keys) -> str:
    return default_endpoint(name) if given is None else check_endpoint(given, keys)


def _decode_settings(
    publish: Publish,
    control: Control,
    keys: options.Keys,
    method: MethodName,
    model: options.ModelFile,
) -> DecodeSettings:
    publish = _endpoint(publish, "events", keys)
    endpoint = check_endpoint(control, keys) if control else beside(publish)
    return DecodeSettings(publish, "", keys, method.value, model, endpoint, not control)


def demo(method: options.Method = options.DEFAULT_METHOD, speed: Speed = None) -> None:
    """Replay two talkers through the daemon, and then a dialogue. Needs no sound card."""
    capture = _capture_settings(load_profile("linear6"), method, DEMO / "two-talkers.flac", speed)
    print((DEMO / "two-talkers.txt").read_text(encoding="utf-8"), flush=True)
    with tempfile.TemporaryDirectory(prefix="rtarray-") as folder:
        decode = _decode_settings(f"ipc://{folder}/events", None, None, method, None)
        status = supervise(capture, decode, Display(), logging.WARNING)
    if status == 0 and method_named(method.value).takes_phrases:
        from rtarray.cli.demo_dialogue import show_dialogue

        show_dialogue(DEMO / "dialogue.flac", method.value, capture.speed)
    raise Exit(status)


def run(
    array: options.PluggedArray = None,
    device: options.Device = None,
    wait: Wait = True,
    replay: options.Replay = None,
    raw: options.Raw = None,
    speed: Speed = None,
    publish: Publish = None,
    control: Control = None,
    keys: options.Keys = None,
    audio: Audio = False,
    method: options.Method = options.DEFAULT_METHOD,
    model: options.ModelFile = None,
    sector: options.Sector = None,
    ignore: options.Ignore = None,
    length: options.Length = None,
    position: options.Position = None,
    pause: options.Pause = None,
    phrase: options.Phrase = None,
) -> None:
    """Listen to an array and publish the digits said. They are shown only on a terminal."""
    check_use_of_keys(keys, publish, control)
    array, card = options.array_and_device(array, device, replay)
    if replay == Path("-"):
        raise InputError("run cannot read standard input; use `capture` or `transcribe` for a pipe")
    profile = options.profile_with(array, sector, ignore, length, position, pause, phrase)
    capture = _capture_settings(profile, method, replay, speed, raw)
    decode = _decode_settings(publish, control, keys, method, model)
    show = Display() if sys.stdout.isatty() else lambda _: None
    raise Exit(supervise(replace(capture, device=card, wait=wait, audio=audio), decode, show))


def capture(
    array: options.PluggedArray = None,
    device: options.Device = None,
    wait: Wait = True,
    replay: options.Replay = None,
    raw: options.Raw = None,
    speed: Speed = None,
    frames: Frames = None,
    keys: options.Keys = None,
    audio: Audio = False,
    method: options.Method = options.DEFAULT_METHOD,
    sector: options.Sector = None,
    ignore: options.Ignore = None,
    length: options.Length = None,
    position: options.Position = None,
    pause: options.Pause = None,
    phrase: options.Phrase = None,
) -> None:
    """The first half of `run`: listen, separate the talkers, and send frames to a decoder."""
    check_use_of_keys(keys, frames)
    array, card = options.array_and_device(array, device, replay)
    profile = options.profile_with(array, sector, ignore, length, position, pause, phrase)
    settings, frames = (
        _capture_settings(profile, method, replay, speed, raw),
        _endpoint(frames, "frames", keys),
    )
    run_half(replace(settings, frames=frames, keys=keys, device=card, wait=wait, audio=audio))


def decode(
    frames: Frames = None,
    publish: Publish = None,
    control: Control = None,
    keys: options.Keys = None,
    method: options.Method = options.DEFAULT_METHOD,
    model: options.ModelFile = None,
) -> None:
    """The second half of `run`: take frames from any number of arrays, and publish events."""
    check_use_of_keys(keys, frames, publish, control)
    settings = _decode_settings(publish, control, keys, method, model)
    frames = _endpoint(frames, "frames", keys)
    run_half(
        replace(settings, frames=frames, expectations=expectations_file(settings.control, frames))
    )


def hub(
    decoders: Annotated[list[str], Argument(help="The endpoints at which they publish.")],
    publish: Publish = None,
    control: Annotated[str | None, Option(help="Endpoint for `expect`. Default: none.")] = None,
    forward: Annotated[
        list[str] | None, Option(metavar="ENDPOINT", help="A decoder's control. May be repeated.")
    ] = None,
    keys: options.Keys = None,
) -> None:
    """Publish the events of several decoders from one address."""
    check_use_of_keys(keys, publish, control, *decoders, *forward or [])
    if bool(control) != bool(forward) or control in (forward or []):
        raise InputError("--control goes with --forward to other endpoints; give both or neither")
    controls = [check_endpoint(endpoint, keys) for endpoint in forward or []]
    publish, notifier = _endpoint(publish, "events", keys), Notifier()
    if publish in (check_endpoint(decoder, keys) for decoder in decoders):
        raise InputError(f"the hub would listen to itself at {publish}; give another --publish")
    stop_on_signals()
    start_logging()
    with (
        suppress(KeyboardInterrupt),
        open_hub(decoders, publish, keys) as opened,
        forwarding(control, controls, keys) if control else nullcontext(),
    ):
        opened.catch_up()
        notifier.ready()
        while True:
            opened.turn()
            notifier.feed_watchdog()


def keys(
    folder: Annotated[Path, Argument(help="Gets a folder for the server, and one for each name.")],
    array: Annotated[
        list[str] | None, Option(metavar="NAME", help="One that sends frames.")
    ] = None,
    subscriber: Annotated[
        list[str] | None, Option(metavar="NAME", help="One that gets events.")
    ] = None,
    controller: Annotated[
        list[str] | None, Option(metavar="NAME", help="One that says what is expected.")
    ] = None,
) -> None:
    """Make the keys for tcp:// endpoints. Run it again to add names."""
    if not (array or subscriber or controller):
        raise InputError("nobody could connect; give --array, --subscriber or --controller NAME")
    names = array or [], subscriber or [], controller or []
    for made in make_keys(folder, dict(zip(get_args(Role), names, strict=True))):
        print(printable(str(made)))
