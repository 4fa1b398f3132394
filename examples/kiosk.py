"""A kiosk that asks for a code, reads it back, and asks again if need be.

rtarray run
python examples/kiosk.py [EVENTS CONTROL]
"""

import sys
from itertools import count

import rtarray

events_at, control_at = sys.argv[1:3] or (None, None)
questions = count()


def ask(events, prompt, **expected):
    """The answer, as a Final."""
    while True:
        # A kiosk that speaks would first call expect(mute=True), and play its prompt here.
        rtarray.expect(control_at, tag=(tag := str(next(questions))), **expected)
        print(prompt, flush=True)
        for event in events:
            if isinstance(event, rtarray.Final) and event.tag == tag:
                return event
            if isinstance(event, rtarray.Rejected) and event.tag == tag:
                print("Sorry, I missed that.")
                break


with rtarray.subscribe(events_at) as events:
    while True:
        code = ask(events, "What is your four-digit code?", length=4).digits
        answer = ask(events, f"Is it {code}?", phrases=["(yes|correct)", "(no|wrong)"])
        if answer.phrase == "(yes|correct)":
            print(f"Opening locker {code}.", flush=True)
