"""One continuous stream of whoever is speaking, from each talker's audio events."""

import numpy as np

from rtarray.events import AUDIO_RATE_HZ, Audio, Event

CHUNK = 1024
DELAY = 16 * CHUNK  # in which a new talker is found, so that their first word is kept
AHEAD = 6 * CHUNK  # that the choice of talker looks
MEMORY_S = 0.5
STICKINESS = 2.0  # how much more power another talker needs to take over
LONGEST_FILL = 60 * AUDIO_RATE_HZ  # of silence, for audio that was lost
_RAMP = np.linspace(0, 1, CHUNK, dtype=np.float32)


class ActiveSpeaker:
    """For one array. It gives as many samples as the array hears: zeros if nobody is there."""

    def __init__(self) -> None:
        self._stream, self._next = "", 0  # the sample that is due
        self._tracks: dict[int, np.ndarray] = {}  # each talker's samples from there on
        self._powers: dict[int, float] = {}
        self._chosen = -1

    def push(self, event: Event) -> bytes:
        """Little-endian 16-bit samples."""
        now, out = round(event.emitted_s * AUDIO_RATE_HZ), []
        if not event.seq and not isinstance(event, Audio):
            return b""  # a state that is repeated for new subscribers
        if event.stream != self._stream or now - self._next > LONGEST_FILL:
            self._stream, self._next, self._tracks = event.stream, max(0, now - DELAY), {}
        if isinstance(event, Audio):
            self._add(event)
        has_ended = getattr(event, "state", "") in ("ended", "interrupted")
        while self._next + (1 if has_ended else DELAY + CHUNK) <= now:
            out.append(self._chunk())
        return b"".join(out)

    def _add(self, audio: Audio) -> None:
        start, samples = (
            round(audio.start_s * AUDIO_RATE_HZ) - self._next,
            np.frombuffer(audio.pcm, "<i2"),
        )
        samples, start = samples[max(0, -start) :], max(0, start)
        before = self._tracks.get(audio.talker, samples[:0])[:start]
        self._tracks[audio.talker] = np.concatenate(
            [np.pad(before, (0, start - len(before))), samples]
        )

    def _chunk(self) -> bytes:
        forgetting, before = np.exp(-CHUNK / AUDIO_RATE_HZ / MEMORY_S), self._chosen
        self._powers = {
            talker: max(
                forgetting * self._powers.get(talker, 0),
                float(np.square(samples[:AHEAD], dtype=float).sum()),
            )
            for talker, samples in self._tracks.items()
        }
        self._chosen = max(
            self._powers, key=lambda t: self._powers[t] * STICKINESS ** (t == before), default=-1
        )
        old, new = (
            self._tracks.get(talker, np.zeros(0))[:CHUNK] for talker in (before, self._chosen)
        )
        old, new = (
            np.pad(samples.astype(np.float32), (0, CHUNK - len(samples))) for samples in (old, new)
        )
        self._tracks = {t: s[CHUNK:] for t, s in self._tracks.items() if len(s) > CHUNK}
        self._next += CHUNK
        return np.rint(old + _RAMP * (new - old)).astype("<i2").tobytes()
