"""The entry points of a classifier that is a chain of integer layers."""

import math
from dataclasses import replace

import numpy as np

from tinysec.codegen.kernels.code import Code, Constant, Context, Field, digest, noise
from tinysec.codegen.kernels.fused import fused_code
from tinysec.codegen.kernels.layers import Chain, chain_code
from tinysec.codegen.kernels.short import short_code
from tinysec.codegen.kernels.shortcut import shortcut_code
from tinysec.ir import Graph, Model, Op
from tinysec.ir.activations import Decide, Refine
from tinysec.ir.bundle import Layer
from tinysec.ir.decide import SIGMOID_UNDERFLOW, Argmax, Coupling, Link
from tinysec.ir.inputs import Block, Gather
from tinysec.ir.program import Program

_ENTRY_BYTES = 1536
_TEST_EXPONENTS = (0, 0, 3)
_TEST_SHIFTS = (5, 2, 0)  # small, ordinary and full-scale inputs


def network_code(model: Model, program: Program, context: Context) -> Code:
    name = context.name
    chain = public_chain(model, program.graph, context)
    decide = _decision(chain)
    code = Code(source=context.render("network/shared.c.j2")) + chain.code
    rule = {"rule": decide.rule, "is_argmax": isinstance(decide.rule, Argmax)}
    code += Code(source=context.render("network/decide.c.j2", n_sums=chain.n_sums, **rule))
    quick = _quick_paths(program.graph, decide, chain.prefetch, context)
    code = sum(quick.values(), code)
    scratch = Field(f"{name}_scratch_t scratch", chain.scratch_bytes)
    scores = chain
    if program.precise is not None:
        scores = chain_code(program.precise, context, f"{name}_precise", None, heat=0)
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
        lead=chain.last.lead if isinstance(chain.last, Refine) else None,
        n_sums=chain.n_sums,
        **rule,
        **values,
    )
    code += Code(
        # With the sums first, the workspace's address is theirs, which saves a register.
        workspace=(scratch, Field(f"{name}_input_t input", chain.input_bytes)),
        types=context.render("network/shared_type.h.j2") if scores is not chain else "",
        source=source + known_answers(program.graph, chain, context),
        layers=(Layer("decide", type(decide.rule).__name__.lower(), (f"{name}_decide",)),),
        code_bytes=_ENTRY_BYTES,
    )
    if model.link is not None:
        code += _probabilities(model.link, _decision(scores), scores.n_sums, context, values)
    return code


def _quick_paths(graph: Graph, decide: Decide, prefetch: str, context: Context) -> dict[str, Code]:
    """Functions that answer ordinary rows sooner than the chain does, by their names' ends."""
    paths = short_code(graph, context, from_floats=decide.shortcut is None)
    gather = graph.ops[0]
    assert isinstance(gather, Gather)
    if decide.shortcut is not None:
        paths["shortcut"] = shortcut_code(gather.columns, decide, context, prefetch)
    elif not paths and (fused := fused_code(graph, context, prefetch)):
        paths["fused"] = fused
    return paths


def public_chain(model: Model, graph: Graph, context: Context) -> Chain:
    names = model.feature_names or [""] * model.n_features
    return chain_code(graph, context, context.name, names, heat=1)


def known_answers(graph: Graph, chain: Chain, context: Context) -> str:
    """``NAME_known_answers``, through ``NAME_predict_fixed`` and ``NAME_score``."""
    count, bits, trials = len(chain.inputs.step), chain.inputs.bits, len(_TEST_SHIFTS)
    words = noise(np.arange(trials * count)).view(np.int32).reshape(trials, count)
    shifts = 32 - bits + np.array(_TEST_SHIFTS)
    block = Block(words >> shifts[:, None], np.array(_TEST_EXPONENTS), np.ones(trials, bool))
    index, scores = replace(graph, ops=graph.ops[2:]).evaluate(block)
    return context.render(
        "network/known_answers.c.j2",
        count=count,
        bits=bits,
        trials=list(zip(shifts.tolist(), _TEST_EXPONENTS, strict=True)),
        expected=digest(np.column_stack([index, scores]).ravel()),
    )


def _decision(chain: Chain) -> Decide:
    decide = chain.last.decide if isinstance(chain.last, Refine) else chain.last
    assert isinstance(decide, Decide)
    return decide


def _probabilities(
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
        **values,
    )
    return Code(constants, source=source, code_bytes=_ENTRY_BYTES)
