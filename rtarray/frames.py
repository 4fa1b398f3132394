"""What the front end sends the decoder: MessagePack, with the format's version first."""

from typing import Annotated

import msgspec
from msgspec import Meta

from rtarray.events import State
from rtarray.profile import MAX_LENGTH

VERSION = 1
MAX_MESSAGE_BYTES = 1 << 20

Count = Annotated[int, Meta(ge=0, lt=1 << 48)]
Seconds = Annotated[float, Meta(ge=0, le=1e12)]
Name = Annotated[str, Meta(max_length=100)]


class Track(msgspec.Struct, array_like=True):
    """One talker's share of a block."""

    talker: Count
    azimuth_deg: Annotated[float, Meta(ge=0, le=360)]
    activity: Annotated[float, Meta(ge=0, le=1)]
    first_frame: Count  # since the origin; a new talker's frames reach back before this block
    features: bytes  # little-endian float32, (frames, the method's width)


class _Message(msgspec.Struct, array_like=True):
    array: Name
    source: Name  # the capture process adds this, which tells it from any other, and the time
    unix_time: Seconds | None
    emitted_s: Seconds


class Block(_Message, tag=f"block/{VERSION}"):
    method: Name
    origin_s: Seconds  # when the audio last began without a break
    index: Count  # of this block since then
    tracks: Annotated[list[Track], Meta(max_length=16)]
    length: Annotated[int, Meta(ge=1, le=MAX_LENGTH)] | None  # of the strings expected


class Notice(_Message, tag=f"notice/{VERSION}"):
    """A change of state. It travels with the blocks, so it is never ahead of them."""

    state: State
    detail: Annotated[str, Meta(max_length=1000)] = ""


Message = Block | Notice
encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Message).decode
