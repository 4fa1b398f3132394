import resource
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from support import DEMO, DEMO_DIGITS, ROOT


def test_transcribe_for_people(processes):
    result = processes.run("transcribe", DEMO, "--array", "linear6")
    *finals, last = sorted(result.stdout.splitlines(), key=lambda row: "rejected" in row)
    assert sorted(row.split()[7] for row in finals) == DEMO_DIGITS
    assert last.endswith("(rejected: no match)")  # "Thanks, we will see you there"


def test_transcribe_keeps_the_contract_and_tells_files_apart(processes, folder):
    copy = shutil.copy(DEMO, folder / "é t.flac")
    events = processes.json("transcribe", DEMO, copy, "--array", "linear6", "--sector", 90, 180)
    assert {e["type"] for e in events} == {"status", "talkers", "partial", "final", "rejected"}
    assert {e["stream"]: e["detail"] for e in events if e.get("detail")} == {
        "1": str(DEMO),
        "2": str(copy),
    }
    first, second = (e for e in events if e["type"] == "final")
    assert first | {"stream": "2"} == second
    assert (first["v"], first["array"], first["digits"]) == (1, "linear6", "8615")
    assert {"seq", "talker", "azimuth_deg", "confidence", "start_s", "end_s", "emitted_s"} < set(
        first
    )
    assert set(first["words"][0]) == {"word", "start_s", "end_s", "confidence"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("transcribe missing.wav --array linear6", "No such file"),
        ("transcribe . --array linear6", "is a folder of 0 audio files"),
        (f"transcribe {ROOT}/README.md --array linear6", "as audio"),
        (f"transcribe {DEMO} --array nested11", "has 6 channels, but the profile nested11 has 11"),
        (f"transcribe {DEMO} --array nonesuch", "one of linear6"),
        (f"transcribe {DEMO} --array linear6 --method best", "'auto', 'evidence'"),
        (f"transcribe {DEMO} --array linear6 --ignore 999", "360"),
        (f"transcribe {DEMO} --array linear6 --model {DEMO}", "not a model file"),
        (
            f"transcribe {DEMO} --array linear6 --model {ROOT}/rtarray/models/evidence.npz",
            "--method evidence",
        ),
        (f"transcribe {DEMO}", "--array"),
        ("run --array linear6", "--device NAME or --replay FILE"),
        ("run --array linear6 --replay missing.wav", "No such file"),
        (f"run --array nested11 --replay {DEMO}", "has 6 channels"),
        (f"run --array linear6 --replay {DEMO} --speed -1", "--speed"),
        (f"run --array linear6 --replay {DEMO} --publish tcp://*:5555", "unencrypted"),
        (f"run --array linear6 --replay {DEMO} --publish ipc:///nonesuch/events", "cannot bind"),
        (f"run --array linear6 --replay {DEMO} --keys keys", "tcp:// endpoints only"),
        (f"run --array linear6 --replay {DEMO} --position 0 1 0 --sector 0 90", "one or the other"),
        (f"run --array linear6 --replay {DEMO} --position 0 70 0", "in metres"),
        (f"transcribe {DEMO} --array linear6 --raw S8 16000", "one of S16_LE"),
        (f"transcribe {DEMO} --array linear6 --phrase yes --method subband", "knows only digits"),
        (f"run --array linear6 --replay {DEMO} --phrase (yes", "(yes"),
        (
            "capture --array linear6 --device none --phrase yes --method evidence",
            "knows only digits",
        ),
        (f"doctor --replay {DEMO}", "give --array"),
        ("monitor", "terminal"),
        ("profile line 4 35", "divide millimetres"),
        ("profile line 4 0.04 --name \udcff", "stray byte"),
        ("profile ring 16 0.05 --centre", "2 to 16"),
        (f"profile import {ROOT}/README.md", "as an ODAS configuration"),
        ("profile draw linear6 picture.doc", ".png"),
        (f"inspect {DEMO} picture.png --array linear6 --start 99", "earlier --start"),
        ("listen 5555", "not an endpoint"),
        (
            "train model.npz --method evidence --speech x.tsv --steps 5",
            "--steps has no use in evidence",
        ),
    ],
)
def test_bad_input_gets_one_line(processes, arguments, cause):
    assert cause in processes.refusal(*arguments.split())


def test_a_rate_past_the_limit(processes, folder):
    soundfile.write(folder / "fast.wav", np.zeros((10, 6)), 192_000)
    assert "use 8000 to 96000 Hz" in processes.refusal(
        "transcribe", folder / "fast.wav", "--array", "linear6"
    )


def test_a_name_cannot_command_the_terminal(processes):
    assert r"\x1b[2J\n" in processes.refusal("transcribe", "\x1b[2J\n", "--array", "linear6")


@pytest.fixture
def without_portaudio(processes, folder):
    """sounddevice looks for the library with ctypes.util."""
    (folder / "sitecustomize.py").write_text(
        "import ctypes.util\nctypes.util.find_library = lambda name: None\n"
    )
    processes.env["PYTHONPATH"] = f"{folder}:{processes.env.get('PYTHONPATH', folder)}"
    return processes


@pytest.mark.parametrize("arguments", ["devices", "run --array linear6 --device array"])
def test_missing_portaudio(without_portaudio, arguments):
    assert "libportaudio2" in without_portaudio.refusal(*arguments.split())


def test_the_demo_needs_no_portaudio(without_portaudio):
    result = without_portaudio.run("demo", "--speed", 0)
    assert result.returncode == 0
    talkers, dialogue = (
        [row.split("  ")[-2] for row in part.splitlines() if "confidence" in row]
        for part in result.stdout.split("A lift asks")
    )
    assert sorted(talkers) == DEMO_DIGITS
    assert dialogue == ["floor twenty one please", "no", "twelve", "yes"]
    assert result.stdout.endswith("Going to floor 12.\n")


def test_a_full_disk(processes, folder):
    command = ("transcribe", DEMO, "--array", "linear6")
    with open("/dev/full", "w") as full:
        results = [processes.run(*c, stdout=full) for c in (command, ("profile", "line", 4, 0.04))]
    results.append(
        processes.run(
            *command, "--save-audio", folder / "out",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        )
    )  # fmt: skip
    for result in results:
        (line,) = result.stderr.splitlines()
        assert (result.returncode, line[:21]) == (2, "rtarray: cannot write")


def test_transcribe_dumps_no_core_and_speaks_of_no_compiling(processes):
    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    reader = processes.start(
        "transcribe", "/dev/stdin", "--array", "linear6", "--json", "--raw", "S16_LE", 16_000,
        stdin=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (most, most)),
    )  # fmt: skip
    reader.stdin.write("\0" * 60_000)
    reader.stdin.flush()
    assert "talkers" in reader.stdout.readline()
    assert resource.prlimit(reader.pid, resource.RLIMIT_CORE) == (0, 0)
    assert reader.communicate()[1] == ""


def test_short_help(processes):
    assert "Usage: rtarray profile line" in processes.run("profile", "line", "-h").stdout


def test_listen_says_that_there_is_no_daemon(processes, endpoint):
    assert (
        f"no daemon answers at {endpoint}" in processes.start("listen", endpoint).stderr.readline()
    )
