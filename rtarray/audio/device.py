"""Sound cards, through PortAudio. It is loaded only when one is asked for."""

import re
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rtarray.audio.ring import Ring, period_frames
from rtarray.errors import InputError
from rtarray.profile import Profile, check_rate, load_profile, shipped_profiles

BUFFER_S = 0.25  # that the driver holds, so that a late callback loses nothing
CLOCK_ERROR = 1e-3  # the most by which a card is slow


class DeviceAbsentError(InputError):
    """The device is unplugged or busy, which may pass."""


class Card(NamedTuple):
    number: int
    name: str
    channels: int
    rate_hz: int  # its default
    alsa_id: str

    def is_called(self, name: str) -> bool:
        return name.casefold() in self.name.casefold() or name == self.alsa_id


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError:
        raise InputError(
            "PortAudio is not installed; install it (on Debian: sudo apt install libportaudio2)"
        ) from None
    return sounddevice


def _alsa_id(name: str) -> str:
    """PortAudio gives a card's name and number, but some cards are known by their id."""
    number = re.search(r"\(hw:(\d+),\d+\)", name)
    path = Path(f"/proc/asound/card{number[1]}/id") if number else None
    return path.read_text().strip() if path and path.exists() else ""


def list_cards() -> list[Card]:
    return [
        Card(
            d["index"],
            d["name"],
            d["max_input_channels"],
            int(d["default_samplerate"]),
            _alsa_id(d["name"]),
        )
        for d in _portaudio().query_devices()
        if d["max_input_channels"]
    ]


def known_arrays(cards: list[Card]) -> list[tuple[Card, Profile]]:
    """The cards that a shipped profile names."""
    profiles = list(map(load_profile, shipped_profiles()))
    return [(card, p) for card in cards for p in profiles if p.device and card.is_called(p.device)]


def find_card(name: str, cards: list[Card]) -> Card:
    """The one card of that name, or with that in its name. Never another in its place."""
    found = [card for card in cards if card.name == name] or [c for c in cards if c.is_called(name)]
    if not found:
        known = ", ".join(repr(card.name) for card in cards) or "none"
        raise DeviceAbsentError(
            f"no free input device is called {name!r} (found: {known}); "
            "plug it in and close whatever uses it, or choose from `rtarray devices`"
        )
    if len(found) > 1:
        names = ", ".join(repr(card.name) for card in found)
        raise InputError(f"{name!r} could be any of {names}; give more of the name")
    return found[0]


class Device:
    """A card that can be opened again after it was lost, with the time between counted as lost."""

    def __init__(self, name: str, profile: Profile) -> None:
        self._name, self._profile = name, profile
        self.rate_hz = profile.rate_hz  # known for certain once the card is found
        self._stream: Any = None
        self._heard_at: float | None = None
        self._is_resuming = False

    @property
    def has_worked(self) -> bool:
        return self._heard_at is not None

    def find(self) -> int:
        """Look for the card, and return the rate at which it will be opened."""
        self._card = card = find_card(self._name, list_cards())
        if card.channels < self._profile.channels:
            raise InputError(
                f"{card.name!r} has {card.channels} input channel{'s' * (card.channels != 1)}, but "
                f"the profile {self._profile.name} needs {self._profile.channels}; check the "
                "profile, and that the array has its multichannel firmware"
            )
        self.rate_hz = self.rate_hz or card.rate_hz
        check_rate(self.rate_hz, repr(card.name))
        return self.rate_hz

    def start(self, ring: Ring) -> None:
        audio, rate_hz = _portaudio(), self.find()

        def copy(block: np.ndarray, frames: int, _: Any, flags: Any) -> None:
            now, lost = time.monotonic(), 0
            if self._heard_at is None:
                self._heard_at = started_at
            # A callback may run long after its audio was heard, so the card's own pace counts.
            due_at = self._heard_at + frames / rate_hz * (1 + CLOCK_ERROR)
            if flags.input_overflow or self._is_resuming:
                lost, due_at = max(1, int((now - due_at) * rate_hz)), now
            self._heard_at, self._is_resuming = min(now, due_at), False
            ring.write(block, lost)

        try:
            self._stream = audio.InputStream(
                rate_hz, period_frames(rate_hz), self._card.number, self._profile.channels,
                "float32", BUFFER_S, callback=copy,
            )  # fmt: skip
            started_at = time.monotonic()
            self._stream.start()
        except audio.PortAudioError as error:
            # -9998 and -9997 are paInvalidChannelCount and paInvalidSampleRate.
            kind = InputError if error.args[1] in (-9998, -9997) else DeviceAbsentError
            raise kind(
                f"cannot open {self._card.name!r} with {self._profile.channels} channels at "
                f"{rate_hz} Hz ({error.args[0]}); close whatever uses it, or correct "
                "`channels` and `rate_hz` in the profile"
            ) from None

    def release(self) -> None:
        """Close the stream, and restart PortAudio, which looks for cards only on starting."""
        if self._stream:
            self._stream.abort()  # stop() hangs on a stalled device
            self._stream.close()
        self._stream, self._is_resuming = None, self.has_worked
        _portaudio()._terminate()
        _portaudio()._initialize()
