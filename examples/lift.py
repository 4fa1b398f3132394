"""A lift that takes a floor by number or by name.

rtarray run
python examples/lift.py [EVENTS CONTROL]
"""

import sys

import rtarray

TOP, FRESH_S = 30, 5
NAMED = {"(ground [floor]|lobby) [please]": 0, "(top floor|roof) [please]": TOP}
PHRASES = ["[floor|level] {number} [please]", "cancel", *NAMED]

events_at, control_at = sys.argv[1:3] or (None, None)
with rtarray.subscribe(events_at) as events:
    rtarray.expect(control_at, phrases=PHRASES, length=(1, 2))
    print("Which floor?", flush=True)
    for event in events:
        if isinstance(event, rtarray.Rejected):
            print("Which floor?", flush=True)
        if not isinstance(event, rtarray.Final) or event.age_s is None or event.age_s > FRESH_S:
            continue
        if event.phrase == "cancel":
            print("Cancelled.", flush=True)
        else:
            floor = NAMED[event.phrase] if event.phrase in NAMED else int(event.digits)
            print(f"Going to {floor}." if floor <= TOP else "There is no such floor.", flush=True)
