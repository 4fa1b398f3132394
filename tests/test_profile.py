import pytest
from msgspec.structs import replace
from support import ROOT

from rtarray.errors import InputError
from rtarray.profile import Listening, as_toml, load_profile, shipped_profiles

PAIR = """name = "pair"
channels = 2
[[mics]]
channel = 0
position_m = [-0.03, 0, 0]
[[mics]]
channel = 1
position_m = [0.03, 0, 0]
"""


def loaded(folder, content):
    (folder / "array.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_profile(folder / "array.toml")


def test_shipped_profiles_are_named_as_their_files():
    names = sorted(path.stem for path in (ROOT / "devices").glob("*.toml"))
    assert len(names) == 8
    assert sorted(load_profile(name).name for name in shipped_profiles()) == names


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_saved_on_windows(folder, encoding):
    assert loaded(folder, PAIR.replace("\n", "\r\n").encode(encoding)) == loaded(folder, PAIR)


def test_a_name_in_any_script(folder):
    name = "Entrée\xa02 👩\u200d🔧"
    assert loaded(folder, PAIR.replace("pair", name)).name == name


@pytest.mark.parametrize("name", shipped_profiles())
def test_a_profile_survives_being_written(name, folder):
    profile = load_profile(name)
    mics = (replace(profile.mics[0], inverted=True, delay_ms=1.0625), *profile.mics[1:])
    profile = replace(
        profile, name='a "b" \\ 👩', mics=mics, listening=Listening((10, 20), (5,), 4)
    )
    assert loaded(folder, as_toml(profile)) == profile


def test_listening(folder):
    table = "[listening]\nsector_deg = [45, 135]\nignore_deg = [100]\nlength = 4\n"
    assert loaded(folder, PAIR + table).listening == Listening((45, 135), (100,), 4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PAIR.replace("0.03", "30"), "60 m across.*divide millimetres by 1000"),
        (PAIR.replace("0.03", "0.00003"), "0.06 mm apart"),
        (PAIR.replace("-0.03", "nan"), "not a finite number"),
        (
            PAIR.replace("0.03, 0, 0", "0, 0, 0.03").replace("-0, 0, 0.03", "0, 0, 0"),
            "vertical line",
        ),
        (PAIR.replace("channel = 1", "channel = 0"), "same channel"),
        (PAIR.replace("channel = 1", "channel = 2"), "count from 0"),
        (PAIR.replace("position_m", "position_mm"), "unknown field `position_mm`.*position_m"),
        ("rate = 16000\n" + PAIR, "unknown field `rate`.*rate_hz"),
        (PAIR + "[[bands]]\nlow_hz = 0\nhigh_hz = 9\nchannels = [5]", r"not in \[\[mics\]\]"),
        (PAIR.rpartition("[[mics]]")[0], "give 2 to 16"),
        (PAIR.replace("0.03, 0, 0]", "0,03, 0, 0]"), "not valid TOML"),
        (PAIR.replace("pair", "é").encode("cp1252"), "save it as UTF-8"),
        pytest.param(PAIR + "#" * (1 << 20), "over 1 MiB", id="huge"),
        pytest.param(PAIR + "a = " + "[" * 100_000, "far too long", id="nested"),
        pytest.param(PAIR + "a." * 100_000 + "a = 1", "far too long", id="dotted"),
        pytest.param(PAIR + "a = " + "9" * 6000, "far too long", id="digits"),
    ],
)
def test_refusals(folder, content, cause):
    with pytest.raises(InputError, match=cause):
        loaded(folder, content)
