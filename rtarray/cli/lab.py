"""Simulation, scoring and training, which need the package's extras."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Option

from rtarray.cli import options
from rtarray.cli.options import MethodName
from rtarray.errors import InputError
from rtarray.profile import load_profile

Speech = Annotated[list[Path], Option(help="A manifest of transcribed speech. May be repeated.")]
Noise = Annotated[list[Path] | None, Option(help="A manifest of noise. May be repeated.")]
Seed = Annotated[int, Option(min=0)]


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed; in rtarray's folder, run: pip install '.[{extra}]'"
        ) from None
    except OSError as error:
        raise InputError(f"cannot use {error.filename}: {error.strerror}; check the path") from None


def simulate(
    out: Annotated[Path, Argument(help="A folder for the recordings and their manifest.")],
    array: options.Array,
    speech: Speech,
    noise: Noise = None,
    snr: Annotated[
        float | None, Option(min=-30, max=60, help="Of the noise, in dB. Default: 10.")
    ] = None,
    rt60: Annotated[float, Option(min=0, max=1.5, help="Reverberation time, in seconds.")] = 0.3,
    distance: Annotated[float, Option(min=0.3, max=6, help="Of the talkers, in metres.")] = 1.5,
    rivals: Annotated[int, Option(min=0, max=3, help="Talkers who read, as loudly.")] = 1,
    apart: Annotated[float, Option(min=5, max=180, help="Between talkers, in degrees.")] = 40,
    recordings: Annotated[int, Option(min=1, max=10_000)] = 8,
    strings: Annotated[
        int, Option(min=0, max=100, help="In each; 0 gives a minute of the rest.")
    ] = 10,
    split: Annotated[str, Option(help="Of manifests that have that column.")] = "dev",
    seed: Seed = 0,
) -> None:
    """Render digit strings as an array would hear them in rooms, for `evaluate`."""
    if snr is not None and not noise:
        raise InputError("--snr goes with --noise; give a manifest of noise")
    with _needing("lab"):
        from rtarray.lab.simulation import Conditions, Material, simulate

        conditions = Conditions(rt60, distance, rivals, apart, 10 if snr is None else snr, strings)
        material = Material.load(speech, noise or [], split)
        print(simulate(out, load_profile(array), material, conditions, recordings, seed))


def evaluate(
    manifest: Annotated[Path, Argument(help="A table of recordings and what is said in them.")],
    array: options.Array,
    method: options.Method = MethodName.auto,
    model: options.ModelFile = None,
    sector: options.Sector = None,
    ignore: options.Ignore = None,
    length: options.Length = None,
    json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score recordings: digit and string error, false digits, confusions and calibration."""
    with _needing("lab"):
        from rtarray.lab.scoring import describe, evaluate
        from rtarray.methods import load_recogniser

        profile = options.profile_with(array, sector, ignore, length)
        scores = evaluate(manifest, profile, load_recogniser(method.value, model))
    print(msgspec.json.encode(scores).decode() if json else describe(scores))


def voices(
    out: Annotated[Path, Argument(help="A folder for the speech and its manifest.")],
    styles: Annotated[Path, Option(help="A folder of Kokoro's voice files.")],
    count: Annotated[int, Option(min=1, help="Of utterances.")] = 1200,
    seed: Seed = 0,
) -> None:
    """Synthesise digit strings to train on. Downloads the Kokoro speech model."""
    with _needing("voices"):
        from rtarray.lab.voices import synthesise

        print(synthesise(out, styles, count, seed))


def train(
    out: Annotated[Path, Argument(help="The model file to write.")],
    speech: Speech,
    noise: Noise = None,
    method: options.Method = MethodName.auto,
    work: Annotated[Path | None, Option(help="Where progress is kept. Default: OUT.work")] = None,
    rooms: Annotated[
        int | None, Option(min=1, help="To simulate, for auto. Default: 1500.")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help="Of descent, for auto. Default: 15000.")
    ] = None,
    utterances: Annotated[int | None, Option(min=50, help="For evidence. Default: 6000.")] = None,
) -> None:
    """Build a model from the `train` split of manifests. Run it again to resume."""
    is_auto = method is MethodName.auto
    if utterances if is_auto else (noise or rooms or steps):
        raise InputError(
            "--noise, --rooms and --steps are for auto, and --utterances is not; remove one"
        )
    if out.is_dir():
        raise InputError(f"{out} is a folder; name the model file to write")
    with _needing("network" if is_auto else "lab"):
        from rtarray.lab.corpus import load_noise, load_speech

        work = work or out.with_name(out.name + ".work")
        work.mkdir(parents=True, exist_ok=True)
        out.parent.mkdir(parents=True, exist_ok=True)
        if is_auto:
            from rtarray.lab.network_model import train_network

            noises, said = load_noise(noise or [], "train"), load_speech(speech, "train", work)
            model = train_network(said, noises, work, rooms or 1500, steps or 15_000)
        else:
            from rtarray.lab.evidence_model import train_evidence

            model = train_evidence(load_speech(speech, "train", work), utterances or 6000)
        with open(out, "wb") as file:
            model.write(file)
    print(out)
