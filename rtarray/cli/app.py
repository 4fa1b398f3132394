"""The command table, and the one place where errors become exit statuses."""

import errno
import io
import sys
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from rtarray.cli import control, daemon, devices, lab, listen, profiles, transcribe
from rtarray.errors import BAD_INPUT, InputError, discard, report

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    daemon.demo, daemon.run, listen.listen, listen.monitor, control.expect, control.mqtt,
    transcribe.transcribe,
    devices.devices, devices.doctor, devices.record, devices.inspect,
    daemon.capture, daemon.decode, daemon.hub, daemon.keys,
    lab.simulate, lab.evaluate, lab.voices, lab.train, lab.reproduce,
):  # fmt: skip
    app.command()(command)
profile = typer.Typer(help="Make an array's profile, or draw it.", rich_markup_mode=None)
for maker in (profiles.line, profiles.ring, profiles.grid, profiles.import_, profiles.draw):
    profile.command(maker.__name__.rstrip("_"))(maker)
app.add_typer(profile, name="profile")


@app.callback(invoke_without_command=True)
def rtarray(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Spoken digits from a microphone array, live, among other talkers."""
    if show_version or not context.invoked_subcommand:
        print(version("rtarray") if show_version else context.get_help())
        raise typer.Exit


def run() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as JSON must be, whatever the locale
    try:
        status = app(prog_name="rtarray", standalone_mode=False)
        print(end="", flush=True)
        sys.exit(status)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        discard(sys.stdout)
        report(f"cannot write {error.filename or 'the output'}: {error.strerror}; make room for it")
    except InputError as error:
        report(error)
    except typer.TyperException as error:
        report(f"{error.format_message().rstrip('.')}; see --help")
    sys.exit(BAD_INPUT)
