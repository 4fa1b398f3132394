"""Some cards deliver their channels in another order each time that they are opened."""

import threading

import numpy as np

from rtarray.frames import Block, Message
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.profile import Profile
from rtarray.setup.doctor.channels import COHERENT, kinship
from rtarray.setup.doctor.order import OrderFit
from rtarray.setup.doctor.sound import prepared, spectra_of

HEARD_S = 6.0
ACTIVE = 0.3
WARNING = "the channels do not fit the profile's positions; run `rtarray doctor`"


class OrderWatch:
    """Checks the first seconds in which someone is heard, once, beside the front end."""

    def __init__(self, profile: Profile, rate_hz: int) -> None:
        self._profile, self._rate_hz = profile, rate_hz
        self._heard: list[np.ndarray] = []
        self._wanted, self._is_active, self._warning = int(HEARD_S * rate_hz), False, ""

    def push(self, samples: np.ndarray, messages: list[Message]) -> str:
        """The warning, once there is one. `messages` are what the front end made of `samples`."""
        if self._wanted <= 0:
            return self._warning
        for block in (message for message in messages if isinstance(message, Block)):
            self._is_active = not block.trouble and any(t.activity > ACTIVE for t in block.tracks)
        if self._is_active:
            self._heard.append(samples.take(self._profile.mic_channels, axis=1))
            self._wanted -= len(samples)
            if self._wanted <= 0:
                threading.Thread(target=self._check, daemon=True).start()
        return ""

    def _check(self) -> None:
        sound, self._heard = np.concatenate(self._heard) * self._profile.signs, []
        spectra = spectra_of(prepared(sound, self._rate_hz))
        fit = OrderFit(spectra, Geometry(self._profile.positions_m))
        if kinship(spectra).min() > COHERENT and fit.is_better(fit.improved(fit.given)):
            self._warning = WARNING
