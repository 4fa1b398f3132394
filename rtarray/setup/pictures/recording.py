"""What the default method heard in a stretch of a recording."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rtarray.decoding.decoder import Decoder
from rtarray.decoding.recogniser import Recogniser
from rtarray.errors import InputError
from rtarray.events import Final, Rejected, Word
from rtarray.frames import Block, Track, unbroken
from rtarray.frontend.features.enhanced import BANDS, MEL, WIDTH
from rtarray.frontend.stft import FREQUENCIES_HZ, HOP_S, frame_edge_s
from rtarray.methods.pipeline import messages_of
from rtarray.profile import Profile

MOST_TALKERS = 4
AFTER_S = 3.0  # that is still heard, so that the last string ends
TICKS_HZ = (500, 2000, 6000)


def draw_recording(
    figure: Figure,
    path: Path,
    profile: Profile,
    recogniser: Recogniser,
    span_s: tuple[float, float],
) -> None:
    (start_s, end_s), decoder = span_s, Decoder(lambda _: recogniser)
    tracks: dict[int, list[tuple[float, Track]]] = defaultdict(list)
    results: dict[int, list[Final | Rejected]] = defaultdict(list)
    for message in messages_of(path, profile):
        if message.emitted_s > end_s + AFTER_S:
            break
        for event in decoder.push(message):
            if (
                isinstance(event, Final | Rejected)
                and event.end_s > start_s
                and event.start_s < end_s
            ):
                results[event.talker].append(event)
        if isinstance(message, Block) and start_s <= message.emitted_s <= end_s:
            for track in (
                t for t in message.tracks if profile.listening.is_in_sector(t.azimuth_deg)
            ):
                tracks[track.talker].append((message.emitted_s, track))
    if not message.emitted_s > start_s:
        raise InputError(f"{path} lasts {message.emitted_s:.1f} s; give an earlier --start")
    ranked = sorted(
        tracks, key=lambda n: (-len(results[n]), -sum(t.activity for _, t in tracks[n]))
    )
    shown = sorted(ranked[:MOST_TALKERS])

    figure.set_size_inches(12, 3 + 2 * len(shown))
    ratios = [2.4, *[1.2, 0.7] * len(shown)]
    top, *rows = figure.subplots(len(ratios), sharex=True, height_ratios=ratios, squeeze=False)[
        :, 0
    ]
    title = f"{path.name}: directions, with activity as size" if tracks else f"{path.name}: nobody"
    top.set(title=title, ylabel="Azimuth, degrees", xlim=(start_s, min(end_s, message.emitted_s)))
    for number, heard in tracks.items():
        times_s, azimuths_deg, activities = np.array(
            [(s, t.azimuth_deg, t.activity) for s, t in heard]
        ).T
        colour = f"C{shown.index(number)}" if number in shown else "0.6"
        label = f"Talker {number}" if number in shown else None
        top.scatter(
            times_s, azimuths_deg, 1 + 30 * activities**2, colour, label=label, linewidths=0
        )
    top.margins(y=0.2)
    if shown:
        top.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for number, beam, mask in zip(shown, rows[::2], rows[1::2], strict=True):
        _draw_talker(beam, mask, [track for _, track in tracks[number]], results[number])
    [top, *rows][-1].set_xlabel("Seconds")


def _draw_talker(
    beam: Axes, mask: Axes, tracks: list[Track], results: list[Final | Rejected]
) -> None:
    for run in unbroken(tracks, WIDTH):
        features = np.frombuffer(b"".join(t.features for t in run), "<f4").reshape(-1, WIDTH).T
        start_s = frame_edge_s(run[0].first_frame)
        extent = (start_s, start_s + features.shape[1] * HOP_S, 0, BANDS)
        for axes, rows, colours, low, high in (
            (beam, features[:BANDS], "magma", -13, -1),
            (mask, features[BANDS : 2 * BANDS], "gray_r", 0, 1),
        ):
            axes.imshow(
                rows, colours, vmin=low, vmax=high, origin="lower", aspect="auto", extent=extent
            )
    bands = np.interp(TICKS_HZ, MEL.filters @ FREQUENCIES_HZ, np.arange(BANDS) + 0.5)
    for axes, label in ((beam, f"Talker {tracks[0].talker}\nkHz"), (mask, "Mask")):
        axes.set_yticks(bands, [f"{hz / 1000:g}" for hz in TICKS_HZ])
        axes.set_ylabel(label)
    words = [word for result in results if isinstance(result, Final) for word in result.words]
    words += [
        Word(f"({r.reason})", r.start_s, r.end_s, 0) for r in results if isinstance(r, Rejected)
    ]
    for word in words:
        beam.vlines([word.start_s, word.end_s], 0, BANDS, "white", linewidth=0.4)
        middle_s = (word.start_s + word.end_s) / 2
        beam.text(
            middle_s,
            BANDS - 1,
            word.word,
            color="white",
            rotation=90,
            ha="center",
            va="top",
            clip_on=True,
        )
