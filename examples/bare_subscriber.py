"""Digits with nothing but pyzmq. It gets only what is published while it is connected.

python examples/bare_subscriber.py ipc://$XDG_RUNTIME_DIR/rtarray/events
"""

import json
import sys

import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.subscribe(b"final")
socket.subscribe(b"status")
socket.connect(sys.argv[1])
while True:
    kind, body = socket.recv_multipart()
    print(json.loads(body)["digits" if kind == b"final" else "state"], flush=True)
