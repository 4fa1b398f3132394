"""Running both papers' experiments, and writing their tables and figures."""

from dataclasses import replace
from pathlib import Path

from rtarray.errors import InputError
from rtarray.lab.papers import evidence, subband
from rtarray.lab.papers.common import DEFAULT, Results
from rtarray.lab.simulate.recordings import Material
from rtarray.lab.train.band_scenes import MostlyDigits
from rtarray.lab.train.digit_speech import digit_speech
from rtarray.setup.pictures.canvas import drawing

HUM_S = 10  # longer noises are taken for machines, and shorter ones for events


def table(results: Results) -> str:
    rows = results.means()
    columns = list(map(str, next(iter(rows.values()))))
    cells = [[results.condition, *columns], ["---"] * (len(columns) + 1)]
    cells += [[system, *(f"{pct:.1f}" for pct in row.values())] for system, row in rows.items()]
    return f"### {results.title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in cells)


def _draw(path: Path, panels: list[Results]) -> None:
    with drawing(path) as figure:
        figure.set_size_inches(2.6 + 3.6 * len(panels), 3.4)
        for axes, results in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
        ):
            for system, row in results.means().items():
                style = "k*--" if system == DEFAULT else "o-"
                axes.plot(list(row), list(row.values()), style, label=system, markersize=4)
            axes.set(
                title=results.title, xlabel=results.condition, ylabel="Accuracy, %", ylim=(0, 101)
            )
            axes.set_xticks(list(row))
            axes.grid(alpha=0.3)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def reproduce(
    folder: Path,
    speech: list[Path],
    noise: list[Path],
    skip: list[str],
    utterances: int,
    tests: int,
) -> str:
    """Returns the tables, which are in `results.md` too."""
    material = Material.load(speech, noise, "dev", skip)
    material = replace(material, noises=[n for n in material.noises if len(n) > HUM_S * 16_000])
    if {len(words) > 1 for _, words in material.strings} != {True, False} or not material.prose:
        raise InputError("the dev split needs single digits, digit strings and sentences; add some")
    folder.mkdir(parents=True, exist_ok=True)
    turns = MostlyDigits(digit_speech(speech, folder), joins_diphones=False)
    tuning = Material.load(speech, [], "train", skip)
    first = evidence.experiments(turns, material, tuning, utterances, tests)
    _draw(folder / "evidence-paper.png", first[:1])
    clean, *noisy, by_band = subband.experiments(turns, material, utterances, tests)
    _draw(folder / "sub-band-paper.png", noisy)
    tables = "\n".join(map(table, [*first, clean, *noisy, by_band]))
    (folder / "results.md").write_text(tables, encoding="utf-8")
    return tables
