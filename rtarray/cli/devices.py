"""Getting to know an array: which card it is, what is wrong with it, and what it hears."""

import math
import shlex
import sys
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
from typer import Argument, Exit, Option

from rtarray.cli import options
from rtarray.cli.profiles import write_profile
from rtarray.daemon.process import stop_on_signals
from rtarray.errors import InputError, printable
from rtarray.profile import Names, Profile, load_profile, shipped_profiles

if TYPE_CHECKING:
    from rtarray.audio.files import Recording
    from rtarray.audio.recorder import Recorder

WAV_BYTES = (1 << 32) - (1 << 20)


def devices() -> None:
    """List the shipped profiles, and the sound cards with the command for each that one fits."""
    from rtarray.audio.cards import known_arrays, lasting_name, list_cards

    print("Profiles")
    for profile in map(load_profile, shipped_profiles()):
        size = f"{len(profile.mics):2} microphones on {profile.channels} channels"
        print(f"  {profile.name:20}{size}" + f", with {profile.requires}" * bool(profile.requires))
    cards = list_cards()
    print("Sound cards" if cards else "No sound card has an input.")
    for card in cards:
        facts = f": {card.channels} channels, {card.rate_hz} Hz"
        print(printable(f"  {card.name}{f' {card.obstacle}' if card.number is None else facts}"))
        device = printable(shlex.quote(lasting_name(card, cards)))
        known = [profile for other, profile in known_arrays(cards) if other == card]
        for profile in known:
            if 0 < card.channels < profile.channels:
                cure = profile.requires or "its multichannel firmware"
                print(f"    {profile.name} needs {profile.channels} channels; install {cure}")
            else:
                print(f"    rtarray run --array {profile.name} --device {device}")
        if not known and 2 < card.channels <= 16:
            print("    No profile knows this card. Make one with `rtarray profile`, and check it:")
            print(f"    rtarray doctor --array my-array.toml --device {device}")


def _opened(
    profile: Profile, device: Names | None, replay: Path | None
) -> AbstractContextManager[Recording | Recorder]:
    from rtarray.audio.files import open_recording
    from rtarray.audio.recorder import open_recorder

    return open_recording(replay, profile) if replay else open_recorder(device or "", profile)


def doctor(
    array: options.PluggedArray = None,
    device: options.Device = None,
    replay: options.Replay = None,
    seconds: Annotated[
        float | None,
        Option(min=2, max=60, help="To listen for. Default: 10, or 30 of a recording."),
    ] = None,
    azimuth: Annotated[
        float | None, Option(min=-360, max=360, metavar="DEG", help="Where you speak from.")
    ] = None,
    save: Annotated[Path | None, Option(help="A new file for the corrected profile.")] = None,
) -> None:
    """Listen to a little speech, and say what is wrong. Exits 0 if healthy, and 1 if not."""
    from rtarray.audio.recorder import Recorder, first_frames
    from rtarray.setup.doctor.examination import examine

    array, card = options.array_and_device(array, device, replay)
    profile = load_profile(array)
    if save and save.exists():
        raise InputError(f"{save} exists; give --save a new name")
    seconds = seconds or (30 if replay else 10)
    with _opened(profile, card, replay) as source:
        if card:
            print(f"Speak for {seconds:g} s, from a metre away and to one side.", file=sys.stderr)
        blocks = first_frames(source.blocks(source.rate_hz), seconds * source.rate_hz)
        samples = np.concatenate([np.empty((0, profile.channels), np.float32), *blocks])
    report = examine(samples, source.rate_hz, profile, azimuth)
    if isinstance(source, Recorder) and (trouble := source.device.trouble):
        report.problems.insert(0, f"{trouble[0].upper()}{trouble[1:]}.")
    healthy = f"Healthy: all {len(profile.mics)} microphones work, and they fit their positions."
    print(*(report.problems or [healthy]), *report.notes, sep="\n")
    if save:
        write_profile(report.profile, save)
        print(f"Saved the profile as {printable(str(save))}.")
    elif report.profile != profile:
        print("\nThe corrected profile, which --save FILE writes:\n")
        write_profile(report.profile, None)
    raise Exit(1 if report.problems else 0)


def record(
    out: Annotated[Path, Argument(help="A new .wav file, or .rf64 or .w64 for over 4 GB.")],
    array: options.PluggedArray = None,
    device: options.Device = None,
    seconds: Annotated[float | None, Option(min=0.1, help="Default: until Ctrl-C.")] = None,
) -> None:
    """Save an array's raw channels, for --replay, `transcribe` and `inspect`."""
    from rtarray.audio.recorder import first_frames
    from rtarray.audio.talker_files import new_audio_file

    array, card = options.array_and_device(array, device, None)
    profile = load_profile(array)
    stop_on_signals()
    with (
        suppress(KeyboardInterrupt),
        _opened(profile, card, None) as source,
        new_audio_file(out, source.rate_hz, profile.channels, "FLOAT") as file,
    ):
        print(f"Recording {profile.channels} channels. Ctrl-C stops.", file=sys.stderr, flush=True)
        frames = seconds * source.rate_hz if seconds else math.inf
        for block in first_frames(source.blocks(source.rate_hz), frames):
            if (
                file.format == "WAV"
                and 4 * profile.channels * file.frames + block.nbytes > WAV_BYTES
            ):
                raise InputError(f"{out} is as long as a WAV file can be; record to .rf64")
            file.write(block)


def inspect(
    recording: Annotated[Path, Argument(help="With the array's channels.")],
    picture: Annotated[Path, Argument(help="The .png, .svg or .pdf file to draw.")],
    array: options.Array,
    start: Annotated[float, Option(min=0, help="In seconds.")] = 0,
    seconds: Annotated[float, Option(min=1, max=300, help="To draw.")] = 30,
    model: options.ModelFile = None,
) -> None:
    """Draw a recording: directions over time, and each talker's spectrogram, mask and words."""
    with options.needing("pictures"):
        from rtarray.methods.loading import load_recogniser
        from rtarray.setup.pictures.canvas import drawing
        from rtarray.setup.pictures.recording import draw_recording

        with drawing(picture) as figure:
            span_s = start, start + seconds
            draw_recording(
                figure, recording, load_profile(array), load_recogniser("auto", model), span_s
            )
