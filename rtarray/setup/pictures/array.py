"""An array from above, and how its fixed beams hear each direction."""

import numpy as np
from matplotlib.figure import Figure

from rtarray.frontend.microphones import geometry_of
from rtarray.frontend.spatial.geometry import Place
from rtarray.frontend.spatial.superdirective import Designer
from rtarray.frontend.stft import BIN_HZ, BINS, FREQUENCIES_HZ
from rtarray.profile import Profile

SHOWN_HZ = (500, 1500, 5000)
LOWEST_DB = -30


def draw_array(figure: Figure, profile: Profile, azimuth_deg: float | None) -> None:
    geometry, offset_deg = geometry_of(profile), profile.azimuth_offset_deg
    aim_deg = geometry.first_deg + 90 if azimuth_deg is None else azimuth_deg - offset_deg
    figure.set_size_inches(12, 4.2)
    figure.suptitle(f"{profile.name}: a superdirective beam at {(aim_deg + offset_deg) % 360:g}°")

    plan = figure.add_subplot(1, 3, 1, title="Channels, from above", xlabel="x, cm", ylabel="y, cm")
    points_cm = 100 * profile.positions_m[:, :2]
    plan.scatter(points_cm[:, 0], points_cm[:, 1], s=30)
    for mic, point_cm in zip(profile.mics, points_cm, strict=True):
        plan.annotate(str(mic.channel), point_cm, (0, 6), textcoords="offset points", ha="center")
    turn = np.deg2rad(aim_deg)
    centre_cm, reach_cm = points_cm.mean(axis=0), 70 * geometry.aperture_m
    towards_cm = 0.9 * reach_cm * np.array([np.cos(turn), np.sin(turn)])
    plan.annotate(
        "", centre_cm + towards_cm, centre_cm, arrowprops={"arrowstyle": "->", "color": "C1"}
    )
    x_cm, y_cm = centre_cm[:, None] + [-reach_cm, reach_cm]
    plan.set(aspect="equal", xlim=x_cm, ylim=y_cm)

    weights, azimuths_deg = Designer(geometry).filters(Place(aim_deg))[0], np.arange(361)
    responses = [geometry.response(Place(deg - offset_deg), BINS) for deg in azimuths_deg]
    gains_db = 20 * np.log10(np.abs((weights.conj() * responses).sum(axis=1)) + 1e-6)
    polar = figure.add_subplot(1, 3, 2, projection="polar", title="Gain, dB", ylim=(LOWEST_DB, 5))
    for hz in SHOWN_HZ:
        pattern_db = gains_db[:, round(hz / BIN_HZ)].clip(LOWEST_DB)
        polar.plot(np.deg2rad(azimuths_deg), pattern_db, label=f"{hz} Hz")
    polar.set_yticks([-20, -10, 0])
    polar.legend(loc="upper center", bbox_to_anchor=(0.5, -0.08), ncols=3, frameon=False)

    sheet = figure.add_subplot(1, 3, 3, title="Gain, dB", xlabel="Azimuth, degrees", ylabel="kHz")
    extent = (0, 360, 0, FREQUENCIES_HZ[-1] / 1000)
    image = sheet.imshow(
        gains_db.T, vmin=LOWEST_DB, vmax=0, origin="lower", aspect="auto", extent=extent
    )
    sheet.set_xticks(range(0, 361, 90))
    figure.colorbar(image)
