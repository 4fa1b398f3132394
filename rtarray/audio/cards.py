"""Which sound cards there are, and which one a name means."""

import re
from typing import Any, NamedTuple

from rtarray.audio.alsa import Pcm, capture_pcms
from rtarray.errors import InputError
from rtarray.profile import Names, Profile, load_profile, shipped_profiles

_ALSA_NAME = re.compile(r"(?:plug)?hw:(?:CARD=)?([^,]+)(?:,(?:DEV=)?(\d{1,3}))?")
_NUMBERS = re.compile(r" \((?:plug)?hw:(\d+),(\d+)\)$")


class DeviceAbsentError(InputError):
    """The device is unplugged, busy or forbidden, which may pass."""


class Card(NamedTuple):
    number: int | None  # PortAudio's, if it can open it
    name: str
    channels: int = 0
    rate_hz: int = 0  # its default
    pcm: Pcm | None = None  # for hardware

    @property
    def port(self) -> str:
        return self.pcm.port if self.pcm else ""

    @property
    def obstacle(self) -> str:
        return self.pcm.obstacle() if self.pcm and self.number is None else ""


def portaudio() -> Any:
    """It is loaded only when a card is asked for."""
    try:
        import sounddevice
    except OSError:
        raise InputError(
            "PortAudio is not installed; install it (on Debian: sudo apt install libportaudio2)"
        ) from None
    return sounddevice


def list_cards() -> list[Card]:
    pcms, cards = {(pcm.card, pcm.device): pcm for pcm in capture_pcms()}, []
    for d in portaudio().query_devices():
        if channels := d["max_input_channels"]:
            numbers = _NUMBERS.search(d["name"])
            pcm = pcms.pop((int(numbers[1]), int(numbers[2])), None) if numbers else None
            cards.append(Card(d["index"], d["name"], channels, int(d["default_samplerate"]), pcm))
    return cards + [Card(None, pcm.name, pcm=pcm) for pcm in pcms.values()]


def cards_called(names: Names, cards: list[Card]) -> list[Card]:
    """By ALSA's name, whole name, id or USB port; or failing those, by part of the name."""
    if not isinstance(names, str):
        return [card for card in cards if any(card in cards_called(n, cards) for n in names)]
    hardware = sorted(((card.pcm, card) for card in cards if card.pcm), key=lambda pair: pair[0])
    if alsa := _ALSA_NAME.fullmatch(names):
        return [
            card
            for pcm, card in hardware
            if alsa[1] in (pcm.card_id, str(pcm.card)) and pcm.device == int(alsa[2] or 0)
        ]
    exact = [card for card in cards if card.name == names]
    exact = exact or [card for pcm, card in hardware if names and names in (pcm.card_id, pcm.port)]
    is_twins_id = any(re.fullmatch(rf"{re.escape(names)}_\d+", pcm.card_id) for pcm, _ in hardware)
    if exact or is_twins_id:
        return exact[:1]
    return [card for card in cards if names.casefold() in card.name.casefold()]


def lasting_name(card: Card, cards: list[Card]) -> str:
    """One that still means this card after replugging. Only its port tells it from a twin."""
    if not card.pcm:
        return _NUMBERS.sub("", card.name)
    twins = [c for c in cards if _NUMBERS.sub("", c.name) == _NUMBERS.sub("", card.name)]
    if len(twins) > 1 and card.port and cards_called(card.port, cards) == [card]:
        return card.port
    return f"hw:CARD={card.pcm.card_id},DEV={card.pcm.device}"


def known_arrays(cards: list[Card]) -> list[tuple[Card, Profile]]:
    """The cards that a shipped profile names."""
    profiles = [p for p in map(load_profile, shipped_profiles()) if p.device]
    return [(card, p) for p in profiles for card in cards_called(p.device or (), cards)]


def quoted(names: Names) -> str:
    return repr(names) if isinstance(names, str) else " or ".join(map(repr, names))


def find_card(names: Names, cards: list[Card]) -> Card:
    """The one card of that name, if it can be opened. Never another in its place."""
    found = cards_called(names, cards)
    if not found:
        known = ", ".join(repr(card.name) for card in cards) or "none"
        raise DeviceAbsentError(
            f"no input device is called {quoted(names)} (found: {known}); "
            "plug it in, or choose from `rtarray devices`"
        )
    if len(found) > 1:
        choices = quoted(tuple(lasting_name(card, cards) for card in found))
        raise InputError(f"{len(found)} devices are called {quoted(names)}; give {choices}")
    if obstacle := found[0].obstacle:
        raise DeviceAbsentError(f"{found[0].name!r} {obstacle}")
    return found[0]
