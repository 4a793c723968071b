"""A chain of integer layers as C: its input type, its scratch type, and one function to run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tinysec.codegen.kernels.activations import CLAMP, NARROW, PROJECT, RAISE
from tinysec.codegen.kernels.assembly import IN_FLASH
from tinysec.codegen.kernels.blocks import BLOCKS
from tinysec.codegen.kernels.cmsis_nn import CMSIS_NN
from tinysec.codegen.kernels.code import Code, Context
from tinysec.codegen.kernels.convert import CONVERT, input_type
from tinysec.codegen.kernels.kernel import Kernel, Registry
from tinysec.codegen.kernels.layer_context import LayerContext
from tinysec.codegen.kernels.lookup import LOOKUP
from tinysec.codegen.kernels.sparse import SPARSE
from tinysec.ir import Graph
from tinysec.ir.activations import Decide, Refine
from tinysec.ir.dense import SPAN_GROUP, SUM_LIMIT, Dense, Distance
from tinysec.ir.inputs import Gather, Quantize
from tinysec.ir.types import Format

_INLINE_BYTES = 2048
_CACHED_BYTES = 12 * 1024  # about what stays in the 16 KB data cache
_DISTANCE_BYTES = 256
# The buffers of the scratch, and the bits of an element. The hidden values have the network's.
_SCRATCH = {
    "sums": 64,
    "kept": 64,
    "norm": 64,
    "spare": 64,
    "hidden": None,
    "features": 32,
    "failed": 32,
}


def _distance_code(op: Distance, context: LayerContext) -> Code:
    """The norm, and then the product by whichever kernel suits it."""
    dot = LAYER_KERNELS.generate(op.dense, replace(context, step=f"{context.step}_dot"))
    layers = tuple(
        replace(row, name=context.step, functions=(context.symbol, *row.functions))
        for row in dot.layers
    )
    source = context.render("distance", op=op, cap=2 * SUM_LIMIT - 1)
    norm = Code(source=source, code_bytes=_DISTANCE_BYTES, scratch={"norm": 1})
    return replace(dot, layers=layers) + norm


DISTANCE = Kernel(
    "distance", Distance, _distance_code, pack=lambda op, at: (at.constant("metric", op.metric),)
)
LAYER_KERNELS: Registry[LayerContext] = Registry(
    CONVERT, SPARSE, BLOCKS, CMSIS_NN, DISTANCE, NARROW, LOOKUP, RAISE, CLAMP, PROJECT
)


@dataclass(frozen=True)
class Chain:
    """Defines ``PREFIX_input_t``, ``PREFIX_scratch_t``, ``PREFIX_input`` and ``PREFIX_layers``."""

    code: Code
    inputs: Quantize
    prefetch: str
    n_sums: int
    input_bytes: int
    scratch_bytes: int


def chain_code(
    graph: Graph, context: Context, prefix: str, names: Sequence[str] | None, heat: float
) -> Chain:
    conversion, body = graph.span(Gather, Quantize)
    refine, inputs = body.find(Refine), conversion.one(Quantize)
    ops = refine.layers.ops if refine else [op for op in body.ops if not isinstance(op, Decide)]
    stored = sum(getattr(op, "stored_bytes", 0) for op in ops)
    at = LayerContext(
        **vars(context),
        prefix=prefix,
        step="input",
        bits=inputs.bits,
        width=len(inputs.step),
        heat=heat,
        prefetch=_prefetch(stored + 8 * len(inputs.step), context),
        inline=stored <= _INLINE_BYTES,
    )
    code = Code(types=input_type(conversion, names, at)) + LAYER_KERNELS.generate(conversion, at)
    calls, number = [], 0
    for op in ops:
        is_product = op.formats[0] != Format.SUMS
        number += is_product
        at = replace(at, step=f"{type(op).__name__.lower().removeprefix('cmsis')}{number}")
        code += LAYER_KERNELS.generate(op, at)
        source = "input->values" if number == 1 else "s->hidden"
        calls.append((at.symbol, source if is_product else None))
        at = replace(at, width=op.widths(at.width)[1]) if is_product else at
    first = next(iter(ops))
    sizes = {name: code.scratch.get(name, 0) for name in _SCRATCH}
    sizes["hidden"] = _padded(sizes["hidden"])
    sizes["kept"] = (
        len(first.bias) if isinstance(first, Dense) and first.residual is not None else 0
    )
    code += Code(
        types=at.render("scratch_type", **sizes),
        source=at.render("layers", calls=calls, kept=sizes["kept"], may_fail=sizes["failed"]),
    )
    scratch_bytes = sum(sizes[name] * (bits or at.bits) // 8 for name, bits in _SCRATCH.items())
    input_bytes = (_padded(len(inputs.step)) * at.bits // 64 + 1) * 8
    return Chain(code, inputs, at.prefetch, at.width, input_bytes, scratch_bytes)


def _prefetch(constant_bytes: int, context: Context) -> str:
    if constant_bytes > context.fast_bytes:
        return "1"
    return IN_FLASH if constant_bytes > _CACHED_BYTES else ""


def _padded(count: int) -> int:
    """Kernels read whole groups of activations, and give the surplus a weight of zero."""
    return -(-count // SPAN_GROUP) * SPAN_GROUP
