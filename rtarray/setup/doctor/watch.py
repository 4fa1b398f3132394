"""The doctor's checks of order and timing, beside the front end. Some cards deliver their channels
in another order, or with other delays, each time that they are opened.
"""

import threading

import numpy as np

from rtarray.frames import Block, Message
from rtarray.frontend.channels import ChannelMap
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.frontend.stft import BLOCK, BLOCK_S, RATE_HZ
from rtarray.frontend.stream import Frontend
from rtarray.profile import Profile
from rtarray.setup.doctor.channels import COHERENT, kinship, named
from rtarray.setup.doctor.order import OrderFit
from rtarray.setup.doctor.sound import prepared, spectra_of
from rtarray.setup.doctor.timing import timing_of

CHECKS_S = (2.0, 6.0, 10.0)  # of speech, after which timing is first checked
ORDER_S = 6.0
FIRST_REST_S, LAST_REST_S = 30.0, 600.0  # between later checks, as clocks take time to part
ACTIVE = 0.3
CURE = "; run `rtarray doctor`"

Piece = tuple[int, np.ndarray]  # where it starts, and (frames, mics)


class ChannelWatch:
    """Passes samples to a front end, and tells it what to publish and which channels to leave out.

    `is_live` checks in a thread. Otherwise the outcome depends on the samples alone.
    """

    def __init__(self, frontend: Frontend, profile: Profile, rate_hz: int, is_live: bool) -> None:
        self._frontend, self._profile, self._rate_hz = frontend, profile, rate_hz
        self._channel_map, self._is_live = ChannelMap(profile, rate_hz), is_live
        self._piece, self._pushed = BLOCK * rate_hz // RATE_HZ, 0
        self._heard: list[Piece] = []
        self._heard_s, self._checks_s, self._due_s, self._rest_s = (
            0.0,
            [*CHECKS_S],
            0.0,
            FIRST_REST_S,
        )
        self._is_speech = self._is_taking = self._is_order_checked = False
        self._warning, self._out_of_step, self._is_drifting = "", set[int](), False
        self.card_warning = ""  # what only the caller can know, which goes first

    def push(self, samples: np.ndarray) -> list[Message]:
        """It decides at fixed places in the audio, so the size of `samples` changes nothing."""
        messages: list[Message] = []
        while len(samples):
            piece = samples[: self._piece - self._pushed % self._piece]
            self._frontend.warning = self.card_warning or self._warning
            self._frontend.out_of_step = self._out_of_step
            for message in self._frontend.push(piece):
                messages.append(message)
                if isinstance(message, Block):
                    is_sound = message.trouble in ("", self._frontend.warning)
                    self._is_speech = is_sound and any(t.activity > ACTIVE for t in message.tracks)
            if self._is_taking:
                mics = self._channel_map.push(piece)[:, : len(self._profile.mics)]
                self._heard.append((self._pushed, mics))
            samples, self._pushed = samples[len(piece) :], self._pushed + len(piece)
            if not self._pushed % self._piece:
                self._heard_s += self._is_taking * BLOCK_S
                if self._heard_s >= self._checks_s[0]:
                    self._start_check()
                self._is_taking = self._is_speech and self._frontend.seconds >= self._due_s
        return messages

    def finish(self) -> list[Message]:
        if not self._is_order_checked and self._heard_s >= CHECKS_S[0]:
            self._check(self._heard, with_order=True)
        self._frontend.warning = self._warning
        return self._frontend.finish()

    def _start_check(self) -> None:
        heard, with_order = [*self._heard], self._heard_s >= ORDER_S and not self._is_order_checked
        self._is_order_checked |= with_order
        if len(self._checks_s) > 1:
            del self._checks_s[0]
        else:
            self._heard, self._heard_s = [], 0.0
            self._due_s = self._frontend.seconds + self._rest_s
            self._rest_s = min(2 * self._rest_s, LAST_REST_S)
        if self._is_live:
            threading.Thread(target=self._check, args=[heard, with_order], daemon=True).start()
        else:
            self._check(heard, with_order)

    def _check(self, heard: list[Piece], with_order: bool) -> None:
        sound = prepared(np.concatenate([mics for _, mics in heard]), self._rate_hz)
        times = np.concatenate([start + np.arange(len(mics)) for start, mics in heard])
        step = self._rate_hz / RATE_HZ
        times = times.take((step * np.arange(len(sound))).astype(int), mode="clip") / step
        geometry = Geometry(self._profile.positions_m)
        delays, drifts_ppm = timing_of(sound, geometry, times)
        if drifts_ppm.any():
            self._is_drifting = True
            self._leave_out(drifts_ppm, "drifting, on another clock")
        elif delays.any() and not self._is_drifting:
            self._leave_out(delays, "late")
        elif with_order and not self._warning and _is_out_of_order(spectra_of(sound), geometry):
            self._warning = f"the channels do not fit the profile's positions{CURE}"

    def _leave_out(self, offsets: np.ndarray, fault: str) -> None:
        """Together they would hear one talker twice, so only the most that keep step are used."""
        channels = [self._profile.mic_channels[mic] for mic in np.flatnonzero(offsets)]
        self._warning = f"{named(channels).lower()} {fault}, so not all are used{CURE}"
        kept = max(sorted(offsets.tolist(), key=abs), key=offsets.tolist().count)
        self._out_of_step = set(np.flatnonzero(offsets != kept).tolist())


def _is_out_of_order(spectra: np.ndarray, geometry: Geometry) -> bool:
    fit = OrderFit(spectra, geometry)
    return kinship(spectra).min() > COHERENT and fit.is_better(fit.improved(fit.given))
