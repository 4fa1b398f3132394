"""Results held against what was said."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import jiwer
import msgspec
import numpy as np
import scipy.stats

from rtarray.audio.files import open_recording
from rtarray.decoding.grammar import Numbers, without_hesitations
from rtarray.decoding.recogniser import Recogniser
from rtarray.errors import InputError
from rtarray.events import Final, Rejected
from rtarray.frontend.spatial.geometry import degrees_apart
from rtarray.lab.data.corpus import spelt_out
from rtarray.lab.data.manifest import read_manifest
from rtarray.lab.progress import track
from rtarray.methods.pipeline import transcribe
from rtarray.profile import Profile

NEAR_DEG = 20  # a result from further off is not that talker's
CONFIDENCE_EDGES = (0.0, 0.5, 0.7, 0.85, 0.95, 1.0)
_Finite = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]


class Said(NamedTuple):
    """With no `digits`, it is something for which nothing should be published."""

    digits: str
    start_s: float = 0.0
    end_s: float = math.inf
    azimuth_deg: float | None = None
    words: tuple[str, ...] = ()


class Figure(msgspec.Struct):
    """With its 95% confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1f} ({self.low:.1f} to {self.high:.1f})"


class Bin(msgspec.Struct):
    results: int
    mean_confidence: float
    right: float


class Scores(msgspec.Struct):
    strings: int
    digits: int
    seconds: float
    digit_error_pct: Figure | None
    string_error_pct: Figure | None
    wrong_pct: Figure | None  # utterances that gave a wrong, partial or invented final
    false_digits_per_h: Figure
    rejections: dict[str, int]  # by reason
    confusions: dict[str, int]  # "said>heard", with "-" for nothing
    calibration: list[Bin]


def digits_in(words: Sequence[str]) -> str:
    """What should be published for them, under the defaults."""
    meaning = Numbers().parse(without_hesitations(words))
    return meaning.digits if meaning else ""


def read_truth(manifest: Path) -> dict[Path, list[Said]]:
    truth: dict[Path, list[Said]] = defaultdict(list)
    for row in read_manifest(manifest, ("path", "text"), None):
        words, said = spelt_out(row["text"]).split(), truth[Path(row["path"])]
        # A spreadsheet turns digits into 4127.0 or 1.2E+11.
        if re.search(r"\d\.\d|[^\s\x00-\x7f]", row["text"].replace("\u2019", "'")):
            raise InputError(
                f"{manifest}: {row['text']!r} is not plain English; give the words or digits said"
            )
        numbers = {}
        for key in filter(row.get, ("start_s", "end_s", "azimuth_deg")):
            try:
                numbers[key] = msgspec.convert(row[key].replace(",", "."), _Finite, strict=False)
            except msgspec.ValidationError:
                raise InputError(
                    f"{manifest}: {key} is {row[key]!r}; give a number such as 1.5"
                ) from None
        if words:
            said.append(Said(digits_in(words), **numbers, words=tuple(words)))
            if not said[-1].start_s < said[-1].end_s:
                raise InputError(
                    f"{manifest}: a string of {row['path']} ends before it starts; correct end_s"
                )
        if len({s[1:4] for s in said}) < len(said):
            raise InputError(
                f"{manifest}: two strings of {row['path']} have one time and place; "
                "give start_s and end_s"
            )
    return truth


def _owner(final: Final, said: list[Said]) -> int | None:
    """Which string a result overlaps most, of those from its direction."""
    overlaps = {
        index: min(final.end_s, s.end_s) - max(final.start_s, s.start_s)
        for index, s in enumerate(said)
        if s.azimuth_deg is None or degrees_apart(final.azimuth_deg, s.azimuth_deg) <= NEAR_DEG
    }
    return max((i for i in overlaps if overlaps[i] > 0), key=overlaps.__getitem__, default=None)


def confusions(said: str, heard: str) -> list[str]:
    pairs = []
    for chunk in jiwer.process_characters(said, heard).alignments[0]:
        before, after = (
            said[chunk.ref_start_idx : chunk.ref_end_idx],
            heard[chunk.hyp_start_idx : chunk.hyp_end_idx],
        )
        if chunk.type != "equal":
            pairs += [
                f"{a}>{b}"
                for a, b in zip(before or "-" * len(after), after or "-" * len(before), strict=True)
            ]
    return pairs


def error_pct(errors: Sequence[int], totals: Sequence[int]) -> Figure | None:
    """The interval is a bootstrap over strings, and no narrower than if digits were independent."""
    if not totals:
        return None
    table, rng = np.array([errors, totals]), np.random.default_rng(0)
    sums = np.array(
        [table[:, rng.integers(len(totals), size=len(totals))].sum(axis=1) for _ in range(1000)]
    )
    low, high = np.percentile(sums[:, 0] / sums[:, 1], [2.5, 97.5])
    exact = scipy.stats.binomtest(min(sum(errors), sum(totals)), sum(totals)).proportion_ci()
    shares = sum(errors) / sum(totals), min(low, exact.low), max(high, exact.high)
    return Figure(*(round(100 * float(share), 2) for share in shares))


def score(
    recordings: list[tuple[list[Said], list[Final]]], seconds: float, reasons: Sequence[str] = ()
) -> Scores:
    """`reasons` are those of the rejections."""
    misled = []
    errors, wrong, lengths, judged, false_digits = [], [], [], [], 0
    confused: Counter[str] = Counter()
    for said, finals in recordings:
        pieces = defaultdict(list)
        for final in sorted(finals, key=lambda final: final.start_s):
            owner = _owner(final, said)
            pieces[owner].append(final.digits)
            judged.append(
                (final.confidence, owner is not None and final.digits == said[owner].digits)
            )
        false_digits += len("".join(pieces[None]))
        for index, string in enumerate(said):
            misled.append(int(pieces[index] not in ([], [string.digits])))
            if not string.digits:
                false_digits += len("".join(pieces[index]))
                continue
            pairs = confusions(string.digits, "".join(pieces[index]))
            confused.update(pairs)
            errors.append(len(pairs))
            lengths.append(len(string.digits))
            wrong.append(int(pieces[index] != [string.digits]))
    # Garwood's interval for a Poisson count.
    low, high = np.nan_to_num(
        scipy.stats.gamma.ppf([0.025, 0.975], [false_digits, false_digits + 1])
    )
    rate = Figure(
        *(round(3600 * float(n) / max(seconds, 1e-3), 1) for n in (false_digits, low, high))
    )
    table = np.array(judged, float).reshape(-1, 2)
    bins = np.digitize(table[:, 0], CONFIDENCE_EDGES[1:-1])
    calibration = [
        Bin(int((bins == b).sum()), *table[bins == b].mean(axis=0).round(3).tolist())
        for b in np.unique(bins)
    ]
    return Scores(
        len(lengths), sum(lengths), round(seconds, 1),
        error_pct(errors, lengths), error_pct(wrong, [1] * len(wrong)),
        error_pct(misled, [1] * len(misled)), rate, dict(Counter(reasons).most_common()),
        dict(confused.most_common()), calibration,
    )  # fmt: skip


def evaluate(manifest: Path, profile: Profile, recogniser: Recogniser) -> Scores:
    truth, seconds = read_truth(manifest), 0.0
    for path in truth:
        with open_recording(path, profile) as recording:
            seconds += recording.seconds or 0
    recordings, reasons = [], []
    for path in track(list(truth), "Transcribing"):
        events = [
            e for e in transcribe(path, profile, recogniser) if isinstance(e, Final | Rejected)
        ]
        recordings.append((truth[path], [e for e in events if isinstance(e, Final)]))
        reasons += [e.reason for e in events if isinstance(e, Rejected)]
    return score(recordings, seconds, reasons)


def describe(scores: Scores) -> str:
    confused = ", ".join(f"{pair} x{n}" for pair, n in list(scores.confusions.items())[:12])
    rejected = ", ".join(f"{reason} x{n}" for reason, n in scores.rejections.items())
    lines = [
        f"{scores.strings} strings, {scores.digits} digits, {scores.seconds:.0f} s (95% intervals)",
        f"digit error, %        {scores.digit_error_pct or '-'}",
        f"string error, %       {scores.string_error_pct or '-'}",
        f"wrong finals, %       {scores.wrong_pct or '-'}",
        f"false digits an hour  {scores.false_digits_per_h}",
        f"rejections            {rejected or '-'}",
        f"said>heard            {confused or '-'}",
    ]
    lines += [
        f"confidence {b.mean_confidence:.2f}       {b.right:.0%} of {b.results} right"
        for b in scores.calibration
    ]
    return "\n".join(lines)
