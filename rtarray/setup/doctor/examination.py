"""What is wrong, in plain words, and the profile that mends it."""

from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from rtarray.errors import InputError
from rtarray.frontend.echo import MAX_DELAY_S
from rtarray.frontend.spatial.geometry import Geometry, degrees_apart
from rtarray.frontend.stft import RATE_HZ
from rtarray.profile import MAX_DELAY_MS, MAX_LOOPBACKS, MIN_MICS, Mic, Profile
from rtarray.setup.doctor import channels
from rtarray.setup.doctor.channels import Fault, named
from rtarray.setup.doctor.order import Order, OrderFit
from rtarray.setup.doctor.sound import prepared, spectra_of
from rtarray.setup.doctor.timing import refined, timing_of

SHORTEST_S = 1.0
ASIDE_DEG = 25  # by which a talker may be heard from elsewhere than they say they are

# What is wrong, and what to do about the hardware.
_WORDS = {
    "silent": ("is silent: a dead capsule, or a playback channel", "Check its cable"),
    "dead": ("is dead: it carries only faint noise", "Check its cable and its sound hole"),
    "noisy": ("is noisy{}", "Check its cable and the power supply"),
    "duplicate": ("is a copy of channel {}", "Check the firmware and the ALSA routing"),
    "processed": ("is a processed or loopback channel: {}", "Use the raw microphones only"),
    "weak": ("is {} quieter than the others", "Check its gain and its sound hole"),
}


@dataclass
class Report:
    profile: Profile  # corrected, as far as a profile can be
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def examine(
    samples: np.ndarray, rate_hz: int, profile: Profile, azimuth_deg: float | None = None
) -> Report:
    """`samples` is (frames, the profile's channels). `azimuth_deg` is where the talker stood."""
    if len(samples) < SHORTEST_S * rate_hz:
        raise InputError("that is under a second of audio; give several seconds of speech")
    report, sound = Report(profile), prepared(_in_step(samples, rate_hz, profile), rate_hz)
    spectra, aperture_m = spectra_of(sound), Geometry(profile.positions_m).aperture_m
    faults = channels.faults_of(sound, spectra, profile.mic_channels, aperture_m)
    working = [c for c in range(profile.channels) if c not in faults]
    if not any(c in working for c in profile.mic_channels):
        report.problems.append("Every microphone is silent. Unmute the card, with alsamixer.")
        return report
    has_speech = (
        len(working) < 2 or channels.kinship(spectra[:, working]).max() > 0.5 * channels.COHERENT
    )
    if not has_speech and aperture_m < channels.COMPACT_M:
        report.problems.append("The microphones heard nothing in common. Speak while this runs.")
        return report
    shares = channels.clipped_share(np.nan_to_num(samples))
    if clipped := [
        c for c in profile.mic_channels if c in working and shares[c] > channels.CLIPPED_SHARE
    ]:
        report.problems.append(
            f"{named(clipped)} clipped, on up to {shares[clipped].max():.1%} of samples. "
            "Lower the capture gain, with alsamixer."
        )
    taken = {*profile.mic_channels, *profile.loopback}
    mics = _working_mics(report, faults, [c for c in working if c not in taken])
    try:
        report.profile = _with(profile, mics)
    except ValueError:
        report.problems.append(f"Too few microphones work: at least {MIN_MICS} must, side by side.")
        return report
    _check_loopback(report, sound, spectra)
    if not _check_timing(report, sound, rate_hz):
        return report
    spectra = spectra_of(prepared(_in_step(samples, rate_hz, report.profile), rate_hz))
    spectra = spectra[:, report.profile.mic_channels]
    signs = _check_polarity(report, spectra, aperture_m)
    _check_order(report, spectra * signs[:, None].astype(np.float32), profile, azimuth_deg)
    return report


def _in_step(samples: np.ndarray, rate_hz: int, profile: Profile) -> np.ndarray:
    """With the profile's delays taken out."""
    samples = samples.copy()
    for mic in profile.mics:
        samples[:, mic.channel] = np.roll(
            samples[:, mic.channel], -round(mic.delay_ms * rate_hz / 1000)
        )
    return samples


def _with(profile: Profile, mics: list[Mic]) -> Profile:
    """A sub-array keeps its positions, whichever channels they now have."""
    channel_at = {mic.position_m: mic.channel for mic in mics}
    new = {m.channel: channel_at[m.position_m] for m in profile.mics if m.position_m in channel_at}
    bands = [
        replace(b, channels=tuple(new[c] for c in b.channels if c in new)) for b in profile.bands
    ]
    return replace(profile, mics=tuple(mics), bands=tuple(b for b in bands if b.channels))


def _working_mics(report: Report, faults: dict[int, Fault], spare: list[int]) -> list[Mic]:
    """A microphone that the profile overlooks takes the place of a channel that is none."""
    given = report.profile.mics
    misplaced = [
        mic.channel
        for mic in given
        if mic.channel in faults
        and faults[mic.channel].kind in ("silent", "duplicate", "processed")
    ]
    stand_ins = dict(zip(misplaced, spare, strict=False))
    for mic in (mic for mic in given if mic.channel in faults):
        cause, cure = _WORDS[faults[mic.channel].kind]
        fate = "leaves it out"
        if mic.channel in stand_ins:
            fate = f"uses channel {stand_ins[mic.channel]} instead"
        report.problems.append(
            f"Channel {mic.channel} {cause.format(faults[mic.channel].detail)}. {cure}. "
            f"The corrected profile {fate}."
        )
    kept = [mic for mic in given if mic.channel not in faults or mic.channel in stand_ins]
    if not stand_ins:
        return kept
    # Most often every channel is off by the same number, so this is the likeliest order.
    numbers = sorted(stand_ins.get(mic.channel, mic.channel) for mic in kept)
    in_turn = sorted(kept, key=lambda mic: mic.channel)
    return [Mic(number, mic.position_m) for number, mic in zip(numbers, in_turn, strict=True)]


def _check_loopback(report: Report, sound: np.ndarray, spectra: np.ndarray) -> None:
    profile = report.profile
    leads_s = channels.loopback_leads_s(sound, spectra, profile.mic_channels)
    found = tuple(leads_s)[:MAX_LOOPBACKS]
    if not found:
        if profile.loopback:
            report.notes.append("To check the loopback too, let the device talk while this runs.")
        return
    lead_s = max(leads_s[channel] for channel in found)
    heard = f"{named(list(found))} the device's own sound, {1000 * lead_s:.0f} ms before its echo."
    if lead_s > MAX_DELAY_S:
        report.problems.append(
            f"{heard} Over {1000 * MAX_DELAY_S:.0f} ms cannot be cancelled: wire the loudspeaker."
        )
    elif set(found) <= set(profile.loopback):
        report.notes.append(heard)
    else:
        report.profile = replace(profile, loopback=found)
        report.problems.append(f"{heard} Use the corrected profile, which cancels that echo.")


def _check_timing(report: Report, sound: np.ndarray, rate_hz: int) -> bool:
    """Returns whether the channels can be brought into step, without which nothing else shows."""
    profile, numbers = report.profile, np.array(report.profile.mic_channels)
    sound, geometry = sound[:, numbers] * profile.signs, Geometry(profile.positions_m)
    delays, drifts_ppm = timing_of(sound, geometry)
    if drifts_ppm.any():
        report.problems.append(
            f"{named(numbers[drifts_ppm != 0].tolist())} on another clock than the rest, and "
            f"drifting by {np.abs(drifts_ppm).max():.0f} ppm. No profile mends that: "
            "use one card for all microphones, or give the cards one clock."
        )
        return False
    if delays.any():
        delays_ms = 1000 / RATE_HZ * refined(sound, geometry, delays, RATE_HZ / rate_hz)
        for late_ms in np.unique(delays_ms[delays_ms > 0]):
            report.problems.append(
                f"{named(numbers[delays_ms == late_ms].tolist())} {late_ms:.3g} ms late. Use the "
                "corrected profile, which holds for as long as that delay is the same."
            )
        delays_ms += [mic.delay_ms for mic in profile.mics]
        delays_ms = (delays_ms - delays_ms.min()).round(4).clip(max=MAX_DELAY_MS)
        pairs = zip(profile.mics, delays_ms.tolist(), strict=True)
        report.profile = _with(profile, [replace(mic, delay_ms=ms) for mic, ms in pairs])
    return True


def _check_polarity(report: Report, spectra: np.ndarray, aperture_m: float) -> np.ndarray:
    """Returns the signs that put the channels right."""
    signs, mics = report.profile.signs, list(report.profile.mics)
    wrong = np.flatnonzero(channels.polarities(spectra * signs[:, None], aperture_m) < 0)
    for index in wrong:
        mics[index] = replace(mics[index], inverted=not mics[index].inverted)
    if len(wrong):
        report.profile = _with(report.profile, mics)
        report.problems.append(
            f"{named([mics[index].channel for index in wrong])} inverted. "
            "Swap the two signal wires, or use the corrected profile."
        )
    return report.profile.signs


def _check_order(
    report: Report, spectra: np.ndarray, given: Profile, azimuth_deg: float | None
) -> None:
    profile = report.profile
    fit = OrderFit(spectra, Geometry(profile.positions_m))
    order = fit.best()
    if fit.is_better(order):
        report.problems.append(
            "The order of the channels does not fit the positions. Use the corrected profile."
        )
    else:
        order = fit.given

    def heard_deg(order: Order) -> float:
        return (fit.azimuth_deg(order) + profile.azimuth_offset_deg) % 360

    if azimuth_deg is not None and (
        order != fit.given or degrees_apart(heard_deg(order), azimuth_deg) > ASIDE_DEG
    ):
        twin = min(fit.twins(order), key=lambda o: float(degrees_apart(heard_deg(o), azimuth_deg)))
        is_mended = degrees_apart(heard_deg(twin), azimuth_deg) <= ASIDE_DEG
        if order == fit.given or not is_mended:
            cure = "Use the corrected profile" if is_mended else "Set azimuth_offset_deg"
            report.problems.append(
                f"You were heard at {heard_deg(order):.0f} degrees, not {azimuth_deg:g}: "
                f"the array is turned or mirrored. {cure}."
            )
        order = twin if is_mended else order
    if order != fit.given:
        at = dict(zip(order, profile.mics, strict=True))
        report.profile = _with(
            profile,
            [replace(at[i], position_m=mic.position_m) for i, mic in enumerate(profile.mics)],
        )
    report.notes.append(f"The clearest talker was at {heard_deg(order):.0f} degrees.")
    if azimuth_deg is None and report.profile != given and len(fit.twins(order)) > 1:
        report.notes.append(
            "If you stood elsewhere, run this again with --azimuth: "
            "a turned or mirrored array sounds the same."
        )
