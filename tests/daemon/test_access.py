"""Keys, several decoders, and other hosts."""

import json
import os
import resource
import shutil
import stat
import subprocess
import sys
import time

import pytest
import zmq
from support import DEMO, DEMO_DIGITS, free_port, of_type, results, state, taken_until

import rtarray
from rtarray import frames
from rtarray.daemon.keys import secure_client

REPLAY = ("--array", "linear6", "--replay", DEMO)


@pytest.fixture
def keys(processes, folder):
    assert not processes.run("keys", folder / "keys", "--array", "door").returncode
    assert not processes.run("keys", folder / "keys", "--subscriber", "lock").returncode
    return folder / "keys"


def test_keys_are_private_and_never_replaced(keys, processes):
    assert {stat.S_IMODE(path.stat().st_mode) for path in keys.rglob("*.key_secret")} == {0o600}
    assert "exists" in processes.refusal("keys", keys, "--subscriber", "door")
    assert "cannot name" in processes.refusal("keys", keys, "--array", "../up")


def test_only_a_listed_key_gets_in_and_only_for_its_role(keys, processes, folder):
    processes.run("keys", folder / "other", "--subscriber", "guest")
    shutil.copy(keys / "lock/server.key", folder / "other/guest")
    inlet, publisher = (f"tcp://127.0.0.1:{free_port()}" for _ in range(2))
    processes.start("decode", "--frames", inlet, "--publish", publisher, "--keys", keys / "server")
    refused = [
        rtarray.subscribe(publisher, keys=k) for k in (None, folder / "other/guest", keys / "door")
    ]
    with zmq.Context() as context, rtarray.subscribe(publisher, keys=keys / "lock") as lock:
        taken_until(lock, state("waiting"))
        senders = [context.socket(zmq.DEALER) for _ in range(3)]
        for sender, own in zip(senders, (None, folder / "other/guest", keys / "lock"), strict=True):
            if own:
                secure_client(sender, own)
            sender.connect(inlet)
            sender.send(frames.encode(frames.Notice("unlisted", 0, "listening")))
        processes.start(
            "capture", *REPLAY, "--speed", 4, "--frames", inlet, "--keys", keys / "door"
        )
        events = taken_until(lock, state("ended"))
        context.destroy(linger=0)
    assert sorted(r[0] for r in results(events)) == DEMO_DIGITS
    assert {event["array"] for event in events} == {"linear6"}
    for subscriber in refused:
        with subscriber:
            assert subscriber.receive(0.1) is None


def test_a_refused_key_is_named_at_both_ends_and_gets_in_once_it_is_listed(keys, processes):
    listed = [keys / "server/arrays/door.key", keys / "server/subscribers/lock.key"]
    for path in listed:
        path.rename(path.with_suffix(".off"))
    inlet, publisher = (f"tcp://127.0.0.1:{free_port()}" for _ in range(2))
    decode = ("decode", "--frames", inlet, "--publish", publisher, "--keys", keys / "server")
    server = processes.start(*decode)
    listener = processes.start("listen", publisher, "--keys", keys / "lock", "--json")
    capture = processes.start(
        "capture", *REPLAY, "--speed", 0, "--frames", inlet, "--keys", keys / "door"
    )
    for process in (server, listener, capture):
        assert any("refused the key" in line for line in process.stderr)
    server.terminate()
    server.wait(10)
    for path in listed:
        path.with_suffix(".off").rename(path)
    processes.start(*decode)
    events = [json.loads(listener.stdout.readline())]
    while events[-1].get("state") != "ended":
        events.append(json.loads(listener.stdout.readline()))
    assert sorted(r[0] for r in results(events)) == DEMO_DIGITS


def test_a_full_disk_leaves_no_half_made_keys(processes, folder):
    command = ("keys", folder / "keys", "--array", "door")
    full = processes.run(
        *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    )
    assert (full.returncode, list((folder / "keys").iterdir())) == (2, [])
    assert processes.run(*command).returncode == 0
    assert all(path.stat().st_size for path in folder.rglob("*.key*"))
    (folder / "keys/server/own.key").write_text("")
    assert "cannot read a key" in processes.refusal("keys", folder / "keys", "--array", "lift")


def test_two_decoders_behind_one_address(processes, folder):
    for name in "ab":
        inlet = ("--frames", f"ipc://{folder}/{name}-frames")
        processes.start("decode", *inlet, "--publish", f"ipc://{folder}/{name}")
        processes.start("capture", *REPLAY, "--speed", 4, *inlet)
    processes.start("hub", f"ipc://{folder}/a", f"ipc://{folder}/b")
    with rtarray.subscribe(f"ipc://{folder}/rtarray/events") as subscriber:
        events = taken_until(subscriber, state("ended")) + taken_until(subscriber, state("ended"))
    assert sorted(r[0] for r in results(events)) == sorted(2 * DEMO_DIGITS)


@pytest.fixture
def hosts():
    """Two network namespaces, joined only to each other. Yields a way to run a command in one."""
    names = [f"rtarray-test-{os.getpid()}-{side}" for side in "ab"]
    can = shutil.which("ip") and not subprocess.run(["ip", "netns", "add", names[0]]).returncode
    if not can:
        pytest.skip("needs iproute2, and the right to make network namespaces")
    steps = [
        f"netns add {names[1]}",
        f"-n {names[0]} link add wire type veth peer wire netns {names[1]}",
    ]
    for number, name in enumerate(names, 1):
        steps += [
            f"-n {name} address add 192.0.2.{number}/24 dev wire",
            f"-n {name} link set wire up",
        ]
    try:
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        yield [("ip", "netns", "exec", name) for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


def test_a_cut_link_between_hosts(hosts, keys, plug_in, processes, until):
    """The array and one subscriber are on the far host; another subscriber is by the decoder."""
    plug_in()
    near, far = ((*host, sys.executable, "-m", "rtarray") for host in hosts)
    inlet, publisher = "tcp://192.0.2.1:5550", "tcp://192.0.2.1:5551"
    local = f"ipc://{keys.parent}/rtarray/events"
    processes.program(*near, "decode", "--frames", inlet, "--keys", keys / "server")
    processes.program(*near, "hub", local, "--publish", publisher, "--keys", keys / "server")
    listener = processes.program(*far, "listen", publisher, "--keys", keys / "lock", "--json")
    live = ("--array", "linear6", "--device", "array")
    processes.program(*far, "capture", *live, "--frames", inlet, "--keys", keys / "door")
    events = until(of_type("partial"))
    subprocess.run([*hosts[0], "ip", "link", "set", "wire", "down"], check=True)
    events += until(state("interrupted"))
    time.sleep(2)
    subprocess.run([*hosts[0], "ip", "link", "set", "wire", "up"], check=True)
    events += until(of_type("gap")) + until(of_type("final"))
    assert events[-1]["digits"] in DEMO_DIGITS
    remote = [json.loads(listener.stdout.readline())]
    while remote[-1]["seq"] < events[-1]["seq"]:
        remote.append(json.loads(listener.stdout.readline()))
    # Each side gives an event's age as it gets it.
    lasting = [
        [e | {"age_s": 0} for e in side if e["type"] in ("final", "gap")]
        for side in (events, remote)
    ]
    assert lasting[0] == lasting[1]
