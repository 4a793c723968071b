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
from tinysec.codegen.kernels.loop import LOOP
from tinysec.codegen.kernels.sparse import SPARSE
from tinysec.ir import Graph, Op
from tinysec.ir.activations import Decide, Narrow, Refine
from tinysec.ir.dense import SPAN_GROUP, SUM_LIMIT, Dense, Distance
from tinysec.ir.inputs import Gather, Quantize
from tinysec.ir.types import Format

_INLINE_BYTES = 2048
_CACHED_BYTES = 12 * 1024  # about what stays in the 16 KB data cache
_DISTANCE_BYTES = 256
# The buffers of the scratch, and the bits of an element. Sums and hidden values vary.
_SCRATCH = {"kept": 64, "norm": 64, "spare": 64, "features": 32, "failed": 32}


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
    CONVERT, SPARSE, LOOP, BLOCKS, CMSIS_NN, DISTANCE, NARROW, LOOKUP, RAISE, CLAMP, PROJECT
)


@dataclass(frozen=True)
class Chain:
    """Defines ``PREFIX_input_t``, ``PREFIX_scratch_t``, ``PREFIX_input`` and ``PREFIX_layers``."""

    code: Code
    inputs: Quantize
    prefetch: str
    n_sums: int
    sum_bits: int
    input_bytes: int
    scratch_bytes: int


def chain_code(
    graph: Graph, context: Context, prefix: str, names: Sequence[str] | None, heat: float
) -> Chain:
    conversion, body = graph.span(Gather, Quantize)
    refine, inputs = body.find(Refine), conversion.one(Quantize)
    ops = refine.layers.ops if refine else [op for op in body.ops if not isinstance(op, Decide)]
    stored = sum(getattr(op, "stored_bytes", 0) for op in ops)
    in_flash = context.placement == "flash"
    at = LayerContext(
        **vars(context),
        prefix=prefix,
        step="input",
        bits=inputs.bits,
        width=len(inputs.step),
        heat=heat,
        prefetch=_prefetch(stored + 8 * len(inputs.step), context),
        inline=stored <= _INLINE_BYTES or (in_flash and not refine),
        sum_bits=32 if in_flash and all(map(_fits_32_bits, ops)) else 64,
    )
    code = Code(types=input_type(conversion, names, at)) + LAYER_KERNELS.generate(conversion, at)
    code += Code(source=at.render("scale_bias"), code_bytes=_DISTANCE_BYTES)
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
    sizes = {name: code.scratch.get(name, 0) for name in ("sums", "hidden", *_SCRATCH)}
    sizes["hidden"] = sizes["hidden"] and _padded(sizes["hidden"]) + at.overrun
    sizes["sums"] += sizes["sums"] % (64 // at.sum_bits)  # what follows them stays aligned
    sizes["kept"] = (
        len(first.bias) if isinstance(first, Dense) and first.residual is not None else 0
    )
    code += Code(
        types=at.render("scratch_type", **sizes),
        source=at.render("layers", calls=calls, kept=sizes["kept"], may_fail=sizes["failed"]),
    )
    bits = _SCRATCH | {"sums": at.sum_bits, "hidden": at.bits}
    scratch_bytes = sum(size * bits[name] // 8 for name, size in sizes.items())
    input_bytes = ((_padded(len(inputs.step)) + at.overrun) * at.bits // 64 + 1) * 8
    return Chain(code, inputs, at.prefetch, at.width, at.sum_bits, input_bytes, scratch_bytes)


def _fits_32_bits(op: Op) -> bool:
    """Whether the op's kernel can keep sums that narrow, whatever the input."""
    if isinstance(op, Narrow):
        return 0 <= op.shift < 32
    is_plain = isinstance(op, Dense) and op.weight_bits == op.bits == 16 and not op.is_sparse
    return isinstance(op, Dense) and is_plain and op.bound < 2**31


def _prefetch(constant_bytes: int, context: Context) -> str:
    if constant_bytes > context.fast_bytes:
        return "1"
    return IN_FLASH if constant_bytes > _CACHED_BYTES else ""


def _padded(count: int) -> int:
    """Kernels read whole groups of activations, and give the surplus a weight of zero."""
    return -(-count // SPAN_GROUP) * SPAN_GROUP
