"""A detector is defined in integers, so lowering only has to prove that they fit 32 bits."""

from tinysec.ir import Array, Model
from tinysec.ir import detector as ops
from tinysec.ir.program import Program, Step
from tinysec.passes.request import Lower, Request
from tinysec.support.errors import TinysecError

_TYPICAL_LINK = {"rss_dbm": -86.4, "sjnr_db": 27.5}
_METER_DB = 0.3


def lower_detector(model: Model, _rows: Array | None, request: Request, _lower: Lower) -> Program:
    decibels, rule = model.graph.one(ops.Decibels), model.graph.one(ops.Streaming)
    sampler = ops.Bursts(_TYPICAL_LINK["rss_dbm"], _TYPICAL_LINK["sjnr_db"], _METER_DB)
    if isinstance(rule, ops.LevelTracker):
        for watch in rule.watches:
            _prove_bounded(watch)
        sampler = _around_calibration(rule)
    notes: tuple[str, ...] = ()
    if request.options.backend == "cmsis-nn":
        notes = ("CMSIS-NN has no detector, so this export uses tinysec's own kernel.",)
    step = Step("detector", f"int32, in steps of 1/{1 << decibels.fraction_bits} dB")
    return Program(model.graph, sampler, "int32", (step,), notes)


def _prove_bounded(watch: ops.Watch) -> None:
    """Each step leaves the scores within [0, entry_cost], so one step's bound holds for ever."""
    signal = 2 << ops.RANGE_BITS + ops.TRACKER_BITS
    excess = signal + 4 * (1 << ops.TRACKER_BITS) + abs(watch.level) + watch.max_rise
    score = watch.entry_cost + max(watch.slopes) * excess + max(watch.offsets)
    if 2 * score + watch.entry_cost >= 2**31:
        raise TinysecError(
            "The detector's noise, drift and false-alarm rate together overflow 32 bits. "
            "Calibrate again with a quieter meter."
        )


def _around_calibration(rule: ops.LevelTracker) -> ops.Bursts:
    levels = {w.source: w.level / (1 << ops.TRACKER_BITS) for w in rule.watches}
    rss_dbm = levels.get("rss_dbm", _TYPICAL_LINK["rss_dbm"])
    sjnr_db = -levels.get("sjnr_db", -_TYPICAL_LINK["sjnr_db"])
    return ops.Bursts(rss_dbm, sjnr_db, _METER_DB, tuple(c for c in ops.COLUMNS if c in levels))
