"""The driver: a float model in, an export out. It needs no toolchain, and writes no file."""

from dataclasses import replace

import numpy as np

from tinysec.bundle import Bundle
from tinysec.emit import check_name, emit
from tinysec.errors import TinysecError
from tinysec.importers import import_model
from tinysec.ir import Array, Model
from tinysec.ir.graph import as_float32
from tinysec.ir.stream import row_bytes
from tinysec.kernels.code import Context
from tinysec.kernels.generate import generate
from tinysec.options import Options
from tinysec.passes.gate import shortfall
from tinysec.passes.lower import lower
from tinysec.passes.request import Request
from tinysec.placement import room
from tinysec.targets import load_board


def compile_model(source: object, rows: Array | None, options: Options) -> Bundle:
    """``source`` is a ``Model`` or a fitted estimator. ``rows`` calibrate and check the result."""
    check_name(options.name)
    model = source if isinstance(source, Model) else import_model(source)
    board = load_board(options.board)
    rows = None if rows is None else as_float32(rows)
    # The caller's row and our copy of it take their share of the fast memory first.
    space = room(board, options, row_bytes=row_bytes(model) * 3 // 2)
    program = lower(model, rows, Request(options, space["dtcm"], space["flash"]))
    # Larger tables can leave the fast memory, so they add to the worst case as well.
    context = Context(options.name, space["dtcm"], 0 if any(options.budgets) else space["flash"])
    bundle = emit(model, program, generate(model, program, context), context, options, board)
    return bundle if rows is None else _verified(bundle, rows, options.min_agreement)


def _verified(bundle: Bundle, rows: Array, min_agreement: float) -> Bundle:
    expected, actual = bundle.expected(rows).index, bundle.run(rows).index
    if fault := shortfall(expected, actual, bundle.model.labels, min_agreement):
        raise TinysecError(
            f"The model cannot be compiled accurately enough: in {bundle.program.format}, {fault}. "
            "Accept the loss with a lower --min-agreement."
        )
    agreement = float(np.mean(expected == actual))
    return replace(bundle, manifest=replace(bundle.manifest, agreement=agreement))
