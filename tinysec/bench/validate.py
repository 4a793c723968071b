"""Stream rows to running firmware, and compare its answers with the reference and the model."""

from dataclasses import dataclass

import numpy as np

from tinysec.bench.harness import QemuProgram
from tinysec.bench.result import Speed, Spread
from tinysec.bench.speed import measure, rows_within
from tinysec.ir import INVALID, Array
from tinysec.ir.bundle import Bundle
from tinysec.passes.gate import agreement
from tinysec.run.image.layout import lay_out
from tinysec.run.image.model import compile_bundle, heat_of, pack_rows
from tinysec.run.link import Link
from tinysec.run.protocol import Identity
from tinysec.run.session import is_silicon
from tinysec.support import progress
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options
from tinysec.targets.boards import Board

_MODELLED_WORK, _MODELLED_ROWS = 4_000_000, 1000


@dataclass(frozen=True)
class Validation:
    identity: Identity
    answers: Array  # the firmware's class for each row
    expected: Array  # the model's own
    wrong: Array  # the rows whose class or scores are not the reference's
    measured: Spread | None  # only from silicon
    resends: int

    @property
    def agreement(self) -> float:
        return agreement(self.expected, self.answers)


def validate(link: Link, bundle: Bundle, rows: Array, expected: Array, board: Board) -> Validation:
    manifest, identity = bundle.manifest, link.identity
    if (identity.model_id, identity.n_scores) != (manifest.model_id, manifest.n_scores):
        raise TinysecError(
            f"The firmware holds another model ({identity.model_id:08x}, and this export is "
            f"{manifest.model_id:08x}). Run `tinysec flash` with this export."
        )
    link.require_self_test()
    link.restart()
    with progress.working(f"Streaming {len(rows):,} rows", len(rows)) as advance:
        replies = link.infer(pack_rows(manifest, rows), advance=advance)
    reference = bundle.run(rows)
    scores_differ = (reference.index != INVALID) & (replies.scores != reference.scores).any(axis=1)
    return Validation(
        identity,
        replies.index,
        expected,
        np.flatnonzero((replies.index != reference.index) | scores_differ),
        Spread.of(replies.cycles.tolist()) if is_silicon(identity, board) else None,
        link.resends,
    )


def model_cycles(bundle: Bundle, rows: Array, board: Board, options: Options) -> Speed:
    """What the timing model expects of some of the same rows, placed as the firmware is."""
    manifest = bundle.manifest
    timed = rows[rows_within(bundle.model, len(rows), _MODELLED_WORK, _MODELLED_ROWS)]
    with progress.working(f"Modelling the cycles of {len(timed):,} rows"):
        model_object = compile_bundle(bundle, options)
        program = QemuProgram(
            model_object, lay_out(model_object, heat_of(manifest), board, options)
        )
        packed = pack_rows(manifest, timed)
        return measure(program, manifest.interface, packed, fixed_input=False)[0]
