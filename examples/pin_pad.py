"""A door that opens to a spoken PIN.

rtarray run --length 4
PIN=4127 python examples/pin_pad.py [ENDPOINT]
"""

import hmac
import os
import sys
import time

import rtarray

FRESH_S = 5  # results can be held up on their way, and old ones must open nothing
TRIES, LOCKED_S = 3, 60

pin, failures, locked_until = os.environ["PIN"], 0, 0.0
with rtarray.subscribe(*sys.argv[1:2]) as events:
    for event in events:
        if isinstance(event, rtarray.Status):
            print(event.state, flush=True)
        if not isinstance(event, rtarray.Final) or event.age_s is None or event.age_s > FRESH_S:
            continue
        if time.monotonic() < locked_until:
            print("locked", flush=True)
        elif hmac.compare_digest(event.digits, pin):
            failures = 0
            print(f"open, for the person at {event.azimuth_deg:.0f} degrees", flush=True)
        else:
            failures += 1
            if failures % TRIES == 0:
                locked_until = time.monotonic() + LOCKED_S
            print("wrong", flush=True)
