"""The entry points of a classifier that is a chain of integer layers."""

import math
from typing import Any

import numpy as np

from tinysec.codegen.kernels.code import Code, Constant, Context, Field, digest, noise
from tinysec.codegen.kernels.kernel import Registry
from tinysec.codegen.kernels.layers import Chain, chain_code
from tinysec.codegen.kernels.short import SHORT, SHORT_FLOATS
from tinysec.codegen.kernels.shortcut import SHORTCUT, NetworkContext
from tinysec.codegen.kernels.small import chain as small
from tinysec.ir import Graph, Model, Op
from tinysec.ir.activations import Decide, Lookup, Refine
from tinysec.ir.bundle import Layer
from tinysec.ir.decide import SIGMOID_UNDERFLOW, Argmax, Coupling, Link
from tinysec.ir.dense import Distance
from tinysec.ir.inputs import Block, Gather, Quantize, ScaleToFit
from tinysec.ir.program import Program

_ENTRY_BYTES = 1536
_TEST_EXPONENTS = (0, 0, 3)
_TEST_SHIFTS = (5, 2, 0)  # small, ordinary and full-scale inputs
# Kernels that answer ordinary rows sooner than the chain does, and leave it the others.
QUICK_FROM_INTEGERS: Registry[Context] = Registry(SHORT)
QUICK_FROM_FLOATS: Registry[Any] = Registry(SHORTCUT, SHORT_FLOATS)


def network_code(model: Model, program: Program, context: Context) -> Code:
    name = context.name
    chain = public_chain(model, program.graph, context)
    decide = _decision(program.graph)
    refine = program.graph.find(Refine)
    capped = any(
        isinstance(op, Distance | Lookup) for op in (refine.layers if refine else program.graph).ops
    )
    code = Code(source=context.render("network/shared.c.j2", capped=capped)) + chain.code
    rule = {
        "rule": decide.rule,
        "is_argmax": isinstance(decide.rule, Argmax),
        "sum_bits": chain.sum_bits,
        "compact": context.placement == "flash",
    }
    code += Code(source=context.render("network/decide.c.j2", n_sums=chain.n_sums, **rule))
    quick = _quick_paths(program, chain, context)
    code = sum(quick.values(), code)
    scratch = Field(f"{name}_scratch_t scratch", chain.scratch_bytes)
    scores: Chain | small.SmallChain = chain
    if program.precise is not None:
        build = small.chain_code if program.precise.find(ScaleToFit) else chain_code
        scores = build(program.precise, context, f"{name}_precise", None, heat=0)
        code += scores.code
        scratch_bytes = max(chain.scratch_bytes, scores.input_bytes + scores.scratch_bytes)
        scratch = Field(f"{name}_shared_t shared", scratch_bytes)
    values: dict[str, object] = {
        "scratch": "ws->scratch" if scores is chain else "ws->shared.scratch",
        "precise": scores is not chain,
        "link": model.link,
    }
    source = context.render(
        "network/entry.c.j2",
        quick=quick,
        # One layer's glue is short enough to have a copy that ordinary rows run straight through.
        straight_through=rule["compact"] and len(program.graph.span(Gather, Quantize)[1].ops) == 2,
        lead=refine and refine.lead,
        n_sums=chain.n_sums,
        **rule,
        **values,
    )
    code += Code(
        # With the sums first, the workspace's address is theirs, which saves a register.
        workspace=(scratch, Field(f"{name}_input_t input", chain.input_bytes)),
        types=context.render("network/shared_type.h.j2") if scores is not chain else "",
        source=source + known_answers(program.graph, context),
        layers=(Layer("decide", type(decide.rule).__name__.lower(), (f"{name}_decide",)),),
        code_bytes=_ENTRY_BYTES,
    )
    if model.link is not None:
        decide = _decision(program.precise or program.graph)
        values["sum_bits"] = scores.sum_bits if isinstance(scores, Chain) else 64
        code += probabilities_code(model.link, decide, scores.n_sums, context, values)
    return code


def _quick_paths(program: Program, chain: Chain, context: Context) -> dict[str, Code]:
    """By name. They add to the flash and to the worst case, so a budget leaves them out."""
    if not context.flash_bytes or chain.sum_bits < 64:
        return {}
    graph, at = (
        program.graph,
        NetworkContext(**vars(context), prefetch=chain.prefetch, samples=program.samples),
    )
    chosen = QUICK_FROM_INTEGERS.choose(graph, at), QUICK_FROM_FLOATS.choose(graph, at)
    return {kernel.name: kernel.generate(graph, at) for kernel in chosen if kernel}


def public_chain(model: Model, graph: Graph, context: Context) -> Chain:
    names = model.feature_names or [""] * model.n_features
    return chain_code(graph, context, context.name, names, heat=1)


def known_answers(graph: Graph, context: Context) -> str:
    """``NAME_known_answers``, through ``NAME_predict_fixed`` and ``NAME_score``."""
    inputs = graph.one(Quantize)
    count, bits, trials = len(inputs.step), inputs.bits, len(_TEST_SHIFTS)
    words = noise(np.arange(trials * count)).view(np.int32).reshape(trials, count)
    shifts = 32 - bits + np.array(_TEST_SHIFTS)
    block = Block(words >> shifts[:, None], np.array(_TEST_EXPONENTS), np.ones(trials, bool))
    index, scores = graph.span(Gather, Quantize)[1].evaluate(block)
    return context.render(
        "network/known_answers.c.j2",
        count=count,
        bits=bits,
        trials=list(zip(shifts.tolist(), _TEST_EXPONENTS, strict=True)),
        expected=digest(np.column_stack([index, scores]).ravel()),
    )


def _decision(graph: Graph) -> Decide:
    refine = graph.find(Refine)
    return refine.decide if refine else graph.one(Decide)


def probabilities_code(
    link: Op, decide: Decide, n_sums: int, context: Context, values: dict[str, object]
) -> Code:
    assert isinstance(link, Link | Coupling)
    constants: tuple[Constant, ...] = ()
    if link.slope is not None and link.intercept is not None:
        table = np.column_stack([link.slope, link.intercept]).astype(np.float32)
        constants = (Constant(f"{context.name}_platt", table, heat=0),)
    mantissa, exponent = math.frexp(decide.scale)
    source = context.render(
        "network/proba.c.j2",
        method="coupling" if isinstance(link, Coupling) else link.function,
        calibrated=bool(constants),
        baseline=isinstance(decide.rule, Argmax) and decide.rule.baseline,
        n_sums=n_sums,
        mantissa=f"{float(np.float32(mantissa)).hex()}f",
        scale_exponent=exponent,
        underflow=SIGMOID_UNDERFLOW,
        **{"sum_bits": 64} | values,
    )
    return Code(constants, source=source, code_bytes=_ENTRY_BYTES)
