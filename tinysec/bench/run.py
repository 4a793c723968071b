"""The bench of one export."""

from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from tinysec.bench.bounds import worst_case_of
from tinysec.bench.harness import JOB_BYTES, differing_rows
from tinysec.bench.layers import layer_costs, layers_by_address
from tinysec.bench.linking import flash_bytes, link_export
from tinysec.bench.result import BenchResult
from tinysec.bench.speed import Emulated, measure, rows_within
from tinysec.ir import Answers, Array
from tinysec.ir.bundle import Bundle
from tinysec.ir.types import Format
from tinysec.passes.gate import agreement
from tinysec.run import toolchain
from tinysec.run.image.model import pack_rows
from tinysec.support import progress
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options
from tinysec.timing import stack
lazy from tinysec.bench.compare import compare_peers
lazy from tinysec.bench.on_renode import on_renode

EMULATORS = ("qemu", "renode")
_SYNTHETIC_ROWS = defaultdict(lambda: 64, {Format.READINGS: 2000, Format.IQ: 8})
# How much to trace: instructions, roughly, and rows. A comparison traces many programs.
_TIMED = (1_500_000, 5000)
_TIMED_BRIEFLY = (600_000, 100)


def run_bench(
    bundle: Bundle,
    rows: Array | None = None,
    options: Options | None = None,
    *,
    emulator: str = "qemu",
    compare: bool = False,
    clang: bool = False,
    timed_rows: int | None = None,
    expected: Array | None = None,
) -> BenchResult:
    """Check every row against the reference, then time some.

    ``options`` give the board, placement, caps and CMSIS-NN tree; by default, the export's.
    Without ``rows``, synthetic ones stand in. ``timed_rows`` lowers how many are traced.
    ``expected`` has the library's class for each row; by default, the imported model's.
    With ``clang``, a comparison builds the peers with that compiler too.
    """
    manifest, model = bundle.manifest, bundle.shrunk or bundle.model
    caps: dict[str, Any] = dict(manifest.caps)
    options = options or Options(board=manifest.board, placement=manifest.compiled_for, **caps)
    placement = options.placement
    _check_request(emulator, placement)
    synthetic, rows = rows is None, _rows_or_samples(bundle, rows)
    work, most = _TIMED_BRIEFLY if compare else _TIMED
    timed = rows[rows_within(model, len(rows), work, min(most, timed_rows or most))]
    packed = pack_rows(manifest, timed)

    with progress.working(f"Compiling {manifest.name} for the Cortex-M7"):
        on_qemu = link_export(bundle, options)
    layout = on_qemu.layout
    answers, stack_bytes = _check(on_qemu, bundle, rows, (False, True))
    expected = bundle.expected(rows).index if expected is None else expected
    with nullcontext(on_qemu) if emulator == "qemu" else on_renode(on_qemu) as program:
        if program is not on_qemu:  # its serial port is slow, so each row travels once
            _check(program, bundle, rows, (False,))
            _check(program, bundle, timed, (True,))
        with progress.working(f"Timing {len(timed):,} rows"):
            scopes = layers_by_address(manifest, program.elf)
            speed, profile = measure(program, manifest.interface, packed, scopes=scopes)
    with progress.working("Bounding the worst case"):
        worst = worst_case_of(on_qemu, bundle, rows)
    result = BenchResult(
        name=manifest.name,
        kind=manifest.interface.kind,
        entry_points=manifest.interface.timed,
        backend=manifest.backend,
        board=layout.board.name,
        clock_hz=layout.board.clock_hz,
        emulator=emulator,
        placement=placement,
        rows=len(rows),
        timed_rows=len(timed),
        synthetic=synthetic,
        shrunk=bundle.change,
        agreement=agreement(expected, answers),
        bit_exact=True,  # or _check has raised
        speed=speed,
        cycles_worst_case=worst.cycles,
        loops_bounded_by_runs=list(worst.guessed_loops),
        flash_bytes=flash_bytes(layout, manifest),
        flash_bytes_with_self_test=layout.flash_bytes,
        ram_bytes=layout.ram_bytes,
        stack_bytes=stack_bytes,
        stack_bound_bytes=stack.bound(on_qemu.elf, "tinysec_infer"),
        memory=dict(layout.placement.used),
        layers=layer_costs(manifest, profile),
    )
    if seconds := manifest.interface.row_seconds:
        result = _with_halves(result, seconds)
    if not compare:
        return result
    zero_wait = measure(
        link_export(bundle, replace(options, placement="tcm")), manifest.interface, packed
    )[0]
    peers = compare_peers(bundle, rows, timed, options, placement, clang)
    return replace(result, zero_wait=zero_wait, peers=peers)


def footprint(
    bundle: Bundle, options: Options, worst_case: bool, rows: Array | None = None
) -> tuple[int, int | None]:
    """The bench's ``flash_bytes`` and, if asked, its ``cycles_worst_case``, with no checks."""
    program = link_export(bundle, options)
    flash = flash_bytes(program.layout, bundle.manifest)
    if not worst_case:
        return flash, None
    return flash, worst_case_of(program, bundle, _rows_or_samples(bundle, rows)).cycles


def _rows_or_samples(bundle: Bundle, rows: Array | None) -> Array:
    if rows is None:
        return bundle.sample_rows(_SYNTHETIC_ROWS[bundle.model.input.format])
    if not len(rows):
        raise TinysecError("The data has no rows. Give at least one.")
    return np.asarray(rows)


def _check_request(emulator: str, placement: str) -> None:
    if emulator not in EMULATORS:
        raise TinysecError(f"Unknown emulator {emulator!r}. Use {' or '.join(EMULATORS)}.")
    if (emulator, placement) == ("renode", "tcm"):
        raise TinysecError(
            "Renode runs the board's own image, so it has no tcm placement. Use --emulator qemu."
        )
    require_tools()


def require_tools() -> None:
    for tool in toolchain.TOOLS:
        toolchain.require(tool)


def _with_halves(result: BenchResult, row_seconds: float) -> BenchResult:
    model_alone = result.speed.cycles_fixed_input
    assert model_alone
    model_us = model_alone.mean / result.clock_hz * 1e6
    return replace(
        result,
        front_end_us=result.latency_us - model_us,
        model_us=model_us,
        real_time_share=result.latency_us / (row_seconds * 1e6),
    )


def _check(
    program: Emulated, bundle: Bundle, rows: Array, entry_points: tuple[bool, ...]
) -> tuple[Array, int]:
    """Raise unless the C gives the reference's bits. Returns its answers and the stack used.

    ``entry_points`` has False for the float one, and True for the integer one.
    """
    size = max(JOB_BYTES // bundle.manifest.interface.row_bytes, 1)
    answers, stack_bytes = [], 0
    with progress.working(f"Checking {len(rows):,} rows", len(rows) * len(entry_points)) as advance:
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            reference, packed = bundle.run(batch), pack_rows(bundle.manifest, batch)
            for fixed_input in entry_points:
                replies = program.answer(packed, fixed_input, reference)
                _require_equal(replies.answers, reference, start)
                if replies.self_test:
                    raise TinysecError(
                        f"The export fails its self-test (status {replies.self_test}) on the "
                        "emulator, so no time is reported. Export the model again."
                    )
                if not fixed_input:
                    stack_bytes = max(stack_bytes, replies.stack_bytes or 0)
                advance(len(batch))
            answers.append(reference.index)
    return np.concatenate(answers), stack_bytes


def _require_equal(actual: Answers, reference: Answers, first_row: int) -> None:
    if len(wrong := differing_rows(actual, reference)):
        row = wrong[0]
        ours, theirs = (
            f"answer {side.index[row]}, scores {side.scores[row, :8].tolist()}"
            for side in (actual, reference)
        )
        raise TinysecError(
            f"The C is not bit-exact, so no time is reported. On row {first_row + row + 1} (and "
            f"{len(wrong) - 1:,} more) the emulator gave {ours}, and the reference {theirs}. "
            "If the export was edited, export the model again; if not, please report this."
        )
