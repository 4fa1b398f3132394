"""Finals, gaps and statuses to an MQTT broker on this machine, as rtarray/ARRAY/TYPE.

    pip install paho-mqtt
    python examples/mqtt_bridge.py PORT [ENDPOINT]

Whoever can subscribe to the broker can read the digits. Nothing is retained there.
"""

import sys
from urllib.parse import quote

import msgspec
from paho.mqtt.client import CallbackAPIVersion, Client

import rtarray

client = Client(CallbackAPIVersion.VERSION2)
client.max_queued_messages_set(1000)
client.connect_async("127.0.0.1", int(sys.argv[1]))
client.loop_start()
with rtarray.subscribe(*sys.argv[2:3]) as events:
    for event in events:
        if isinstance(event, rtarray.Final | rtarray.Gap | rtarray.Status):
            # Quoted, since /, + and # mean something in a topic.
            topic = f"rtarray/{quote(event.array, '')}/{event.type}"
            client.publish(topic, msgspec.json.encode(event), qos=1)
