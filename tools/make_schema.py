"""Write docs/events.schema.json from the event types."""

import json
from pathlib import Path

import msgspec

from rtarray.events import AnyEvent

schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | msgspec.json.schema(AnyEvent)
(Path(__file__).parent.parent / "docs/events.schema.json").write_text(
    json.dumps(schema, indent=1) + "\n"
)
