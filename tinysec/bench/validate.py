"""Stream rows to running firmware, and compare its answers with the reference and the model."""

from dataclasses import dataclass

from tinysec.bench.harness import differing_rows
from tinysec.bench.linking import link_export
from tinysec.bench.result import Speed, Spread
from tinysec.bench.speed import measure, rows_within
from tinysec.ir import Answers, Array
from tinysec.ir.bundle import Bundle
from tinysec.passes.gate import agreement
from tinysec.run.image.model import pack_rows
from tinysec.run.link import SerialLink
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
    answers: Array  # the firmware's answer for each row
    expected: Array  # the model's own
    wrong: Array  # the rows whose answer or scores are not the reference's
    measured: Spread | None  # only from silicon
    resends: int

    @property
    def agreement(self) -> float:
        return agreement(self.expected, self.answers)


def validate(
    link: SerialLink, bundle: Bundle, rows: Array, expected: Array, board: Board
) -> Validation:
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
    return Validation(
        identity,
        replies.index,
        expected,
        differing_rows(Answers(replies.index, replies.scores), bundle.run(rows)),
        Spread.of(replies.cycles.tolist()) if is_silicon(identity, board) else None,
        link.resends,
    )


def model_cycles(bundle: Bundle, rows: Array, board: Board, options: Options) -> Speed:
    """What the timing model expects of some of the same rows, placed as the firmware is."""
    manifest = bundle.manifest
    timed = rows[rows_within(bundle.model, len(rows), _MODELLED_WORK, _MODELLED_ROWS)]
    with progress.working(f"Modelling the cycles of {len(timed):,} rows"):
        program = link_export(bundle, options, board=board)
        packed = pack_rows(manifest, timed)
        return measure(program, manifest.interface, packed, fixed_input=False)[0]
