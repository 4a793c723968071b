"""The study's page."""

from collections.abc import Callable
from functools import partial
from statistics import mean
from typing import Any

from tinysec.data.simulators.sparta.schedule import CLASSES, PASS_SLOTS
from tinysec.data.simulators.sparta.uplink import PROFILES
from tinysec.report import page
from tinysec.report.page import Bullets, Cell, Element, Facts, Note, Section, Table
from tinysec.report.training import settings_text
from tinysec.studies.sparta import figures, published
from tinysec.studies.sparta.figures import NAMES, Results
from tinysec.studies.sparta.plan import MODELS, SpartaPlan
from tinysec.studies.sparta.results import Findings

_US = "\N{MICRO SIGN}s"
_TO = "\N{EN DASH}"
_PROFILE_TEXT = {
    "literal": "RogueGS and CmdInject add a second station's burst, as the paper's equations do.",
    "stealth": "RogueGS moves the only burst, and CmdInject changes only its bits.",
}
_TARGET_TEXT = {
    "macro_f1": ("Macro F1", "{:.3f}", "at least"),
    "payload_f1": ("Payload F1", "{:.3f}", "at least"),
    "false_alarm_rate": ("False alarms", "{:.2%}", "at most"),
    "latency_us": ("Model latency", "{:.1f} " + _US, "under"),
}
_DIFFERENCES = (
    "The paper's models never take Payload for Benign, although its attack term is about zero. "
    "Here nothing but the attack marks a patch, so a spectrogram cannot show Payload at all. With "
    "this class mix, that caps a spectrogram's accuracy near 0.95, or 0.85 in the stealth profile.",
    "The paper gives no waveform, noise level or attack strength. Ours were fixed before any model "
    "was tuned, so the published scores are a reference, not the same experiment.",
    "The published accuracies are 282 to 285 right out of 300, with 12 Payload patches: their 95% "
    "interval is about 2.6 points either way, wider than the gaps between the models.",
    f"The published MLP takes 99.6 {_US}. Its 1.08 million multiplications need 1.13 ms at two a "
    "cycle and 480 MHz, so that figure cannot come from a Cortex-M7.",
    "The paper does not count the spectrogram, which here costs more than most of the models.",
)


def render(findings: Findings, results: Results) -> str:
    profiles = results["profiles"]
    return page.render(
        "SPARTA threats on a Cortex-M7",
        [
            "A spacecraft classifies each 130 ms slot of its command uplink as benign or as one of "
            f"five attacks. This page repeats the study \N{LEFT DOUBLE QUOTATION MARK}"
            f"{published.TITLE}\N{RIGHT DOUBLE QUOTATION MARK} on a baseband simulation, and adds "
            "a detector that also reads command and telemetry traffic.",
            Section("The best model", _headline(results)),
            Section("Method", [*_method(findings.plan, results), figures.spectrograms()]),
            *(Section(f"The {p} profile", _profile(findings, results, p)) for p in PROFILES),
            Section("Latency", [figures.latency(profiles), _costs(results["models"])]),
            Section("Capacity and robustness", _theory(profiles)),
            Section("Where we differ from the paper", [Bullets(_DIFFERENCES)]),
        ],
    )


def _headline(results: Results) -> list[Element]:
    blocks: list[Element] = []
    for profile, targets in results["targets"].items():
        cards: dict[str, str | Cell] = {}
        for name, (label, form, relation) in _TARGET_TEXT.items():
            value, target, met = (targets[name][key] for key in ("value", "target", "met"))
            verdict = f"{'met' if met else 'MISSED'}: {relation} {form.format(target)}"
            cards[f"{label}, {profile}"] = Cell(form.format(value), verdict)
        blocks.append(Facts(cards))
    rows = [
        [
            f"{NAMES[model]} ({inputs}), {profile}",
            _estimate(models[model], "macro_f1"),
            *(_estimate(models[model], "f1", label) for label in CLASSES),
        ]
        for profile, models in results["profiles"].items()
        for model, inputs in (("summary", "spectrogram only"), ("best", "fused"))
    ]
    return [
        *blocks,
        Table(["F1", "Macro", *CLASSES], rows, "The same network, without and with side features."),
        Note(
            "Fused scores depend on the simulated attacker and on the simulated benign traffic. An "
            "attacker who imitates that traffic more closely would lower them. They are no "
            "prediction for a real spacecraft."
        ),
    ]


def _method(plan: SpartaPlan, results: Results) -> list[Element]:
    small, large = (f"{size.train_rows:,}" for size in (plan.small, plan.large))
    widths = "-".join(map(str, (4096, *plan.hidden, len(CLASSES))))
    fused = "Those summaries, command and telemetry features, and their averages over earlier slots"
    rows = [
        ["LR, SVM, RF, MLP", f"The 64 x 64 patch. The MLP is {widths}", f"{small} of one profile"],
        ["Summary", "Spectral summaries of the patch, into a small MLP", f"{large} of both"],
        ["Best, small", fused, f"{small} of one profile"],
        ["Best", "The same", f"{large} of both"],
    ]
    seeds = "1 seed" if plan.seeds == 1 else f"{plan.seeds} seeds"
    choice = (
        "Settings are swept, and chosen on separate validation passes."
        if plan.sweep
        else "This quick run sweeps nothing: each model takes one usual setting."
    )
    return [
        Table(["Model", "Input", "Training patches"], rows, text_columns=(0, 1, 2)),
        f"Each model is tested on {plan.test_passes} unseen passes "
        f"({plan.test_passes * PASS_SLOTS:,} patches) for each profile and seed, with "
        f"{seeds}. {choice} Under each score is its 95% "
        "interval, from resampling seeds and whole passes, then the published value if any.",
        "Every score comes from the compiled fixed-point chain, from int16 IQ samples to the "
        "verdict, through the integer reference that the C matches bit for bit. Latencies are "
        f"{results['source']} for the {results['board']} at {results['clock_hz'] / 1e6:g} MHz, "
        "from an emulator's trace of each model as fitted to the first seed and the literal "
        "profile. No board measured them.",
    ]


def _estimate(
    result: Results, measure: str, label: str = "", paper: float | None = None, form: str = ".3f"
) -> Cell:
    value, interval = result[measure], result["intervals"][measure]
    value, (low, high) = (value[label], interval[label]) if label else (value, interval)
    note = f"{low:{form}}{_TO}{high:{form}}" + (f"\npaper {paper:{form}}" if paper else "")
    return Cell(f"{value:{form}}", note)


def _profile(findings: Findings, results: Results, profile: str) -> list[Element]:
    models = results["profiles"][profile]
    overall = []
    for model, result in models.items():
        paper = published.OVERALL.get(model)
        milliseconds = 1000 * mean(run.training_seconds for run in findings.runs(profile, model))
        overall.append(
            [
                NAMES[model],
                _estimate(result, "accuracy", paper=paper and paper.accuracy),
                _estimate(result, "macro_f1", paper=paper and paper.macro_f1),
                _estimate(result, "false_alarm_rate", form=".2%"),
                Cell(f"{milliseconds:,.0f}", f"paper {paper.training_ms:,}" if paper else ""),
                Cell(
                    f"{result['latency_us']:,.1f}", f"paper {paper.latency_us:,}" if paper else ""
                ),
                settings_text(result["settings"][0]),
            ]
        )
    header = ["Model", "Accuracy", "Macro F1", "False alarms", "Training (ms)", f"Latency ({_US})"]
    return [
        _PROFILE_TEXT[profile],
        Table(
            [*header, "Setting, first seed"],
            overall,
            "A false alarm is a benign slot that gets any other verdict. Training is the processor "
            "time of the chosen setting, on the machine that ran this study.",
            text_columns=(0, 6),
        ),
        *(_by_class(models, measure) for measure in ("f1", "precision", "recall")),
        figures.confusion_matrices(models, profile),
        _by_model(
            "Recall by tactic",
            models,
            {tactic: partial(_recall, tactic) for tactic in models["best"]["recall_by_tactic"]},
            "What is missed. The first slot of extra words or of a bias looks like a benign "
            "glitch, and commands under a stolen key give themselves away only by their opcodes.",
        ),
        figures.severity(models, results["severity_levels"], profile),
    ]


def _recall(tactic: str, result: Results) -> str:
    return f"{result['recall_by_tactic'][tactic]:.2f}"


def _by_class(models: Results, measure: str) -> Table:
    rows = [
        [
            label,
            *(
                _estimate(
                    result, measure, label, published.BY_CLASS.get((model, label, measure)), ".2f"
                )
                for model, result in models.items()
            ),
        ]
        for label in CLASSES
    ]
    return Table([measure.capitalize(), *(NAMES[model] for model in models)], rows)


def _by_model(
    title: str, models: Results, rows: dict[str, Callable[[Any], str]], caption: str = ""
) -> Table:
    cells = [[label, *map(show, models.values())] for label, show in rows.items()]
    return Table([title, *(NAMES[model] for model in MODELS)], cells, caption)


def _costs(models: Results) -> Table:
    return _by_model(
        "Cost",
        models,
        {
            f"Spectrogram ({_US})": lambda r: f"{r['front_end_us']:,.1f}",
            f"Model ({_US})": lambda r: f"{r['latency_us']:,.1f}",
            f"Together ({_US})": lambda r: f"{r['front_end_us'] + r['latency_us']:,.1f}",
            "Share of real time": lambda r: f"{r['real_time_share']:.2%}",
            "Flash (KiB)": lambda r: f"{r['flash_bytes'] / 1024:,.1f}",
            "RAM (KiB)": lambda r: f"{r['ram_bytes'] / 1024:,.1f}",
            "Number format": lambda r: str(r["format"]),
            "Agreement with float": lambda r: f"{r['agreement']:.2%}",
        },
        "Modelled means for one patch, with warm caches. The model's time includes its summaries, "
        "side features and context. Agreement is on a sample of the test passes.",
    )


def _theory(profiles: Results) -> list[Element]:
    def shown(name: str, form: str) -> Callable[[Any], str]:
        return lambda r: format(r["theory"][name], form) if r["theory"][name] else _TO

    rows = {
        "Inputs": shown("inputs", ","),
        "Parameters, or splits": shown("parameters", ","),
        "MACs": shown("macs", ","),
        "Comparisons": shown("comparisons", ",.0f"),
        "VC dimension": shown("vc_dimension", ",.0f"),
        "Lipschitz constant": shown("lipschitz", ".3g"),
        "Margin": shown("margin", ".3g"),
        "Safe radius": shown("safe_radius", ".3g"),
    }
    return [
        "For the first seed's classifiers, with the scaler folded into the weights. Distances are "
        "in dB over the patch for the published models, and in the units of the features for ours, "
        "so the two groups cannot be compared.",
        *(_by_model(profile.capitalize(), models, rows) for profile, models in profiles.items()),
        Bullets(
            [
                "VC dimension: d + 1 for each output of a linear model. For a network it is the "
                "order W log2 W in its weights, and for a forest the order S log2 d in its splits. "
                "None is far below the number of training patches, so the VC bound says nothing.",
                "Lipschitz constant of the scores: the longest weight vector of a linear model (a "
                "sigmoid divides it by four), or the product of a network's spectral norms, which "
                "is an upper bound. A forest has none.",
                "Margin: the reciprocal of that constant. For a forest, the median lead of the "
                "winning class in the vote.",
                "Safe radius: the median L2 distance, over the validation rows, within which the "
                "float model's answer provably cannot change.",
            ]
        ),
    ]


def overview(results: Results) -> Table:
    """For the terminal."""
    rows = [
        [
            profile,
            model,
            *(f"{value:.3f}" for value in (r["accuracy"], r["macro_f1"], r["f1"]["Payload"])),
            f"{r['false_alarm_rate']:.2%}",
            f"{r['latency_us']:,.1f}",
        ]
        for profile, models in results["profiles"].items()
        for model, r in models.items()
    ]
    return Table(
        ["Profile", "Model", "Accuracy", "Macro F1", "Payload F1", "False alarms", "Model (us)"],
        rows,
        "Latencies are modelled. best and best_small also read command and telemetry traffic, so "
        "their scores depend on the simulated attacker.",
        text_columns=(0, 1),
    )
