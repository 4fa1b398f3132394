"""Simulation, scoring and training, which need the package's extras."""

import inspect
from collections.abc import Callable, Collection
from importlib import import_module
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Option

from rtarray.cli import options
from rtarray.errors import InputError
from rtarray.profile import load_profile

_SPEECH = "A manifest of transcribed speech. May be repeated."
Speech = Annotated[list[Path], Option(help=_SPEECH)]
Noise = Annotated[list[Path] | None, Option(help="A manifest of noise. May be repeated.")]
Seed = Annotated[int, Option(min=0)]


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
    loudspeaker: Annotated[
        float | None,
        Option(min=-20, max=40, metavar="DB", help="The device talks, this much over the talker."),
    ] = None,
    walk: Annotated[
        float, Option(min=0, max=90, help="The talker's top speed, in degrees a second.")
    ] = 0,
    turn: Annotated[float, Option(min=0, max=90, help="The array's, likewise.")] = 0,
    recordings: Annotated[int, Option(min=1, max=10_000)] = 8,
    strings: Annotated[
        int, Option(min=0, max=100, help="In each; 0 gives a minute of the rest.")
    ] = 10,
    digits_only: Annotated[
        bool, Option("--digits-only", help="Leave out other numbers and lone words.")
    ] = False,
    split: Annotated[str, Option(help="Of manifests that have that column.")] = "dev",
    seed: Seed = 0,
) -> None:
    """Render spoken numbers as an array would hear them in rooms, for `evaluate`."""
    if snr is not None and not noise:
        raise InputError("--snr goes with --noise; give a manifest of noise")
    if walk and turn:
        raise InputError("the talker walks or the array turns; give --walk or --turn")
    with options.needing("lab"):
        from rtarray.lab.simulate.recordings import Conditions, Material, simulate

        conditions = Conditions(
            rt60, distance, rivals, apart, 10 if snr is None else snr, strings,
            loudspeaker, walk or turn, bool(turn),
        )  # fmt: skip
        material = Material.load(speech, noise or [], split, digits_only=digits_only)
        print(simulate(out, load_profile(array), material, conditions, recordings, seed))


def evaluate(
    manifest: Annotated[Path, Argument(help="A table of recordings and what is said in them.")],
    array: options.Array,
    method: options.Method = options.DEFAULT_METHOD,
    model: options.ModelFile = None,
    sector: options.Sector = None,
    ignore: options.Ignore = None,
    length: options.Length = None,
    position: options.Position = None,
    pause: options.Pause = None,
    phrase: options.Phrase = None,
    json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score recordings: errors, wrong finals, false digits, confusions and calibration."""
    with options.needing("lab"):
        from rtarray.lab.evaluate.scoring import describe, evaluate
        from rtarray.methods.loading import load_recogniser

        profile = options.profile_with(array, sector, ignore, length, position, pause, phrase)
        scores = evaluate(manifest, profile, load_recogniser(method.value, model))
    print(msgspec.json.encode(scores).decode() if json else describe(scores))


def voices(
    out: Annotated[Path, Argument(help="A folder for the speech and its manifest.")],
    styles: Annotated[
        Path | None,
        Option(help="A folder of Kokoro's voice files. Default: Flite and espeak-ng speak."),
    ] = None,
    count: Annotated[int, Option(min=1, help="Of utterances.")] = 1200,
    seed: Seed = 0,
) -> None:
    """Synthesise numbers and near misses to train on. --styles downloads the Kokoro model."""
    with options.needing("voices"):
        from rtarray.lab.data.voices import synthesise

        print(synthesise(out, styles, count, seed))


def _check_options(task: str, recipe: Callable[..., object], given: Collection[str]) -> None:
    """After its folder, a recipe's parameters are the options that it takes."""
    _, *parameters = inspect.signature(recipe).parameters.values()
    for name in sorted(set(given) - {parameter.name for parameter in parameters}):
        raise InputError(f"--{name.replace('_', '-')} has no use in {task}; leave it out")
    for parameter in parameters:
        if parameter.default is parameter.empty and parameter.name not in given:
            raise InputError(f"{task} needs --{parameter.name}; give it")


def train(
    out: Annotated[Path, Argument(help="The model file to write.")],
    speech: Annotated[list[Path] | None, Option(help=_SPEECH)] = None,
    noise: Noise = None,
    recordings: Annotated[
        Path | None, Option(help="A manifest of your site's recordings, to adapt to.")
    ] = None,
    array: Annotated[str | None, Option(help="The profile of the array that made them.")] = None,
    start: Annotated[
        str | None, Option(help="A model to start from, or `shipped`, as adapting does.")
    ] = None,
    whisper: Annotated[
        Path | None, Option(help="Whisper tiny.en's weights, to start the second pass afresh.")
    ] = None,
    method: options.Method = options.DEFAULT_METHOD,
    work: Annotated[Path | None, Option(help="Where progress is kept. Default: OUT.work")] = None,
    rooms: Annotated[int | None, Option(min=1, help="To simulate.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Of descent, for each network.")] = None,
    first_steps: Annotated[
        int | None, Option(min=0, help="For the first pass, if not the same.")
    ] = None,
    utterances: Annotated[int | None, Option(min=50, help="For evidence. Default: 6000.")] = None,
) -> None:
    """Build a model from the `train` split of manifests, or adapt one. Run it again to resume."""
    given = {
        "speech": speech, "noise": noise, "recordings": recordings, "array": array, "start": start,
        "whisper": whisper, "rooms": rooms, "steps": steps, "utterances": utterances,
        "first_steps": first_steps,
    }  # fmt: skip
    given = {name: value for name, value in given.items() if value not in (None, [])}
    if out.is_dir():
        raise InputError(f"{out} is a folder; name the model file to write")
    with options.needing("lab"):
        recipes = import_module(f"rtarray.lab.train.{method.value}")
        adapts = recordings and hasattr(recipes, "adapt")
        task, recipe = ("adapting", recipes.adapt) if adapts else (method.value, recipes.train)
        _check_options(task, recipe, given)
        work = work or out.with_name(out.name + ".work")
        work.mkdir(0o700, parents=True, exist_ok=True)
        out.parent.mkdir(parents=True, exist_ok=True)
        model = recipe(work, **given)
        with open(out, "wb") as file:
            model.write(file)
    print(out)


def reproduce(
    out: Annotated[Path, Argument(help="A folder for the tables and figures.")],
    speech: Speech,
    noise: Noise = None,
    skip: Annotated[
        list[str] | None, Option(metavar="CORPUS", help="Do not test on its speakers.")
    ] = None,
    utterances: Annotated[int, Option(min=50, help="To train each baseline on.")] = 3000,
    tests: Annotated[int, Option(min=1, help="Utterances in each condition.")] = 112,
) -> None:
    """Rerun both papers' experiments: train on the `train` split, and test on `dev`."""
    with options.needing("lab"):
        from rtarray.lab.papers.report import reproduce

        print(reproduce(out, speech, noise or [], skip or [], utterances, tests))
