"""A daemon's events on an MQTT broker, and expectations from it."""

import hashlib
import ipaddress
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from rtarray import events
from rtarray.daemon.control import reply_to
from rtarray.errors import InputError
from rtarray.expectation import Reply, Request
from rtarray.text import read_text

PORTS = {"mqtt": 1883, "mqtts": 8883}
FRESH_S = 5.0  # an older result would set off an automation that nobody is waiting for

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Broker:
    url: str
    login: Path | None = None  # holds USER:PASSWORD
    authority: Path | None = None  # the certificate that signed the broker's
    allows_plain: bool = False

    def client(self) -> Client:
        """One that will connect, and reconnect, once its loop is started."""
        try:
            parts = urlsplit(self.url)
            host, port = parts.hostname or "", parts.port or PORTS[parts.scheme]
            if not host or parts.scheme not in PORTS or parts.path.strip("/"):
                raise ValueError
        except KeyError, ValueError:
            raise InputError(
                "that is no broker's URL; give mqtt://HOST or mqtts://HOST:PORT"
            ) from None
        if "@" in parts.netloc:
            raise InputError(
                "any user can read a command line; put USER:PASSWORD in a --login file"
            )
        client = Client(CallbackAPIVersion.VERSION2)
        if parts.scheme == "mqtts":
            try:
                client.tls_set(str(self.authority) if self.authority else None)
            except OSError as error:
                raise InputError(f"cannot use {self.authority}: {error}; give a PEM file") from None
        elif self.authority:
            raise InputError("--ca-file goes with mqtts://; use that, or leave it out")
        elif not self.allows_plain and not _is_loopback(host):
            raise InputError(
                f"{self.url} would put digits on the network unencrypted; "
                "use mqtts://, or give --unencrypted"
            )
        if self.login:
            user, colon, password = read_text(self.login, 1).rstrip("\r\n").partition(":")
            if not colon:
                raise InputError(f"{self.login} has no colon; write USER:PASSWORD in it")
            client.username_pw_set(user, password)
        client.reconnect_delay_set(1, 10)
        client.connect_async(host, port, keepalive=15)
        return client


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Bridge:
    """`control` passes a request on to the daemon. Without it, none is taken."""

    def __init__(
        self,
        client: Client,
        prefix: str,
        discovery: bool,
        control: Callable[[Request], Reply] | None,
    ) -> None:
        if not prefix or set(prefix) & set("+#\0") or len(prefix) > 200:
            raise InputError(f"{prefix!r} cannot start a topic; give a short one without + or #")
        self._client, self._prefix, self._discovery, self._control = (
            client,
            prefix,
            discovery,
            control,
        )
        self._is_listening: dict[str, bool] = {}
        self._missed: dict[str, events.Gap] = {}
        client.will_set(f"{prefix}/availability", "offline", 1, retain=True)
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_connect_fail = lambda *_: log.warning(
            "cannot reach the broker, or do not trust it"
        )

    def _topic(self, array: str, leaf: str) -> str:
        return f"{self._prefix}/{quote(array, '')}/{leaf}"  # /, + and # mean something in a topic

    def _on_connect(self, client: Client, _: Any, __: Any, reason: Any, ___: Any) -> None:
        if reason.is_failure:
            log.warning("the broker refused the connection: %s", reason)
            return
        if self._control:
            client.subscribe(f"{self._prefix}/expect", 1)
        client.publish(f"{self._prefix}/availability", "online", 1, retain=True)
        for array in list(self._is_listening):
            self._announce(array)
        while self._missed:
            self.publish(self._missed.popitem()[1])

    def _on_message(self, client: Client, _: Any, message: MQTTMessage) -> None:
        if message.retain or not self._control:  # a retained one answers a question long past
            return
        client.publish(f"{self._prefix}/reply", reply_to(bytes(message.payload), self._control), 1)

    def _announce(self, array: str) -> None:
        state = "online" if self._is_listening[array] else "offline"
        self._client.publish(self._topic(array, "availability"), state, 1, retain=True)
        if self._discovery:
            name = "rtarray_" + hashlib.sha256(self._topic(array, "").encode()).hexdigest()[:12]
            topics = f"{self._prefix}/availability", self._topic(array, "availability")
            entity = {
                "name": "Speech",
                "unique_id": name,
                "state_topic": self._topic(array, "event"),
                "event_types": ["final", "rejected"],
                "availability": [{"topic": topic} for topic in topics],
                "availability_mode": "all",
                "device": {"identifiers": [name], "name": array, "model": "rtarray"},
            }
            config = f"homeassistant/event/{name}/config"
            self._client.publish(config, msgspec.json.encode(entity), 1, retain=True)

    def publish(self, event: events.Event) -> None:
        """A result that cannot go at once is not kept for later: a gap takes its place."""
        is_result, is_up = (
            isinstance(event, events.Final | events.Rejected),
            self._client.is_connected(),
        )
        if not event.array or not (is_result or isinstance(event, events.Gap | events.Status)):
            return
        if isinstance(event, events.Status):
            self._is_listening[event.array] = event.state == "listening"
            if is_up:
                self._announce(event.array)
        elif not is_up or (is_result and (event.age_s or 0) > FRESH_S):
            before, at_s = self._missed.get(event.array), event.emitted_s
            event = events.Gap(
                array=event.array, stream=event.stream, emitted_s=at_s, cause="missed",
                start_s=before.start_s if before else getattr(event, "start_s", at_s), end_s=at_s,
            )  # fmt: skip
            if not is_up:
                self._missed[event.array] = event
        if is_up:
            self._client.publish(self._topic(event.array, event.type), events.encode(event), 1)
            if self._discovery and isinstance(event, events.Final | events.Rejected):
                keys = msgspec.to_builtins(event) | {"event_type": event.type}
                self._client.publish(self._topic(event.array, "event"), events.encode(keys), 1)
