"""What a search tells its user, and what it records in the export."""

import textwrap
from dataclasses import replace
from typing import Any

import numpy as np

from tinysec.budget.candidates import Candidate, CrossValidation
from tinysec.budget.cost import Footprint
from tinysec.budget.distillation_set import OUT_OF_RANGE_GAIN
from tinysec.budget.quality import Quality
from tinysec.codegen.kernels.code import c_comment
from tinysec.ir import Array
from tinysec.ir.bundle import Bundle
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options

_OUT_OF_RANGE_ROWS = 500
_MOST_LISTED = 8
_COMMENT_WIDTH = 94


def _cost(cost: Footprint) -> str:
    flash = f"{cost.flash_bytes:,} bytes of flash"
    if cost.latency_us is None:
        return flash
    return f"{cost.latency_us:,.2f} us at worst (modelled) and {flash}"


def _budget(options: Options) -> str:
    latency = options.max_latency_us is not None and f"{options.max_latency_us:g} us"
    flash = options.max_flash is not None and f"{options.max_flash:,} bytes"
    return " and ".join(limit for limit in (latency, flash) if limit)


def _title(candidate: Candidate) -> str:
    bundle = candidate.bundle
    return f"{bundle.model.description} ({bundle.program.format}{_goal(bundle)})"


def _goal(bundle: Bundle) -> str:
    return ", with --optimize size" if bundle.manifest.optimize == "size" else ""


def _noted(bundle: Bundle, *notes: str) -> Bundle:
    return replace(bundle, program=replace(bundle.program, notes=(*notes, *bundle.program.notes)))


def left_alone(bundle: Bundle, cost: Footprint) -> Bundle:
    return _noted(bundle, f"The model fits as it is{_goal(bundle)}: it takes {_cost(cost)}.")


def over_budget(cost: Footprint | None, options: Options) -> str:
    takes = f"takes {_cost(cost)}" if cost else "does not compile for the board as it is"
    return f"The model {takes}; the budget is {_budget(options)}."


def _judged_on(validation: CrossValidation) -> str:
    rows = f"{len(validation.judged):,} rows, each by a model that was shrunk without it"
    if not validation.uses_refits:
        return f"Judged on {rows}."
    return (
        f"Judged on {rows}. The original may have been trained on these rows, so copies of it, "
        "fitted anew without them, stood in for it."
    )


def refusal(
    validation: CrossValidation, tried: list[Candidate], cost: Footprint | None
) -> TinysecError:
    options, labelled = validation.options, validation.truth is not None
    measure = "macro F1" if labelled else "agreement"
    lines = [over_budget(cost, options) + " No smaller model both fits and is good enough."]
    if tried:
        before = validation.quality(validation.reference).score
        lines.append(f"The nearest trade-offs (the original's {measure} is {before:.2%}):")
    for candidate in _frontier(tried, options)[:_MOST_LISTED]:
        verdict = "fits" if candidate.cost.load(options) <= 1 else "over budget"
        score = candidate.quality.score
        lines += [
            f"  {_cost(candidate.cost)}, {measure} {score:.2%}: {_title(candidate)}",
            f"    {verdict}; {candidate.quality.fault or 'good enough'}",
        ]
    relax = "a higher --max-f1-loss" if labelled else "a lower --min-agreement, or give labels"
    lines += [_judged_on(validation), f"Raise the budget, or accept more loss with {relax}."]
    return TinysecError("\n".join(lines))


def _frontier(tried: list[Candidate], options: Options) -> list[Candidate]:
    """From the cheapest up, each that is better than all before it, or the first to pass."""
    frontier: list[Candidate] = []
    for candidate in sorted(tried, key=lambda candidate: candidate.cost.load(options)):
        first_to_pass = not candidate.quality.fault and all(t.quality.fault for t in frontier)
        if first_to_pass or all(candidate.quality.score > t.quality.score for t in frontier):
            frontier.append(candidate)
    return frontier


def shrunk(
    validation: CrossValidation, tried: list[Candidate], chosen: Candidate, cost: Footprint | None
) -> Bundle:
    """The chosen export, measured from now on against the original."""
    options, quality = validation.options, chosen.quality
    before = validation.quality(validation.reference)
    bundle = replace(chosen.bundle, model=validation.whole.teacher, shrunk=chosen.bundle.model)
    search = {
        "max_latency_us": options.max_latency_us,
        "max_flash": options.max_flash,
        "judged_on": _judged_on(validation),
        "labelled": validation.truth is not None,
        "original": _point("the original", cost, before, options),
        "points": [
            _point(_title(candidate), candidate.cost, candidate.quality, options)
            for candidate in tried
        ],
        "chosen": next(number for number, candidate in enumerate(tried) if candidate is chosen),
        "classes": [loss._asdict() for loss in quality.classes],
    }
    details = {**bundle.manifest.details, "search": search}
    bundle = replace(bundle, manifest=replace(bundle.manifest, details=details))
    assert bundle.change
    header = f"{options.name}.h"
    comment = "\n * ".join(textwrap.wrap(c_comment(bundle.change), _COMMENT_WIDTH))
    sources = {**bundle.sources, header: f"/* {comment} */\n{bundle.sources[header]}"}
    if validation.truth is None:
        overall = f"Agreement {quality.score:.2%}. Rows kept, by the original's class:"
    else:
        overall = f"Macro F1 {before.score:.2%} before, {quality.score:.2%} after. Recall by class:"
    width = max(len(loss.label) for loss in quality.classes)
    raised = (
        validation.whole.x[:: -(-len(validation.whole.x) // _OUT_OF_RANGE_ROWS)].astype(float)
        * OUT_OF_RANGE_GAIN
    )
    return _noted(
        replace(bundle, sources=sources),
        bundle.change,
        f"{over_budget(cost, options)} Shrunk{_goal(bundle)}, it takes {_cost(chosen.cost)}.",
        _judged_on(validation),
        overall,
        *(
            f"  {label:<{width}}  {was:7.1%} -> {now:6.1%}  {100 * (now - was):+5.1f} points "
            f"of {count:,} rows"
            for label, count, was, now in quality.classes
        ),
        f"On the same rows raised by 30 dB, it gives the original's answer on "
        f"{_agreement(bundle, raised):.1%}.",
    )


def _agreement(bundle: Bundle, rows: Array) -> float:
    return float(np.mean(bundle.run(rows).index == bundle.expected(rows).index))


def _point(
    title: str, cost: Footprint | None, quality: Quality, options: Options
) -> dict[str, Any]:
    return {
        "means": title,
        "latency_us": cost and cost.latency_us,
        "flash_bytes": cost and cost.flash_bytes,
        "score": quality.score,
        "agreement": quality.agreement,
        "accuracy": quality.accuracy,
        "fits": cost is not None and cost.load(options) <= 1,
        "passes": quality.fault is None,
    }
