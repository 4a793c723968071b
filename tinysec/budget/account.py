"""What a search tells its user, and what it records in the export."""

import textwrap
from dataclasses import replace
from typing import Any

import numpy as np

from tinysec.budget.cost import Cost
from tinysec.budget.lesson import FAR
from tinysec.budget.quality import Quality
from tinysec.budget.trials import Trial, Trials
from tinysec.codegen.kernels.code import c_comment
from tinysec.ir import Array
from tinysec.ir.bundle import Bundle
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options

_FAR_ROWS = 500
_MOST_LISTED = 8
_COMMENT_WIDTH = 94


def _cost(cost: Cost) -> str:
    flash = f"{cost.flash_bytes:,} bytes of flash"
    if cost.latency_us is None:
        return flash
    return f"{cost.latency_us:,.2f} us at worst (modelled) and {flash}"


def _budget(options: Options) -> str:
    latency = options.max_latency_us is not None and f"{options.max_latency_us:g} us"
    flash = options.max_flash is not None and f"{options.max_flash:,} bytes"
    return " and ".join(limit for limit in (latency, flash) if limit)


def _means(trial: Trial) -> str:
    return f"{trial.bundle.model.description} ({trial.bundle.program.format})"


def _noted(bundle: Bundle, *notes: str) -> Bundle:
    return replace(bundle, program=replace(bundle.program, notes=(*notes, *bundle.program.notes)))


def left_alone(bundle: Bundle, cost: Cost) -> Bundle:
    return _noted(bundle, f"The model fits as it is: it takes {_cost(cost)}.")


def over_budget(cost: Cost | None, options: Options) -> str:
    takes = f"takes {_cost(cost)}" if cost else "does not compile for the board as it is"
    return f"The model {takes}; the budget is {_budget(options)}."


def _judged_on(trials: Trials) -> str:
    rows = f"{len(trials.judged):,} rows, each by a model that was shrunk without it"
    if not trials.uses_twins:
        return f"Judged on {rows}."
    return (
        f"Judged on {rows}. The original may have been trained on these rows, so copies of it, "
        "fitted anew without them, stood in for it."
    )


def refusal(trials: Trials, tried: list[Trial], cost: Cost | None) -> TinysecError:
    options, labelled = trials.options, trials.truth is not None
    measure = "macro F1" if labelled else "agreement"
    lines = [over_budget(cost, options) + " No smaller model both fits and is good enough."]
    if tried:
        before = trials.quality(trials.reference).score
        lines.append(f"The nearest trade-offs (the original's {measure} is {before:.2%}):")
    for trial in _frontier(tried, options)[:_MOST_LISTED]:
        verdict = "fits" if trial.cost.load(options) <= 1 else "over budget"
        lines += [
            f"  {_cost(trial.cost)}, {measure} {trial.quality.score:.2%}: {_means(trial)}",
            f"    {verdict}; {trial.quality.fault or 'good enough'}",
        ]
    relax = "a higher --max-f1-loss" if labelled else "a lower --min-agreement, or give labels"
    lines += [_judged_on(trials), f"Raise the budget, or accept more loss with {relax}."]
    return TinysecError("\n".join(lines))


def _frontier(tried: list[Trial], options: Options) -> list[Trial]:
    """From the cheapest up, each trial that is better than all before it, or the first to pass."""
    frontier: list[Trial] = []
    for trial in sorted(tried, key=lambda trial: trial.cost.load(options)):
        first_to_pass = not trial.quality.fault and all(t.quality.fault for t in frontier)
        if first_to_pass or all(trial.quality.score > t.quality.score for t in frontier):
            frontier.append(trial)
    return frontier


def shrunk(trials: Trials, tried: list[Trial], chosen: Trial, cost: Cost | None) -> Bundle:
    """The chosen export, measured from now on against the original."""
    options, quality = trials.options, chosen.quality
    before = trials.quality(trials.reference)
    bundle = replace(chosen.bundle, model=trials.whole.teacher, shrunk=chosen.bundle.model)
    search = {
        "max_latency_us": options.max_latency_us,
        "max_flash": options.max_flash,
        "judged_on": _judged_on(trials),
        "labelled": trials.truth is not None,
        "original": _point("the original", cost, before, options),
        "points": [_point(_means(trial), trial.cost, trial.quality, options) for trial in tried],
        "chosen": next(number for number, trial in enumerate(tried) if trial is chosen),
        "classes": [loss._asdict() for loss in quality.classes],
    }
    details = {**bundle.manifest.details, "search": search}
    bundle = replace(bundle, manifest=replace(bundle.manifest, details=details))
    assert bundle.change
    header = f"{options.name}.h"
    comment = "\n * ".join(textwrap.wrap(c_comment(bundle.change), _COMMENT_WIDTH))
    sources = {**bundle.sources, header: f"/* {comment} */\n{bundle.sources[header]}"}
    if trials.truth is None:
        overall = f"Agreement {quality.score:.2%}. Rows kept, by the original's class:"
    else:
        overall = f"Macro F1 {before.score:.2%} before, {quality.score:.2%} after. Recall by class:"
    width = max(len(loss.label) for loss in quality.classes)
    far = trials.whole.x[:: -(-len(trials.whole.x) // _FAR_ROWS)].astype(float) * FAR
    return _noted(
        replace(bundle, sources=sources),
        bundle.change,
        f"{over_budget(cost, options)} Shrunk, it takes {_cost(chosen.cost)}.",
        _judged_on(trials),
        overall,
        *(
            f"  {label:<{width}}  {was:7.1%} -> {now:6.1%}  {100 * (now - was):+5.1f} points "
            f"of {count:,} rows"
            for label, count, was, now in quality.classes
        ),
        f"On the same rows raised by 30 dB, it gives the original's answer on "
        f"{_agreement(bundle, far):.1%}.",
    )


def _agreement(bundle: Bundle, rows: Array) -> float:
    return float(np.mean(bundle.run(rows).index == bundle.expected(rows).index))


def _point(means: str, cost: Cost | None, quality: Quality, options: Options) -> dict[str, Any]:
    return {
        "means": means,
        "latency_us": cost and cost.latency_us,
        "flash_bytes": cost and cost.flash_bytes,
        "score": quality.score,
        "agreement": quality.agreement,
        "accuracy": quality.accuracy,
        "fits": cost is not None and cost.load(options) <= 1,
        "passes": quality.fault is None,
    }
