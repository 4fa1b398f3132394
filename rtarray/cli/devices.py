"""Sound cards and profiles."""

import shlex

from rtarray.errors import printable
from rtarray.profile import load_profile, shipped_profiles


def devices() -> None:
    """List the shipped profiles, and the sound cards with the command for each that one fits."""
    from rtarray.audio.device import list_cards

    profiles = [load_profile(name) for name in shipped_profiles()]
    print("Profiles")
    for profile in profiles:
        print(
            f"  {profile.name:20}{len(profile.mics):2} microphones on {profile.channels} channels"
        )
    cards = list_cards()
    print("Sound cards" if cards else "No free sound card has an input.")
    for card in cards:
        print(f"  {printable(card.name)}: {card.channels} channels, {card.rate_hz} Hz")
        for profile in (p for p in profiles if p.device and card.is_called(p.device)):
            if card.channels < profile.channels:
                print(f"    {profile.name} needs {profile.channels} channels; check the firmware")
            else:
                name = printable(shlex.quote(card.name))
                print(f"    rtarray run --array {profile.name} --device {name}")
