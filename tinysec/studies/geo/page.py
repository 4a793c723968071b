"""The study's page: the published figures beside ours, and the reasons where they differ."""

import numpy as np

from tinysec.bench import BenchResult
from tinysec.data.simulators.geo.scenarios import SCENARIOS
from tinysec.report import page
from tinysec.report.page import Bullets, Cell, Element, Facts, Note, Section, Table
from tinysec.run.toolchain import TOOLS
from tinysec.studies.geo import figures, published
from tinysec.studies.geo.detectors import MAIN, METHODS
from tinysec.studies.geo.forests import VARIANTS
from tinysec.studies.geo.results import FULL, Results
from tinysec.studies.geo.scores import Confusion, StreamScores

_NONE = "\N{EN DASH}"
_STREAM_COLUMNS = ("Accuracy %", "Recall %", "False alarms %", "Detection delay", "Release delay")


def percent(share: float | None, digits: int = 2) -> str:
    return _NONE if share is None else f"{100 * share:.{digits}f}"


def _beside(ours: str, theirs: str | None) -> Cell:
    return Cell(ours, f"published {theirs}" if theirs else "")


def _spread(mean: float, deviation: float) -> str:
    return f"{100 * mean:.0f} \N{PLUS-MINUS SIGN} {100 * deviation:.0f}"


def _cycles(cost: BenchResult | None) -> str:
    return _NONE if cost is None else f"{cost.speed.cycles.mean:,.0f}"


def _class_cells(ours: Confusion, theirs: Confusion | None) -> list[Cell]:
    def texts(found: Confusion) -> list[str]:
        by_class = ((side.precision, side.recall, side.f1) for side in (found.clean, found))
        joined = (" / ".join(percent(rate, 1) for rate in rates) for rates in by_class)
        return [percent(found.accuracy), *joined]

    return list(map(_beside, texts(ours), texts(theirs) if theirs else [None] * 3, strict=False))


def _stream_cells(streams: StreamScores) -> list[object]:
    total, delays = streams.total, (streams.detection_delay, streams.release_delay)
    worst = f"worst {percent(min(streams.values('accuracy')))}" if len(streams.each) > 1 else ""
    return [
        Cell(percent(total.accuracy), worst),
        percent(total.recall),
        percent(total.false_alarm_rate, 3),
        *(_NONE if delay is None else f"{delay:.1f}" for delay in delays),
    ]


def render(results: Results) -> str:
    sections = (_link, _stationary, _moving, _scenarios, _approach, _costs)
    blocks = [*_summary(results), *(section(results) for section in sections)]
    return page.render("Jamming detection on a GEO uplink", blocks)


def _summary(results: Results) -> list[Element]:
    paper, robust = (results.moving[name].total for name in MAIN)

    def pair(scenario: str, rate: str, digits: int = 2) -> Cell:
        theirs, ours = (getattr(results.scenarios[scenario][name].total, rate) for name in MAIN)
        return Cell(f"{percent(ours, digits)}%", f"the published rule: {percent(theirs, 1)}%")

    blocks: list[Element] = [
        f"This page repeats the experiments of \N{LEFT DOUBLE QUOTATION MARK}{published.TITLE}"
        "\N{RIGHT DOUBLE QUOTATION MARK} on our own simulator. It compares the published rule "
        "(paper) with tinysec's default detector (robust). Every score comes from the compiled "
        "integer code. All data is simulated, and all cycles are modelled: no board ran this.",
        Facts(
            {
                "robust, on the trajectories": Cell(
                    f"{percent(robust.accuracy)}%",
                    f"the published rule: {percent(paper.accuracy)}% here, "
                    f"{percent(published.THRESHOLD.accuracy)}% in the paper",
                ),
                "False alarms with no attacker": pair("fades", "false_alarm_rate", 3),
                "Recall of sustained jamming": pair("sustained", "recall"),
                "Cycles a sample": Cell(_cycles(results.costs["robust"]), "modelled, Cortex-M7"),
            }
        ),
    ]
    if results.plan != FULL:
        blocks.append(Note("This is a quick run, with fewer trees, gains and repeats."))
    return blocks


def _link(results: Results) -> Section:
    link = results.run.link
    return Section(
        "The link",
        [
            f"A station sends {link.station_w:g} W of 4QAM at {link.carrier_ghz:g} GHz. Free space "
            f"takes {link.budget()['loss_db']:.2f} dB, which leaves {link.signal_dbw:.2f} dBW "
            f"against {link.noise_dbw:.2f} dBW of noise: an SNR of {link.snr_db:.2f} dB. The "
            f"jammer has {link.jammer_w:g} W. The paper does not give its antenna gain or its "
            f"waveform; we take {link.jammer_gain_dbi:g} dBi and Gaussian noise.",
            figures.geometry(link),
        ],
    )


def _stationary(results: Results) -> Section:
    rows = [
        [
            VARIANTS[name],
            *_class_cells(forest.test, published.FORESTS.get(name)),
            _beside(f"{forest.auc:.2f}", f"{published.PCA_AUC}" if name == "pca_rf" else None),
            _cycles(forest.cost),
        ]
        for name, forest in results.forests.items()
    ]
    header = ("Forest", "Accuracy %", "Clean P / R / F1", "Jammed P / R / F1", "ROC area", "Cycles")
    sweep = [
        [VARIANTS[v], *(percent(row[v], 1) for row in results.gains.values())] for v in VARIANTS
    ]
    matrices = {VARIANTS[name]: forest.test for name, forest in results.forests.items()}
    return Section(
        "A stationary attacker",
        [
            f"{results.run.fixed.positions:,} positions, six features from "
            f"{results.run.link.pilots} samples at each, and forests of {results.plan.trees} "
            "trees. A fifth of the rows is kept for the test.",
            Table(
                header, rows, "P is precision and R is recall, in per cent. Cycles are modelled."
            ),
            Bullets(
                [
                    "The published gain from PCA is probably a gain from scaling. scikit-learn's "
                    "trees ignore differences below 1e-7, and RSS is about 2e-12 W, so the raw "
                    "forest cannot see its best features. The third row is the control: scaling "
                    "alone does better than scaling and then keeping one component.",
                    "The digits differ from the paper's because the jammer's antenna gain, which "
                    "it leaves open, decides them. We did not tune it to match; the table below "
                    "sweeps it.",
                ]
            ),
            Table(
                ("Jammer's gain (dBi)", *(f"{g:g}" for g in results.gains)), sweep, "Accuracy, %."
            ),
            figures.roc_and_gains(results.forests, results.gains),
            figures.confusions(matrices, "The forests on the test rows."),
            figures.correlations(results.run.stationary()),
        ],
    )


def _moving(results: Results) -> Section:
    run, moving = results.run, results.moving
    static = results.forests["pca_rf"].moving
    paper = moving["paper"].total

    def spread(streams: StreamScores, rate: str, theirs: tuple[float, float] | None) -> Cell:
        values = streams.values(rate)
        ours = _spread(float(np.mean(values)), float(np.std(values)))
        return _beside(ours, theirs and _spread(*theirs))

    static_rows = [
        [
            VARIANTS[name],
            spread(
                forest.moving, "accuracy", published.STATIC_ACCURACY if name == "pca_rf" else None
            ),
            spread(forest.moving, "f1", published.STATIC_F1 if name == "pca_rf" else None),
        ]
        for name, forest in results.forests.items()
    ]
    class_rows = [
        [name, *_class_cells(moving[name].total, theirs), _cycles(results.costs[name])]
        for name, theirs in zip(MAIN, (published.THRESHOLD, None), strict=True)
    ]
    matrices = {"published": published.THRESHOLD, **{name: moving[name].total for name in MAIN}}
    return Section(
        "Moving attackers",
        [
            f"{len(results.trajectories)} attackers, propagated with SGP4 for {run.fleet.hours:g} "
            f"hours, give {paper.samples:,} epochs in range (the paper has "
            f"{published.THRESHOLD.samples:,}). The jammer is off for {run.fleet.burst} epochs, "
            "then on for as many. RSS and SJNR are estimated from pilots, as a receiver must.",
            figures.orbits(results.trajectories, run.link, run.fleet),
            figures.access(results.trajectories, run.link),
            Table(
                ("Detector", "Accuracy %", "Clean P / R / F1", "Jammed P / R / F1", "Cycles"),
                class_rows,
            ),
            "The paper gives neither its window, its two constants nor its jamming schedule. We "
            "take a window of 20, alpha 0.75 and no rate rule. The rule is silent until its window "
            f"is full, so it misses each trajectory's first burst, which is most of its "
            f"{paper.fn:,} missed samples. The paper has more false alarms than we do; a rate rule "
            "would explain them, since it also fires on the first clean sample after a burst.",
            Table(
                ("Detector", *_STREAM_COLUMNS),
                [[METHODS[name].title, *_stream_cells(found)] for name, found in moving.items()],
                "Delays are means, in samples. A missed spell counts with its whole length.",
            ),
            figures.confusions(matrices, "The detectors on the trajectories."),
            Table(
                ("Stationary forest, on the trajectories", "Accuracy %", "F1 %"),
                static_rows,
                "Mean and deviation over the trajectories.",
            ),
            "The paper blames the forest's fall on the attackers' range dynamics. Here a forest "
            "sees one epoch at a time, so only the mix of ranges changes, and the paper does not "
            "give its orbital elements. The control suggests another cause: the one component "
            "mixes the jammer's effect with its distance, which says nothing about the label.",
            figures.distributions({"forest with PCA": static, **{n: moving[n] for n in MAIN}}),
        ],
    )


def _scenarios(results: Results) -> Section:
    streams = results.run.streams
    main = [
        [
            Cell(scenario, SCENARIOS[scenario].summary) if name == MAIN[0] else "",
            Cell(name, strong=name == "robust"),
            *_stream_cells(methods[name]),
        ]
        for scenario, methods in results.scenarios.items()
        for name in MAIN
    ]
    others = [name for name in METHODS if name not in MAIN]
    variants = [
        [scenario, *(percent(methods[name].total.accuracy) for name in others)]
        for scenario, methods in results.scenarios.items()
    ]
    return Section(
        "What the paper leaves out",
        [
            "Short, even bursts suit the published rule: its window always holds both levels, so "
            "the threshold falls between them. With one level in the window, clean or jammed, it "
            "flags the noise. That also happens on RSS when the meter's noise hides the bursts. "
            "robust compares interference plus noise with a calibrated baseline, "
            "which stands still during an alarm.",
            figures.traces(results.run),
            Table(
                ("Scenario", "Detector", *_STREAM_COLUMNS),
                main,
                f"{results.plan.repeats} streams of {streams.samples:,} samples each, with "
                f"{streams.meter_db:g} dB of meter noise on both columns, fades of "
                f"{streams.fade_db:g} dB and {streams.drift_db:g} dB of drift either way. Each "
                "repeat is calibrated anew on 300 clean samples.",
                text_columns=(0, 1),
            ),
            "No setting of the published rule serves both bursts and a quiet link. One column has "
            "its own limits: SJNR alone takes rain for a jammer, and RSS alone sees only a jammer "
            "that adds more to the uplink's own power than the allowed drift.",
            Table(
                ("Scenario", *(METHODS[name].title for name in others)), variants, "Accuracy, %."
            ),
        ],
    )


def _approach(results: Results) -> Section:
    return Section(
        "Approach and hold",
        [
            "Satellite X drifts along the belt, parks beside four satellites in turn, and jams "
            "each while it stays. The paper has no numbers for this case. We flag a manoeuvre when "
            "the drift changes by more than 0.1 degrees a day, and a hold after three days within "
            "0.25 degrees of a victim at under 0.05 degrees a day.",
            figures.approach(results.approach),
            Table(
                ("Detector", *_STREAM_COLUMNS),
                [[name, *_stream_cells(results.holding[name])] for name in MAIN],
                "The nearest victim's link, sampled every six hours.",
            ),
        ],
    )


def _costs(results: Results) -> Section:
    costs = {f"Forest: {VARIANTS[name]}": f.cost for name, f in results.forests.items()}
    measured = {title: cost for title, cost in (costs | results.costs).items() if cost}
    if not measured:
        tools = ", ".join(TOOLS)
        return Section(
            "Cost", [Note(f"Cycles need {tools}. `tinysec doctor` says how to get them.")]
        )
    timed = [
        (title, cost.speed, cost.flash_bytes, f"{cost.rows:,}") for title, cost in measured.items()
    ]
    timed += [
        (f"Peer: {peer.name}", peer.speed, peer.flash_bytes or 0, _NONE)
        for peer in measured["robust"].peers or ()
        if peer.speed
    ]
    rows = [
        [
            title,
            f"{speed.cycles.mean:,.0f}",
            f"{speed.latency_us:.2f}",
            f"{speed.instructions.mean:,.0f}",
            f"{flash_bytes:,}",
            checked,
        ]
        for title, speed, flash_bytes, checked in timed
    ]
    header = ("Code", "Cycles", "Microseconds", "Instructions", "Flash bytes", "Rows bit-exact")
    board = measured["robust"]
    caption = (
        f"Means for one call, modelled for the {board.board} at {board.clock_hz / 1e6:g} MHz. The "
        "last column counts the rows on which the emulated C was checked against the reference. "
        "The peer works out the mean and deviation of its window anew for each sample."
    )
    return Section("Cost", [Table(header, rows, caption)])
