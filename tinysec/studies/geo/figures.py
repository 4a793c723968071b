"""The study's figures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle

from tinysec.data.simulators.geo.approach import VICTIMS, Approach
from tinysec.data.simulators.geo.experiments import Experiments
from tinysec.data.simulators.geo.link import FEATURES, GEO_RADIUS_KM, Columns, Uplink
from tinysec.data.simulators.geo.orbits import Fleet, Trajectory
from tinysec.report.page import PALETTE, Figure, plotting
from tinysec.studies.geo import detectors
from tinysec.studies.geo.forests import VARIANTS, ForestResult
from tinysec.studies.geo.scores import Confusion, StreamScores

_BLUE, _RED = PALETTE[:2]
_GREY = "#888888"
_EARTH_KM = 6378
_SIDEREAL_DAY_S = 86_164
_TRACES = {"bursts": 150, "fades": None, "sustained": None, "ramp": 4000}  # samples shown


def geometry(link: Uplink) -> Figure:
    target = np.array([GEO_RADIUS_KM, 0])
    jammer = target + link.radius_km * np.array([-0.3, 0.75])
    with plotting(1, 2, (10, 3.2), width_ratios=(3, 2)) as (figure, (scene, budget)):
        scene.add_patch(Circle((0, 0), _EARTH_KM, color=PALETTE[5]))
        scene.add_patch(Circle((0, 0), GEO_RADIUS_KM, fill=False, color=_GREY, linestyle=":"))
        scene.add_patch(Circle(tuple(target), link.radius_km, color=_RED, alpha=0.12))
        for start, colour in (((_EARTH_KM, 0), _BLUE), (jammer, _RED)):
            scene.annotate("", target, start, arrowprops={"arrowstyle": "->", "color": colour})
            scene.plot(*start, "o", color=colour)
        scene.plot(*target, "s", color="black")
        labels = {
            "Earth": (-2000, -400),
            "station": (7000, -2200),
            f"uplink, {link.station_range_km:,.0f} km": (17_000, 800),
            "jammer": (jammer[0] - 6500, jammer[1]),
            "target": (43_000, -400),
            "volume of interest": (28_000, -6200),
        }
        for text, place in labels.items():
            scene.text(*place, text)
        scene.set(xlim=(-7000, 49_000), ylim=(-9000, 9000), aspect="equal")
        scene.axis("off")
        ranges = np.geomspace(30, link.radius_km)
        sjnr_db = link.levels(10 ** (link.jammer_to_noise_db(ranges) / 10))[:, 1]
        budget.semilogx(ranges, sjnr_db, color=_RED, label="jammed")
        budget.axhline(link.snr_db, color=_BLUE, label="clean")
        budget.set(xlabel="jammer's range (km)", ylabel="SJNR (dB)")
        budget.legend()
    return Figure.of(
        figure, "The geometry, to scale, and what the jammer's range does to the link."
    )


def approach(case: Approach) -> Figure:
    table = case.table
    day, longitude, burns = table["day"], table["longitude_deg"], table["manoeuvre"] == 1
    with plotting(3, 1, (10, 5.6), sharex=True, height_ratios=(2, 1, 1)) as (figure, axes):
        for name, victim in zip(VICTIMS, case.victims_deg, strict=True):
            axes[0].axhline(victim, color=_GREY, linewidth=0.6, linestyle=":")
            axes[0].text(0, victim, f"satellite {name}", color=_GREY, va="bottom")
        axes[0].plot(day, longitude, label="Satellite X")
        held = np.where(table["hold"], longitude, np.nan)
        axes[0].plot(day, held, color=_RED, linewidth=4, label="hold flagged")
        axes[0].plot(day[burns], longitude[burns], "k^", markersize=5, label="manoeuvre flagged")
        axes[0].legend(loc="lower right")
        axes[0].set_ylabel("longitude (degrees east)")
        axes[1].plot(day, table["speed_m_s"])
        axes[1].set_ylabel("speed (m/s)")
        axes[2].plot(day, table["sjnr_db"])
        axes[2].set(ylabel="SJNR (dB)", xlabel="day")
    caption = "Satellite X's longitude and speed, and the measured SJNR of the nearest victim."
    return Figure.of(figure, caption)


def orbits(trajectories: list[Trajectory], link: Uplink, fleet: Fleet) -> Figure:
    with plotting(1, 3, (10, 3.6)) as (figure, (space, above, behind)):
        space.remove()
        space = figure.add_subplot(1, 3, 1, projection="3d")
        for trajectory in trajectories:
            radial, along, across = trajectory.offset_km.T / 1000
            turn = np.exp(2j * np.pi * np.arange(len(along)) * fleet.step_s / _SIDEREAL_DAY_S)
            plane = (GEO_RADIUS_KM / 1000 + radial + 1j * along) * turn
            style: dict[str, Any] = {"color": _BLUE, "linewidth": 0.5, "alpha": 0.4}
            space.plot(plane.real, plane.imag, across, **style)
            above.plot(along, radial, **style)
            behind.plot(along, across, **style)
        space.plot(0, 0, 0, "o", color=PALETTE[5], markersize=14)
        space.set(zlim=(-15, 15), xticks=(-40, 0, 40), yticks=(-40, 0, 40), zticks=(-10, 0, 10))
        space.set_title("Around the Earth (1,000 km)")
        for axes, name in ((above, "radial"), (behind, "across the track")):
            axes.add_patch(Circle((0, 0), link.radius_km / 1000, fill=False, color=_RED, zorder=3))
            axes.plot(0, 0, "ks", markersize=4)
            axes.set(xlabel="along the track (1,000 km)", ylabel=f"{name} (1,000 km)")
            axes.set(xlim=(-9, 9), ylim=(-9, 9), aspect="equal", title="From the target")
    caption = f"The {len(trajectories)} orbits. The circle is the volume of interest."
    return Figure.of(figure, caption)


def access(trajectories: list[Trajectory], link: Uplink) -> Figure:
    ranges = [trajectory.table["distance_to_target"] for trajectory in trajectories]
    closest = np.array(
        [t.offset_km[t.access[r.argmin()]] for t, r in zip(trajectories, ranges, strict=True)]
    )
    jammer = 10 ** (link.jammer_to_noise_db(np.array([r.min() for r in ranges])) / 10)
    rss_dbm, sjnr_db = link.levels(jammer).T
    with plotting(1, 3, (10, 3.4)) as (figure, (links, intervals, risk)):
        lines = LineCollection(
            [[(0, 0), end] for end in closest[:, 1:]], array=sjnr_db, linewidths=1
        )
        links.add_collection(lines)
        links.set(xlim=(-link.radius_km, link.radius_km), ylim=(-link.radius_km, link.radius_km))
        links.set(xlabel="along the track (km)", ylabel="across it (km)", title="Closest links")
        for rank, i in enumerate(np.argsort(sjnr_db)):
            hours = trajectories[i].table["time_s"] / 3600
            colour = lines.to_rgba(sjnr_db)[i]
            intervals.plot(hours, np.full(len(hours), rank), ",", color=colour)
        intervals.set(xlabel="hour", ylabel="attacker, worst first", title="Access intervals")
        risk.scatter(sjnr_db, rss_dbm, c=sjnr_db, s=14)
        risk.set(xlabel="SJNR (dB)", ylabel="RSS (dBm)", title="At the closest point")
        figure.colorbar(lines, ax=risk, label="lowest SJNR (dB)")
    return Figure.of(figure, "The access links. The darkest attackers are the highest risks.")


def _matrix(axes: Any, values: Any, texts: Any, **colours: Any) -> None:
    axes.imshow(values, **colours)
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if abs(value) > 0.6 else "black"
        axes.text(column, row, texts[row][column], ha="center", va="center", color=colour)


def correlations(table: Columns) -> Figure:
    names = (*FEATURES, "sjnr_at_target", "jammed")
    matrix = np.corrcoef([table[name] for name in names])
    with plotting(size=(6.5, 5.2)) as (figure, axes):
        _matrix(axes, matrix, np.char.mod("%.2f", matrix), cmap="RdBu_r", vmin=-1, vmax=1)
        axes.set_xticks(range(len(names)), names, rotation=35, ha="right")
        axes.set_yticks(range(len(names)), names)
    return Figure.of(figure, "Correlations. The last two columns are not features.")


def confusions(matrices: Mapping[str, Confusion], caption: str) -> Figure:
    with plotting(1, len(matrices), (10, 2.9)) as (figure, row):
        for axes, (title, found) in zip(row, matrices.items(), strict=True):
            counts = np.array([[found.tn, found.fp], [found.fn, found.tp]])
            fractions = counts / counts.sum(axis=1, keepdims=True)
            texts = [[f"{fractions[r, c]:.3f}\n{counts[r, c]:,}" for c in (0, 1)] for r in (0, 1)]
            _matrix(axes, fractions, texts, cmap="Blues", vmin=0, vmax=1)
            axes.set_xticks((0, 1), ("clean", "jammed"))
            axes.set_yticks((0, 1), ("clean", "jammed"))
            axes.set(title=title, xlabel="answer", ylabel="truth")
    return Figure.of(figure, f"{caption} Each cell has its share of the row, and its count.")


def roc_and_gains(
    forests: Mapping[str, ForestResult], gains: Mapping[float, Mapping[str, float]]
) -> Figure:
    with plotting(1, 2, (10, 3.6)) as (figure, (roc, sweep)):
        for name, title in VARIANTS.items():
            roc.plot(*forests[name].roc, label=f"{title} (area {forests[name].auc:.2f})")
            sweep.plot(list(gains), [100 * row[name] for row in gains.values()], "o-", label=title)
        roc.plot((0, 1), (0, 1), ":", color=_GREY)
        roc.set(xlabel="false positive rate", ylabel="true positive rate")
        sweep.set(xlabel="jammer's antenna gain (dBi)", ylabel="accuracy (%)")
        roc.legend(loc="lower right")
        sweep.legend(loc="lower right")
    return Figure.of(figure, "ROC curves, and accuracy against the jammer's antenna gain.")


def distributions(methods: Mapping[str, StreamScores]) -> Figure:
    rng = np.random.default_rng(0)
    with plotting(1, 3, (10, 3.2), sharey=True) as (figure, row):
        for axes, rate in zip(row, ("accuracy", "precision", "recall"), strict=True):
            values = [100 * np.array(streams.values(rate)) for streams in methods.values()]
            axes.boxplot(values, showfliers=False, widths=0.6, medianprops={"color": "black"})
            for place, points in enumerate(values, 1):
                axes.scatter(place + rng.uniform(-0.25, 0.25, len(points)), points, s=6, alpha=0.5)
            axes.set_xticks(range(1, len(methods) + 1), list(methods))
            axes.set_title(f"{rate.capitalize()} (%)")
    return Figure.of(figure, "Distributions over the trajectories; each dot is one.")


def traces(run: Experiments) -> Figure:
    bundles = {name: detectors.for_scenarios(run, name) for name in detectors.MAIN}
    with plotting(2, len(_TRACES), (10, 3.8), sharex="col", height_ratios=(2, 1)) as (figure, axes):
        for (level, flags), (scenario, shown) in zip(axes.T, _TRACES.items(), strict=True):
            table = {name: values[:shown] for name, values in run.scenario(scenario).items()}
            level.plot(table["sjnr_db"], linewidth=0.5, color=_GREY)
            level.set_title(scenario)
            rows = {name: detectors.alarms(bundle, table) for name, bundle in bundles.items()}
            rows = {"jammed": table["jammed"], **rows}
            bands = np.repeat(list(rows.values()), 20, axis=0)  # or smoothing blurs them together
            extent = (0, len(table["jammed"]), len(rows) - 0.5, -0.5)
            flags.imshow(bands, cmap="Oranges", vmin=0, vmax=1.3, aspect="auto", extent=extent)
            flags.hlines((0.5, 1.5), 0, len(table["jammed"]) - 1, color="white", linewidth=4)
            flags.set_yticks(range(len(rows)), list(rows))
            flags.set_xlabel("sample")
            flags.label_outer()
        axes[0, 0].set_ylabel("SJNR (dB)")
    return Figure.of(figure, "Four scenarios. A pale band is an alarm that flickers.")
