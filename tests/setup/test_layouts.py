"""Making profiles, and drawing."""

import matplotlib.image
import numpy as np
import pytest
from support import DEMO

from rtarray.errors import InputError
from rtarray.profile import load_profile
from rtarray.setup import layouts

ODAS = """# A comment
version = "2.1";
raw: { fS = 16000; nBits = 16; nChannels = 6; interface: { type = "soundcard"; card = 1; } }
mapping: { map: (2, 3, 5); }
general: { mics = (
    { mu = ( -0.0320, +0.0000, +0.0000 ); angle = ( 80.0, 100.0 ); },
    { mu = ( +0.0000, -0.0320, +0.0000 ); },  // another
    { mu = ( +0.0320, +0.0000, +0.0100 ); }
); };
"""
ACOULAR = """<?xml version="1.0" encoding="utf-8"?><MicArray name="three">
<pos Name="Point\t1\t" x="\t-0.032\t" y="0" z="0"/><pos Name="2" x="0" y="-3.2e-2" z="0"/>
<pos Name="3" x="0.032" y="0" z="0.01"/></MicArray>"""


def imported(folder, text, encoding="utf-8"):
    (folder / "array").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    return layouts.imported(folder / "array", "mine")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_imports(folder, encoding):
    odas, acoular = (imported(folder, text, encoding) for text in (ODAS, ACOULAR))
    assert (odas.channels, odas.mic_channels, odas.rate_hz) == (6, [1, 2, 4], 16_000)
    assert (acoular.channels, acoular.mic_channels) == (3, [0, 1, 2])
    for profile in (odas, acoular):
        assert profile.positions_m.tolist() == [[-0.032, 0, 0], [0, -0.032, 0], [0.032, 0, 0.01]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ODAS.replace("mapping", "other"), "lacks 'mapping'"),
        (ODAS.replace("2, 3, 5", "2, 3"), "each entry of mapping.map"),
        (ODAS[:-9], "as an ODAS configuration"),
        ('@include "other.cfg"\n' + ODAS, "pasted in"),
        (ACOULAR.replace("0.032", "32"), "divide millimetres"),
        (ACOULAR.replace('y="0"', 'y="0,1"'), "'0,1'"),
        (ACOULAR[:-3], "as Acoular XML"),
        ("<MicArray/>", "found 0"),
    ],
)
def test_import_refusals(folder, text, cause):
    with pytest.raises(InputError, match=cause):
        imported(folder, text)


@pytest.mark.parametrize(
    ("arguments", "positions_cm"),
    [
        ("line 3 0.05", [[-5, 0], [0, 0], [5, 0]]),
        ("ring 4 0.03 --clockwise --centre", [[0, 0], [3, 0], [0, -3], [-3, 0], [0, 3]]),
        ("grid 2 2 0.04", [[-2, -2], [2, -2], [-2, 2], [2, 2]]),
    ],
)
def test_shapes(arguments, positions_cm, processes, folder):
    made = processes.run("profile", *arguments.split(), "--first-channel", 1, "--channels", 8)
    (folder / "a.toml").write_text(made.stdout)
    profile = load_profile(folder / "a.toml")
    np.testing.assert_allclose(100 * profile.positions_m[:, :2], positions_cm, atol=1e-9)
    assert (profile.channels, profile.mic_channels[0]) == (8, 1)


def test_pictures_keep_names_as_text(processes, folder):
    name = r"$\frac$ <b>"
    processes.run("profile", "line", 6, 0.0425, "--name", name, "--save", folder / "a.toml")
    assert processes.run("profile", "draw", folder / "a.toml", folder / "a.svg").returncode == 0
    assert r"$\frac$ &lt;b&gt;" in (folder / "a.svg").read_text()
    assert processes.run("inspect", DEMO, folder / "a.png", "--array", "linear6").returncode == 0
    assert matplotlib.image.imread(folder / "a.png").std() > 0.2


def test_a_large_acoular_array_is_told_our_limit(folder):
    points = "".join(f'<pos x="{n / 100}" y="0" z="0"/>' for n in range(70))
    (folder / "big.xml").write_text(f"<MicArray>{points}</MicArray>")
    with pytest.raises(InputError, match="found 70 microphones; give 2 to 16"):
        layouts.imported(folder / "big.xml", "big")
