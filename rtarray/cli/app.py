"""The command table, and the one place where errors become exit statuses."""

import io
import sys
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from rtarray.cli import daemon, devices, lab, transcribe
from rtarray.errors import BAD_INPUT, InputError, report

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    daemon.demo, daemon.run, daemon.capture, daemon.decode, daemon.listen,
    transcribe.transcribe, devices.devices,
    lab.simulate, lab.evaluate, lab.voices, lab.train,
):  # fmt: skip
    app.command()(command)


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
        sys.exit(app(prog_name="rtarray", standalone_mode=False))
    except InputError as error:
        report(error)
    except typer.TyperException as error:
        report(f"{error.format_message().rstrip('.')}; see --help")
    sys.exit(BAD_INPUT)
