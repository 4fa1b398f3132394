"""Commands for programs that hold a dialogue."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rtarray.cli import options
from rtarray.cli.listen import Endpoint
from rtarray.daemon import controller
from rtarray.daemon.process import start_logging, stop_on_signals
from rtarray.daemon.subscriber import subscribe
from rtarray.daemon.transport import check_use_of_keys
from rtarray.errors import InputError
from rtarray.expectation import Reply, Request

Control = Annotated[
    str | None, Option(help="The daemon's endpoint. Default: yours, or the system's.")
]


def expect(
    control: Control = None,
    keys: options.Keys = None,
    array: Annotated[
        str | None, Option(metavar="NAME", help="Only this one. Default: all.")
    ] = None,
    length: options.Length = None,
    phrase: options.Phrase = None,
    pause: options.Pause = None,
    sector: options.Sector = None,
    tag: Annotated[str | None, Option(help="Text that each result will carry.")] = None,
    mute: Annotated[bool, Option("--mute", help="Publish no speech at all.")] = False,
) -> None:
    """Replace what a running daemon expects. With no options, it returns to the profile."""
    controller.expect(
        control,
        keys=keys,
        array=array,
        length=None if length is None else options.lengths_of(length),
        phrases=phrase or (),
        pause_s=pause,
        sector_deg=sector,
        tag=tag,
        mute=mute,
    )


def mqtt(
    broker: Annotated[str, Argument(help="mqtt://HOST or mqtts://HOST, with :PORT if need be.")],
    endpoint: Endpoint = None,
    keys: options.Keys = None,
    login: Annotated[Path | None, Option(help="A file that holds USER:PASSWORD.")] = None,
    ca_file: Annotated[Path | None, Option(help="To trust for TLS. Default: the system's.")] = None,
    unencrypted: Annotated[
        bool, Option("--unencrypted", help="Allow mqtt:// to another host.")
    ] = False,
    prefix: Annotated[str, Option(help="Of every topic.")] = "rtarray",
    home_assistant: Annotated[
        bool, Option("--home-assistant", help="Announce each array to it.")
    ] = False,
    allow_expect: Annotated[
        bool, Option("--allow-expect", help="Take requests on PREFIX/expect.")
    ] = False,
    control: Control = None,
    control_keys: Annotated[
        Path | None, Option(help="A controller's keys, for a tcp:// --control.")
    ] = None,
) -> None:
    """Pass a running daemon's results and states on to an MQTT broker."""
    if (control or control_keys) and not allow_expect:
        raise InputError("--control has no use without --allow-expect; give both or neither")
    check_use_of_keys(control_keys, control)
    with options.needing("mqtt"):
        from rtarray.daemon.mqtt import Bridge, Broker

    def pass_on(request: Request) -> Reply:
        return controller.ask(request, control or controller.running_daemon(), control_keys)

    client = Broker(broker, login, ca_file, unencrypted).client()
    bridge = Bridge(client, prefix, home_assistant, pass_on if allow_expect else None)
    stop_on_signals()
    start_logging()
    # It ends without a word to the broker, which then publishes that it is offline.
    with suppress(KeyboardInterrupt), subscribe(endpoint, keys=keys) as subscriber:
        client.loop_start()
        for event in subscriber:
            bridge.publish(event)
