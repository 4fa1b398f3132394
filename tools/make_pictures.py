"""Draw docs/monitor.svg and docs/inspect.png from the demo."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console

import rtarray
from rtarray.cli.daemon import DEMO
from rtarray.cli.monitor import Monitor

DOCS, RECORDING = Path(__file__).parent.parent / "docs", DEMO / "two-talkers.flac"
SHOWN_AT_S = 8.45
# Rich's own frame fetches a font from the web.
FRAME = """<svg xml:space="preserve" viewBox="0 0 {width} {height}"
xmlns="http://www.w3.org/2000/svg"><style>
.{unique_id}-matrix {{ font: {char_height}px "DejaVu Sans Mono", Menlo, Consolas, monospace; }}
.{unique_id}-title {{ font: bold 18px sans-serif; }}
{styles}</style><defs>{lines}</defs>{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g></g></svg>
"""

screen, console = Monitor(), Console(width=80, record=True, file=io.StringIO(), force_terminal=True)
run = (sys.executable, "-m", "rtarray", "run", "--array", "linear6", "--replay", RECORDING)
with (
    tempfile.TemporaryDirectory() as folder,
    rtarray.subscribe(endpoint := f"ipc://{folder}/events") as events,
    subprocess.Popen([*run, "--publish", endpoint]),
):
    while (event := events.receive()).emitted_s < SHOWN_AT_S:
        screen.take(event)
    console.print(screen)
console.save_svg(DOCS / "monitor.svg", title="rtarray monitor", code_format=FRAME, unique_id="m")
inspect = ("inspect", RECORDING, DOCS / "inspect.png", "--array", "linear6")
subprocess.run([sys.executable, "-m", "rtarray", *inspect], check=True)
