"""The public Python API, the schema, and each talker's audio."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import msgspec
import numpy as np
import pytest
import scipy.signal
import soundfile
from support import DEMO, DEMO_DIGITS, RATE, ROOT, digits, free_field, speech, state

import rtarray
from rtarray.events import AnyEvent
from rtarray.methods import METHODS
from rtarray.methods.loading import load_recogniser
from rtarray.profile import load_profile

REPLAY = ("run", "--array", "linear6", "--replay", DEMO, "--speed", 0)


@pytest.mark.parametrize("dtype", ["int16", "int32", "float64"])
def test_pushing_samples(dtype, recognisers):
    transcriber = rtarray.Transcriber("linear6")
    events = transcriber.push(soundfile.read(DEMO, dtype=dtype)[0]) + transcriber.finish()
    assert events == list(rtarray.transcribe(DEMO, "linear6"))
    assert sorted(digits(events)) == DEMO_DIGITS


@pytest.mark.parametrize("method", METHODS)
def test_threads_share_a_shipped_model_and_do_not_disturb_each_other(method, recognisers):
    def heard(_):
        return list(rtarray.transcribe(DEMO, "linear6", method=method))

    assert load_recogniser(method) is recognisers[method]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(heard, range(3))) == [heard(0)] * 3


def test_a_subscriber_loads_no_kernels():
    code = "import sys, rtarray; rtarray.subscribe; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_asyncio_loses_neither_end_of_a_replay(processes, folder):
    async def gathered(subscriber):
        events = []
        async for event in subscriber:
            events.append(event)
            if isinstance(event, rtarray.Status) and event.state == "ended":
                break
        return events

    with rtarray.subscribe(f"ipc://{folder}/rtarray/events") as subscriber:
        processes.start(*REPLAY)
        events = asyncio.run(asyncio.wait_for(gathered(subscriber), 60))
    assert sorted(digits(events)) == DEMO_DIGITS


def test_the_schema_is_current_and_fits_every_event(recognisers):
    schema = json.loads((ROOT / "docs/events.schema.json").read_text())
    assert schema["$defs"] == json.loads(json.dumps(msgspec.json.schema(AnyEvent)))["$defs"], (
        "run tools/make_schema.py"
    )
    samples = free_field(load_profile("linear6").positions_m, 4, [(70, 0.5, speech("3590"))])
    transcriber = rtarray.Transcriber("linear6", method="subband", audio=True)
    events = {event.type: event for event in transcriber.run([samples])}
    assert len(events) == 5
    for event in events.values():
        jsonschema.validate(json.loads(msgspec.json.encode(event)), schema)


@pytest.mark.parametrize("method", METHODS)
def test_saved_audio_is_each_talkers_own(method, processes, folder):
    said = {
        50: np.tile(speech("prose"), 2)[: 6 * RATE],
        120: np.tile(speech("3590"), 4)[: 6 * RATE],
    }
    mix = free_field(
        load_profile("linear6").positions_m, 7, [(deg, 0.5, s) for deg, s in said.items()]
    )
    soundfile.write(folder / "a.wav", mix, RATE)
    command = ("transcribe", folder / "a.wav", "--array", "linear6", "--method", method)
    assert processes.run(*command, "--save-audio", folder / "out").returncode == 0
    for deg, own in said.items():
        (path,) = [
            p for p in (folder / "out").iterdir() if abs(int(p.name.split("-")[2][:-3]) - deg) < 8
        ]
        start = round(float(path.stem.split("from")[1][:-1]) * RATE)
        heard = np.pad(soundfile.read(path)[0], (start, 0))[RATE // 2 + 70 :][3 * RATE : 6 * RATE]
        likeness = [
            scipy.signal.coherence(x, own[3 * RATE :], RATE, nperseg=512)[1][30:110].mean()
            for x in (heard, mix[RATE // 2 + 70 :, 0][3 * RATE : 6 * RATE])
        ]
        assert likeness[0] > likeness[1] + 0.5 * (1 - likeness[1])


def test_audio_goes_only_to_those_who_ask(processes, until, folder, endpoint):
    listener = processes.start("listen", endpoint, "--save-audio", folder / "out")
    processes.start("decode")
    assert listener.stdout.readline() == "waiting\n"
    until(state("waiting"))
    processes.start("capture", *REPLAY[1:], "--audio")
    assert "audio" not in {event["type"] for event in until(state("ended"))}
    while "ended" not in listener.stdout.readline():
        pass
    listener.terminate()
    listener.wait(10)
    assert max(soundfile.info(path).duration for path in (folder / "out").iterdir()) > 8
