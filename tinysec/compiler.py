"""The driver: a model in, a checked export out. It needs no toolchain, and writes no file."""

from typing import Any

from tinysec.codegen.emit import check_name, emit
from tinysec.codegen.kernels.code import Context
from tinysec.codegen.kernels.generate import generate
from tinysec.ir import Array, Model
from tinysec.ir.bundle import Bundle
from tinysec.ir.interface import interface_of
from tinysec.passes.checks.export import Check
from tinysec.passes.checks.library import Library
from tinysec.passes.lower import lower
from tinysec.passes.request import Request
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options
from tinysec.targets.boards import load_board
from tinysec.targets.placement import room


def compile_model(source: Any, rows: Array | None, options: Options) -> Bundle:
    """``source`` is a fitted estimator or a ``Model``. ``rows`` calibrate and check the result."""
    return compile_checked(Check(Library.of(source), options, rows))


def compile_checked(check: Check) -> Bundle:
    check.examine_data()
    try:
        bundle = translate(check.model, check.rows, check.options)
    except TinysecError as error:
        raise TinysecError(f"{error} {check.unlike or ''}".rstrip()) from error
    return check.verified(bundle)


def translate(model: Model, rows: Array | None, options: Options) -> Bundle:
    """The export, not yet compared with the model's own library."""
    check_name(options.name)
    board = load_board(options.board)
    # The caller's row and our copy of it take their share of the fast memory first.
    space = room(board, options, row_bytes=interface_of(model).row_bytes * 3 // 2)
    zero_wait = 0 if options.placement == "flash" else space.zero_wait
    program = lower(model, rows, Request(options, zero_wait, space.flash))
    assert program.graph.types(model.n_features)[-1].format == model.result.format
    # Larger tables can leave the fast memory, so they add to the worst case as well.
    spare_flash = 0 if any(options.budgets) else space.flash
    context = Context(
        options.name,
        zero_wait,
        spare_flash,
        options.recipe,
        board.core,
        placement=options.placement,
        optimize=options.optimize,
    )
    return emit(model, program, generate(model, program, context), context, options, board)
