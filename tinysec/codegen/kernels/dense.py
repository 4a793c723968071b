"""Dense layers on our own kernels: whole blocks of rows, or only the runs that hold weights."""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tinysec.codegen.kernels.assembly import asm_statements
from tinysec.codegen.kernels.blocks import STREAM_START, BlockShape, block_assembly
from tinysec.codegen.kernels.code import CHUNK_BYTES, Code, Constant
from tinysec.codegen.kernels.one_pass import one_pass_assembly
from tinysec.codegen.kernels.site import Piece, Site
from tinysec.ir import Array
from tinysec.ir.dense import RESIDUAL_SHIFT, SPAN_GROUP, Dense, occupied

_REFINED_SHARE = 0.05  # of rows, roughly
_GLUE_BYTES = 256
_HELPERS = ("refine", "scale_bias", "halves")


class _Chunk(NamedTuple):
    symbol: str
    kernel: str
    shape: BlockShape
    first: int  # row
    end: int
    stride: int  # words in a block


def dense_piece(op: Dense, site: Site) -> Piece:
    rows, columns = op.weights.shape
    if op.is_sparse:
        return _spans(op, site)
    shape = BlockShape(3 if op.one_pass else 4, columns, op.bits, op.weight_bits, site.prefetch)
    code, chunks = _blocks(op.weights, op.bias, shape, site, site.symbol, site.heat)
    if op.one_pass:
        code += _one_pass(op, chunks, site)
    fine: list[_Chunk] = []
    if op.residual is not None:
        shape = replace(shape, rows=2, columns=op.residual.shape[1], weight_bits=4)
        symbol, heat = f"{site.symbol}_fine", site.heat * _REFINED_SHARE
        more, fine = _blocks(op.residual, np.zeros(rows), shape, site, symbol, heat)
        code += more
    source = site.render(
        "dense", op=op, chunks=chunks, fine=fine, start=STREAM_START, shift=RESIDUAL_SHIFT
    )
    kernels = tuple(dict.fromkeys(chunk.kernel for chunk in chunks + fine))
    return Piece(
        code + Code(source=source, code_bytes=_GLUE_BYTES + 32 * len(chunks + fine)),
        description=f"{columns} x {rows}, int{op.weight_bits}{'+4' if fine else ''} weights",
        functions=(*kernels, *(f"{site.symbol}_{part}" for part in _HELPERS)),
        macs=op.weights.size,
        sums=chunks[-1].end,
        spare_sums=fine[-1].end if fine else 0,
    )


def _one_pass(op: Dense, chunks: list[_Chunk], site: Site) -> Code:
    blocks = [
        (chunk, number * chunk.stride + STREAM_START + 2 * chunk.shape.rows)  # past the biases
        for chunk in chunks
        for number in range((chunk.end - chunk.first) // chunk.shape.rows)
    ]
    lines = one_pass_assembly([chunk.shape for chunk, _ in blocks])
    source = site.render(
        "one_pass",
        assembly=asm_statements(lines),
        streams=[f"{chunk.symbol} + {word}" for chunk, word in blocks],
        bias=op.bias.tolist(),
    )
    return Code(source=source, code_bytes=4 * len(lines) + _GLUE_BYTES)


def _block_sizes(rows: int, shape: BlockShape) -> list[int]:
    """Shifted words need rows in pairs. Otherwise, three and two rows beat four and one."""
    whole, left = divmod(rows + rows % 2 if shape.uses > 1 else rows, shape.rows)
    if left == 1 and whole:
        return [shape.rows] * (whole - 1) + [3, 2]
    return [shape.rows] * whole + [left] * (left > 0)


def _blocks(
    weights: Array, bias: Array, widest: BlockShape, site: Site, symbol: str, heat: float
) -> tuple[Code, list[_Chunk]]:
    sizes = _block_sizes(len(weights), widest)
    missing = sum(sizes) - len(weights)
    weights, bias = np.pad(weights, ((0, missing), (0, 0))), np.pad(bias, (0, missing))
    code, chunks, row = Code(), list[_Chunk](), 0
    for size, same in groupby(sizes):
        shape, kernel = replace(widest, rows=size), f"{symbol}_by{size}"
        rows = slice(row, row + size * len(list(same)))
        blocks = shape.pack(weights[rows], bias[rows])
        per_chunk = max(CHUNK_BYTES // blocks[0].nbytes, 1)
        for part in np.split(blocks, range(per_chunk, len(blocks), per_chunk)):
            name, end = f"{symbol}_w{len(chunks)}", row + size * len(part)
            code += Code((Constant(name, np.pad(part.ravel(), (STREAM_START, 0)), heat),))
            chunks.append(_Chunk(name, kernel, shape, row, end, part.shape[1]))
            row = end
        lines = block_assembly(shape)
        source = site.render("blocks", kernel=kernel, shape=shape, assembly=asm_statements(lines))
        code += Code(source=source, code_bytes=4 * len(lines))
    return code, chunks


def _spans(op: Dense, site: Site) -> Piece:
    rows, columns = op.weights.shape
    groups = occupied(op.weights)
    groups[:, 0] |= ~groups.any(axis=1)  # every row has a run, so that its sum is written
    padded = np.pad(op.weights, ((0, 0), (0, -columns % SPAN_GROUP))).reshape(rows, -1, SPAN_GROUP)
    row, edge = np.nonzero(np.diff(groups, axis=1, prepend=False, append=False))
    runs = np.column_stack([row[::2], edge[::2], edge[1::2] - edge[::2]]).astype(np.uint16)
    weights = padded[groups]
    ends = np.cumsum(runs[:, 2], dtype=np.int64)
    chunk_of_run = (ends - 1) * weights[0].nbytes // CHUNK_BYTES
    cuts = np.flatnonzero(np.diff(chunk_of_run)) + 1
    parts = np.split(weights, ends[cuts - 1])
    constants = [Constant(f"{site.symbol}_w{i}", part, site.heat) for i, part in enumerate(parts)]
    bounds = [0, *cuts.tolist(), len(runs)]
    chunks = [(c.symbol, bounds[i], bounds[i + 1]) for i, c in enumerate(constants)]
    constants += [
        Constant(f"{site.symbol}_runs", runs, site.heat),
        Constant(f"{site.symbol}_bias", op.bias, site.heat),
    ]
    source = site.render("spans", op=op, rows=rows, chunks=chunks, group=SPAN_GROUP)
    return Piece(
        Code(tuple(constants), source=source, code_bytes=2 * _GLUE_BYTES + 32 * len(chunks)),
        description=f"{columns} x {rows}, sparse int{op.weight_bits} weights",
        functions=(f"{site.symbol}_part",),
        macs=int(np.count_nonzero(op.weights)),
        sums=rows,
    )
