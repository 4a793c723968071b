"""Measure the timing model's unknown parameters, with the probe programs in firmware/probes.

The programs are traced once under QEMU. Each parameter then takes the value at which the model of
those traces gives the cycles that the board counted.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tinysec.bench.harness import QemuProgram
from tinysec.ir import Array
from tinysec.ir.interface import describe
from tinysec.ir.types import Format, Type
from tinysec.run import probe
from tinysec.run.flash import flash
from tinysec.run.image import firmware
from tinysec.run.image.layout import ImageLayout, lay_out
from tinysec.run.image.model import compile_sources
from tinysec.run.session import connected, is_silicon
from tinysec.run.stm32h7 import require_firmware
from tinysec.support import progress
from tinysec.support.assets import FIRMWARE
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options
from tinysec.targets.boards import VERSION, Board
from tinysec.targets.schema import Estimate
from tinysec.timing.jit import Records
from tinysec.timing.parameters import estimates
from tinysec.timing.profiler import Profiler
from tinysec.timing.replay import Follower, Machine

ENTRY = "probes_predict"
_CHAINS = [f"branches_{count}" for count in (12, 24, 48, 96, 192, 384)]
# Each program, with its passes.
PROGRAMS = {
    **dict.fromkeys(["pointer_chase", "store_then_load", "barrier"], 100),
    **dict.fromkeys(["same_target", "two_targets", "multiply_and_load", "move_and_add"], 100),
    "random_branch": 2000,
    **dict.fromkeys(["branches_1024", *_CHAINS], 4),
    **dict.fromkeys(["axi_fill", "flash_fill", "axi_pair", "flash_pair", "preload_burst"], 1),
}
# A run to warm up, a short one and a long one. Their difference leaves out the call itself.
_MULTIPLES = (1, 1, 2)
ROWS = np.array(
    [(i, passes * m) for i, passes in enumerate(PROGRAMS.values()) for m in _MULTIPLES], "<u4"
).view(np.uint8)

# Each parameter with its programs and its possible values. None depends on a later one.
_UNKNOWNS: dict[str, tuple[list[str], Sequence[int]]] = {
    "word_load_to_base": (["pointer_chase"], range(1, 9)),
    "store_to_load": (["store_then_load"], range(17)),
    "pipeline_flush": (["barrier"], range(33)),
    "computed_branch_hit": (["same_target"], range(33)),
    "computed_branch_miss": (["two_targets"], range(33)),
    "long_multiply_excludes_load": (["multiply_and_load"], range(2)),
    "move_to_core_excludes_add": (["move_and_add"], range(2)),
    "forward_mispredict": (["random_branch"], range(33)),
    "btac_miss": (["branches_1024"], range(33)),
    "btac_entries": (_CHAINS, [8, 16, 32, 64, 128, 256, 512]),
    "axi_line_fill": (["axi_fill"], range(129)),
    "flash_line_fill": (["flash_fill"], range(129)),
    "axi_line_interval": (["axi_pair"], range(129)),
    "flash_line_interval": (["flash_pair"], range(129)),
    "line_fill_buffers": (["preload_burst"], range(1, 5)),
}
_MOST_MISFIT = 0.1


@dataclass(frozen=True)
class Finding:
    """``value`` spans every value that fits equally well."""

    name: str
    assumed: Estimate
    value: Estimate
    counted: int
    modelled: int

    @property
    def fits(self) -> bool:
        return abs(self.modelled - self.counted) <= _MOST_MISFIT * self.counted


@dataclass(frozen=True)
class Calibration:
    source: str  # "measured" on silicon, otherwise "simulated"
    clock_hz: int
    findings: list[Finding]

    def board_file(self, name: str, base: str) -> str:
        """A parameter that no value of the model's could fit keeps its assumed range."""
        lines = [
            f"# Timing {self.source} by `tinysec probe`, at {self.clock_hz / 1e6:g} MHz.",
            f"version = {VERSION}",
            f"name = {json.dumps(name)}",
            f"base = {json.dumps(base, ensure_ascii=False)}",
            "\n[timing]",
        ]
        for finding in (finding for finding in self.findings if finding.fits):
            low, nominal, high = finding.value.low, finding.value.nominal, finding.value.high
            span = f"{{ nominal = {nominal:g}, low = {low:g}, high = {high:g} }}"
            lines.append(f"{finding.name} = {f'{nominal:g}' if low == high else span}")
        return "\n".join(lines) + "\n"


def build(board: Board) -> tuple[Path, ImageLayout]:
    """The probes' object file, and its layout."""
    sources = {path.name: path.read_bytes() for path in (FIRMWARE / "probes").iterdir()}
    interface = describe("probes", Type(Format.FLOAT, 2), Type(Format.CLASS, 1))
    with progress.working("Compiling the probes"):
        model_object = compile_sources(sources, "probes", interface)
        return model_object, lay_out(model_object, {}, require_firmware(board), Options())


def measure(board: Board, probe_id: str | None, port: str | None) -> Calibration:
    """Program a real board with the probes, and read its cycle counter."""
    chosen = probe.choose(probe_id)
    model_object, layout = build(board)
    port, _ = flash(firmware.link(layout, model_object), chosen, port)
    with connected(port, board) as link:
        if not is_silicon(link.identity, board):
            raise TinysecError(f"{port} has no running cycle counter, so it is no board.")
        counts, clock_hz = link.infer(ROWS).cycles, link.identity.clock_hz
    return Calibration("measured", clock_hz, fit(board.at(clock_hz), counts))


def simulate(board: Board, hidden: Board) -> Calibration:
    """Probe an emulated board that has the nominal parameters of ``hidden``."""
    program = QemuProgram(*build(hidden))
    profiler = Profiler(program.elf, [ENTRY], program.memory, ranges=False)
    program.trace(ROWS, False, profiler.feed)
    counts = np.array([call.warm.nominal for call in profiler.finish()[ENTRY].calls])
    return Calibration("simulated", board.clock_hz, fit(board, counts))


def fit(board: Board, counts: Array) -> list[Finding]:
    """``counts`` has the cycles of each of ``ROWS``."""
    counted = dict(zip(PROGRAMS, np.diff(counts.astype(int).reshape(-1, 3))[:, 1], strict=True))
    model, assumed = _Model(board), estimates(board)
    known: dict[str, Estimate] = {}
    findings = []
    for name, (programs, values) in progress.track(_UNKNOWNS.items(), "Fitting", len(_UNKNOWNS)):

        def modelled(value: float, name: str = name, programs: list[str] = programs) -> Array:
            return model.cycles(programs, known | {name: Estimate(value, value, value)})

        target = np.array([counted[program] for program in programs])
        best = _nearest(modelled, target, values)
        nominal = min(best, key=lambda value: abs(value - assumed[name].nominal))
        value = Estimate(nominal, best[0], best[-1])
        finding = Finding(
            name, assumed[name], value, int(target.sum()), int(modelled(nominal).sum())
        )
        findings.append(finding)
        if finding.fits:
            known[name] = value
    return findings


def _nearest(modelled: Callable[[float], Array], target: Array, values: Sequence[int]) -> list[int]:
    errors = [np.abs(modelled(value) - target).sum() for value in values]
    return [value for value, error in zip(values, errors, strict=True) if error == min(errors)]


class _Model:
    """The probes' traces, ready to replay with any parameters."""

    def __init__(self, board: Board):
        program = QemuProgram(*build(board))
        self._memory = program.memory
        follower = Follower(program.elf, [ENTRY], self._memory, {})
        batches: list[Records] = []
        program.trace(ROWS, False, lambda e: batches.extend(b.copy() for b in follower.batches(e)))
        steps = np.concatenate(batches)
        starts = np.flatnonzero(steps["is_first"])[:: len(_MULTIPLES)]
        self._steps = dict(zip(PROGRAMS, np.split(steps, starts[1:]), strict=True))
        self._table = follower.program.table

    def cycles(self, programs: list[str], timing: Mapping[str, Estimate]) -> Array:
        board = replace(self._memory.board, timing={**self._memory.board.timing, **timing})
        differences = []
        for program in programs:
            scenario = Machine(replace(self._memory, board=board), "nominal", cold=False)
            _, short, long = scenario.replay(self._steps[program], self._table)
            differences.append(long - short)
        return np.array(differences)
