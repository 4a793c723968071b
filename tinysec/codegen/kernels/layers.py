"""A chain of integer layers as C: its input type, its scratch type, and one function to run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tinysec.codegen.kernels.activations import activation_piece
from tinysec.codegen.kernels.assembly import IN_FLASH
from tinysec.codegen.kernels.cmsis_nn import cmsis_piece
from tinysec.codegen.kernels.code import Code, Constant, Context
from tinysec.codegen.kernels.dense import dense_piece
from tinysec.codegen.kernels.inputs import input_piece
from tinysec.codegen.kernels.site import Piece, Site
from tinysec.ir import Graph, Op
from tinysec.ir.activations import Clamp, Decide, Lookup, Narrow, Project, Raise, Refine
from tinysec.ir.bundle import Layer
from tinysec.ir.dense import SPAN_GROUP, SUM_LIMIT, CmsisDense, Dense, Distance
from tinysec.ir.inputs import Gather, Quantize

_INLINE_BYTES = 2048
_CACHED_BYTES = 12 * 1024  # about what stays in the 16 KB data cache
_PRODUCTS = (Dense, CmsisDense, Distance)


@dataclass(frozen=True)
class Chain:
    """Defines ``PREFIX_input_t``, ``PREFIX_scratch_t``, ``PREFIX_input`` and ``PREFIX_layers``."""

    code: Code
    inputs: Quantize
    prefetch: str
    last: Decide | Refine | Project
    n_sums: int
    input_bytes: int
    scratch_bytes: int


def chain_code(
    graph: Graph, context: Context, prefix: str, names: Sequence[str] | None, heat: float
) -> Chain:
    gather, inputs, *ops, last = graph.ops
    assert isinstance(gather, Gather) and isinstance(inputs, Quantize)
    assert isinstance(last, Decide | Refine | Project)
    if isinstance(last, Refine):
        ops = list(last.layers.ops)
    elif isinstance(last, Project):
        ops.append(last)
    stored = sum(op.stored_bytes for op in ops if isinstance(op, _PRODUCTS))
    site = Site(
        context,
        prefix,
        step="input",
        bits=inputs.bits,
        width=len(inputs.step),
        heat=heat,
        prefetch=_prefetch(stored + 8 * len(inputs.step), context),
        inline=stored <= _INLINE_BYTES,
    )
    placed = [(site, input_piece(gather, inputs, names, site))]
    calls, number = [], 0
    for op in ops:
        takes_activations = isinstance(op, _PRODUCTS)
        number += takes_activations
        kind = "dense" if isinstance(op, CmsisDense) else type(op).__name__.lower()
        site = replace(site, step=f"{kind}{number}")
        placed.append((site, _piece(op, site)))
        source = None if not takes_activations else "input->values" if number == 1 else "s->hidden"
        calls.append((site.symbol, source))
        site = replace(site, width=_outputs(op) or site.width)
    pieces = [piece for _, piece in placed]
    first = ops[0]
    sizes = {
        "sums": max(piece.sums for piece in pieces),
        "kept": len(first.bias) if isinstance(first, Dense) and first.residual is not None else 0,
        "norm": any(isinstance(op, Distance) for op in ops),
        "spare": max(piece.spare_sums for piece in pieces),
        "hidden": padded(max(piece.outputs for piece in pieces)),
        "features": site.width if isinstance(last, Project) else 0,
        "failed": any(piece.may_fail for piece in pieces),
    }
    code = sum((piece.code for piece in pieces), Code()) + Code(
        types=site.render("scratch_type", **sizes),
        source=site.render("layers", calls=calls, kept=sizes["kept"], may_fail=sizes["failed"]),
        layers=tuple(_layer(*pair) for pair in placed) if heat else (),
    )
    scratch_bytes = (
        8 * sum(sizes[part] for part in ("sums", "kept", "norm", "spare"))
        + sizes["hidden"] * site.bits // 8
    )
    input_bytes = (padded(len(inputs.step)) * site.bits // 64 + 1) * 8
    return Chain(
        code,
        inputs,
        site.prefetch,
        last,
        site.width,
        input_bytes,
        scratch_bytes + 4 * (sizes["features"] + sizes["failed"]),
    )


def _prefetch(constant_bytes: int, context: Context) -> str:
    if constant_bytes > context.fast_bytes:
        return "1"
    return IN_FLASH if constant_bytes > _CACHED_BYTES else ""


def padded(count: int) -> int:
    """Kernels read whole groups of activations, and give the surplus a weight of zero."""
    return -(-count // SPAN_GROUP) * SPAN_GROUP


def _layer(site: Site, piece: Piece) -> Layer:
    return Layer(site.step, piece.description, (site.symbol, *piece.functions), piece.macs)


def _outputs(op: Op) -> int | None:
    if isinstance(op, Distance):
        return _outputs(op.dense)
    return len(op.bias) if isinstance(op, Dense | CmsisDense) else None


def _piece(op: Op, site: Site) -> Piece:
    if isinstance(op, Dense):
        return dense_piece(op, site)
    if isinstance(op, CmsisDense):
        return cmsis_piece(op, site)
    if isinstance(op, Distance):
        inner = replace(site, step=f"{site.step}_dot")
        piece = _piece(op.dense, inner)
        metric = Constant(f"{site.symbol}_metric", op.metric, site.heat)
        source = site.render("distance", op=op, cap=2 * SUM_LIMIT - 1)
        code = piece.code + Code((metric,), source=source, code_bytes=256)
        return replace(piece, code=code, functions=(inner.symbol, *piece.functions))
    assert isinstance(op, Narrow | Lookup | Raise | Clamp | Project)
    return activation_piece(op, site)
