"""What the front end sends the decoder: MessagePack, with the format's version first."""

from typing import Annotated

import msgspec
from msgspec import Meta

from rtarray.events import MicEntry, State
from rtarray.profile import MAX_MICS, Listening

VERSION = 3
MAX_MESSAGE_BYTES = 4 << 20
TALKERS_EVERY = 3  # blocks
STEP_BLOCKS = 2  # that are worked on together, as waking for one costs nearly as much
REST_BLOCKS = 6  # likewise at rest. A word takes longer than that to give its first partial.

Count = Annotated[int, Meta(ge=0, lt=1 << 48)]
Seconds = Annotated[float, Meta(ge=0, le=1e12)]
Name = Annotated[str, Meta(max_length=100)]
Detail = Annotated[str, Meta(max_length=1000)]


class Track(msgspec.Struct, array_like=True):
    """One talker's share of a block."""

    talker: Count
    azimuth_deg: Annotated[float, Meta(ge=0, le=360)]
    activity: Annotated[float, Meta(ge=0, le=1)]
    first_frame: Count  # since the origin; a new talker's frames reach back before this block
    features: bytes  # little-endian float32, (frames, the method's width)
    beam: bytes = b""  # little-endian float32 samples, from the start of the first frame


Tracks = Annotated[list[Track], Meta(max_length=16)]


def unbroken(tracks: list[Track], width: int) -> list[list[Track]]:
    """One talker's tracks, in runs whose frames follow on. A rest of the front end parts them."""
    runs, due = list[list[Track]](), -1
    for track in tracks:
        if track.first_frame != due:
            runs.append([])
        runs[-1].append(track)
        due = track.first_frame + len(track.features) // (4 * width)
    return runs


class Sender(msgspec.Struct, array_like=True):
    """What the capture process adds."""

    run: Name = ""  # tells this process from any other
    source_id: Name = ""  # the same for the process that replaces it; empty unless it is live
    unix_time: Seconds | None = None  # when the message's last sound was heard
    load: Annotated[float, Meta(ge=0, le=1e4)] | None = None
    clock_id: Name = ""  # the decoder's, once the capture has had a reading of it
    monotonic_time: Annotated[float, Meta(ge=-1e12, le=1e12)] | None = None  # heard, on that clock


class ClockReading(msgspec.Struct, array_like=True):
    """What the decoder sends back now and then. Its receipt for the end is an empty message."""

    clock_id: Name
    now: Seconds


class _Message(msgspec.Struct, array_like=True):
    array: Name
    emitted_s: Seconds


class Block(_Message, tag=f"block/{VERSION}"):
    method: Name
    origin_s: Seconds  # when the audio last began without a break
    index: Count  # of this block since then
    tracks: Tracks
    listening: bytes = b""  # the profile's, encoded once, as it may hold many phrases
    offers_audio: bool = False  # whether the beams may be published
    silent_s: Seconds = 0.0  # for which every microphone has been digitally silent
    mics: Annotated[list[MicEntry], Meta(max_length=MAX_MICS)] = msgspec.field(default_factory=list)
    trouble: Detail = ""
    is_deaf: bool = False  # while the echo canceller seeks the loudspeaker
    sender: Sender = msgspec.field(default_factory=Sender)
    skipped: Count = 0  # blocks before this one that were not sent, as the front end was at rest
    resting: Tracks = msgspec.field(default_factory=list)  # who is still there then; no frames


class Notice(_Message, tag=f"notice/{VERSION}"):
    """A change of state. It travels with the blocks, so it is never ahead of them."""

    state: State
    detail: Detail = ""
    sender: Sender = msgspec.field(default_factory=Sender)


Message = Block | Notice
encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Message).decode
decode_reading = msgspec.msgpack.Decoder(ClockReading).decode
decode_listening = msgspec.msgpack.Decoder(Listening).decode
