"""`rtarray mqtt`, against Mosquitto on this machine."""

import json
import shutil
import subprocess
from queue import Queue

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from support import free_port, require, state, talking_to

from rtarray.daemon.mqtt import Broker
from rtarray.errors import InputError


@pytest.fixture
def broker(processes, folder):
    """Starts one that wants TLS and a login."""
    mosquitto, port = shutil.which("mosquitto", path="/usr/sbin:/usr/bin"), free_port()
    require(mosquitto and shutil.which("openssl"), "mosquitto and openssl")
    for command in (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key "
        "-out ca.pem -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1",
        "mosquitto_passwd -b -c passwords door se:cret",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "login").write_text("door:se:cret\r\n")
    (folder / "conf").write_text(
        f"user {folder.owner()}\nlistener {port} 127.0.0.1\ncertfile {folder}/ca.pem\n"
        f"keyfile {folder}/key\npassword_file {folder}/passwords\n"
    )
    return port, lambda: processes.program(mosquitto, "-c", folder / "conf")


def watching(port, folder, processes):
    """A new client, and a function that waits for its next message on a topic."""
    client, got = Client(CallbackAPIVersion.VERSION2), Queue()
    client.tls_set(str(folder / "ca.pem"))
    client.username_pw_set("door", "se:cret")
    client.reconnect_delay_set(0.1, 0.1)
    client.on_connect = lambda *_: client.subscribe("#", qos=1)
    client.on_message = lambda _, __, message: got.put(message)
    client.connect_async("127.0.0.1", port)
    client.loop_start()
    processes.callback(client.loop_stop)
    seen = []

    def next_on(suffix):
        while not (found := [m for m in seen if m.topic.endswith(suffix)]):
            seen.append(got.get(timeout=60))
        seen.remove(found[0])
        return found[0]

    return client, next_on, seen


def test_results_availability_discovery_and_requests(broker, processes, folder, endpoint, until):
    port, start = broker
    server, _ = start(), processes.start("decode")
    until(state("waiting"))
    bridge = processes.start(
        "mqtt", f"mqtts://127.0.0.1:{port}", endpoint, "--login", folder / "login",
        "--ca-file", folder / "ca.pem", "--home-assistant", "--allow-expect",
        "--control", endpoint.replace("events", "control"),
    )  # fmt: skip
    client, next_on, _ = watching(port, folder, processes)
    assert next_on("rtarray/availability").payload == b"online"
    client.publish("rtarray/expect", '{"length": 99}')
    client.publish("rtarray/expect", '{"tag": "pin"}')
    assert [json.loads(next_on("rtarray/reply").payload)["ok"] for _ in range(2)] == [False, True]
    with talking_to(processes) as say:
        say("3590")
        final = json.loads(next_on("rtarray/linear6/final").payload)
        assert (final["digits"], final["tag"]) == ("3590", "pin")
        entity = json.loads(next_on("/config").payload)
        assert json.loads(next_on(entity["state_topic"]).payload)["event_type"] == "final"
        assert "final" in entity["event_types"]

        client.loop_stop()
        _, next_on, seen = watching(port, folder, processes)
        assert next_on("rtarray/linear6/availability").payload == b"online"
        assert next_on("/config").retain
        assert not any(
            b"3590" in message.payload for message in seen if "config" not in message.topic
        )

        server.kill()
        server.wait()
        start()
        _, next_on, _ = watching(port, folder, processes)
        assert next_on("rtarray/availability").payload == b"online"
        say("8142")
        assert json.loads(next_on("rtarray/linear6/final").payload)["digits"] == "8142"
    bridge.terminate()
    assert next_on("rtarray/availability").payload == b"offline"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mqtt://broker.example", "unencrypted"), ("mqtt://me:secret@localhost", "--login"),
        ("localhost", "give mqtt://"), ("mqtt://localhost:port", "give mqtt://"),
    ],
)  # fmt: skip
def test_brokers_that_are_refused_before_any_connection(url, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        Broker(url).client()
    assert "secret" not in str(refusal.value)
