"""Audio from a sound card, through PortAudio."""

from typing import Any

from rtarray import clock
from rtarray.audio.cards import Card, DeviceAbsentError, find_card, list_cards, portaudio
from rtarray.audio.pace import Pace, RateMeter
from rtarray.audio.ring import Ring, period_frames
from rtarray.audio.ring_writer import card_callback
from rtarray.errors import InputError
from rtarray.profile import Names, Profile, check_rate

BUFFER_S = 0.25  # that the driver holds, so that a late callback loses nothing
_FED: dict[Device, Ring] = {}  # until its stream is closed, a ring must not be freed


class Device:
    """A card that can be opened again after it was lost, with the time between counted as lost."""

    def __init__(self, name: Names, profile: Profile) -> None:
        self._name, self._profile = name, profile
        self.rate_hz = profile.rate_hz  # known for certain once the card is found
        self._stream: Any = None
        self._callback = card_callback()
        self._pace: Pace | None = None
        self._meter: RateMeter | None = None
        self._is_resuming = False
        self._port, self._was_there, self._others = "", False, set[str]()

    @property
    def has_worked(self) -> bool:
        return self._pace is not None

    @property
    def trouble(self) -> str:
        """With its rate."""
        return self._meter.trouble if self._meter else ""

    def _candidates(self) -> list[Card]:
        """It may return at another USB port, but not at one where a card sat beside it."""
        cards = list_cards()
        ports = {card.port for card in cards if card.port}
        if self._was_there or self._port in ports:
            self._others |= ports - {self._port}
        self._was_there = self._port in ports
        return [card for card in cards if card.port not in self._others]

    def find(self) -> int:
        """Look for the card, and return the rate at which it will be opened."""
        self._card = card = find_card(self._name, self._candidates())
        self._port, self._was_there = card.port, bool(card.port)
        if card.channels < self._profile.channels:
            wanted = self._profile.requires or "its multichannel firmware"
            raise InputError(
                f"{card.name!r} has {card.channels} input channel{'s' * (card.channels != 1)}, but "
                f"the profile {self._profile.name} needs {self._profile.channels}; check the "
                f"profile, and that the array has {wanted}"
            )
        self.rate_hz = self.rate_hz or card.rate_hz
        check_rate(self.rate_hz, repr(card.name))
        return self.rate_hz

    def start(self, ring: Ring) -> None:
        audio, rate_hz = portaudio(), self.find()
        self._meter = meter = RateMeter(rate_hz)
        called_at = 0.0

        def timer(frames: int, has_overflowed: bool, now: float) -> tuple[int, float]:
            nonlocal called_at
            self._pace, lost = (pace := self._pace or Pace(rate_hz, called_at)), 0
            if has_overflowed or self._is_resuming:
                lost, pace.heard_at = max(1, int((now - pace.due_at(frames)) * rate_hz)), now
                meter.interrupt()
            pace.push(frames, now - called_at, now)
            meter.push(frames, now)
            called_at, self._is_resuming = now, False
            return lost, pace.heard_at

        _FED[self], ring.timer = ring, timer
        try:
            # As rtmixer does: sounddevice's public streams take only callbacks in Python.
            self._stream = audio._StreamBase(
                "input", rate_hz, period_frames(rate_hz), self._card.number,
                self._profile.channels, "float32", BUFFER_S, callback=self._callback.address,
                userdata=audio._ffi.from_buffer(ring.state),
            )  # fmt: skip
            called_at = clock.now()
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
        _FED.pop(self, None)
        self._stream, self._is_resuming = None, self.has_worked
        portaudio()._terminate()
        portaudio()._initialize()
