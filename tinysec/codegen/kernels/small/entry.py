"""The entry points of a classifier in the least flash."""

import numpy as np

from tinysec.codegen.kernels.code import Code, Context, Field, digest, noise
from tinysec.codegen.kernels.network import known_answers, probabilities_code
from tinysec.codegen.kernels.small.chain import SmallChain, chain_code
from tinysec.codegen.kernels.small.trees import trees_code
from tinysec.ir import Graph, Model
from tinysec.ir.activations import Decide, Project
from tinysec.ir.bundle import Layer
from tinysec.ir.decide import Argmax
from tinysec.ir.forest_keys import SIGN, KeyedTrees, floats_of
from tinysec.ir.program import Program

_ENTRY_BYTES = 768
_TRIALS = 8
_PREDICT_TREES = """Takes the raw features, in the order that the model was fitted on, and returns \
the class. Every row has one: infinity is an extreme value, and NaN goes where the trees send it."""
_TREE_SCORES = "The one score of trees is the last answer itself."


def small_network_code(model: Model, program: Program, context: Context) -> Code:
    name, chain = context.name, _public_chain(model, program.graph, context)
    rule = program.graph.one(Decide).rule
    code = chain.code
    scratch, scores = Field(f"{name}_scratch_t scratch", chain.scratch_bytes), chain
    if program.precise is not None:
        scores = chain_code(program.precise, context, f"{name}_precise", None, heat=0)
        code += scores.code + Code(types=context.render("network/shared_type.h.j2"))
        scratch_bytes = max(chain.scratch_bytes, scores.input_bytes + scores.scratch_bytes)
        scratch = Field(f"{name}_shared_t shared", scratch_bytes)
    values: dict[str, object] = {
        "scratch": "ws->scratch" if scores is chain else "ws->shared.scratch",
        "precise": scores is not chain,
    }
    source = context.render(
        "small/network.c.j2",
        rule=rule,
        is_argmax=isinstance(rule, Argmax),
        n_sums=chain.n_sums,
        **values,
    )
    code += Code(
        workspace=(scratch, Field(f"{name}_input_t input", chain.input_bytes)),
        source=source + known_answers(program.graph, context),
        layers=(Layer("decide", type(rule).__name__.lower(), (f"{name}_decide",)),),
        code_bytes=_ENTRY_BYTES,
    )
    if model.link is not None:
        decide = (program.precise or program.graph).one(Decide)
        code += probabilities_code(model.link, decide, scores.n_sums, context, values)
    return _with_shifts(code, context)


def small_forest_code(model: Model, program: Program, context: Context) -> Code:
    name, graph = context.name, program.graph
    if projection := graph.find(Project):
        chain = _public_chain(model, graph, context)
        entry = Code(
            workspace=(
                Field(f"{name}_input_t input", chain.input_bytes),
                Field(f"{name}_scratch_t scratch", chain.scratch_bytes),
            ),
            source=context.render(
                "small/forest.c.j2",
                projected=True,
                is_lone=_is_lone(projection.then),
                width=chain.n_sums,
            )
            + known_answers(graph, context),
            code_bytes=_ENTRY_BYTES,
        )
        return _with_shifts(chain.code, context) + trees_code(projection.then, context) + entry
    width = int(graph.one(KeyedTrees).columns.max(initial=0)) + 1
    tests = _known_tree_answers(graph, width)
    return trees_code(graph, context) + Code(
        workspace=(Field(f"{name}_input_t input", 4 * width + 4),),
        types=context.render("small/keys.h.j2", width=width),
        comments=((f"{name}_predict", _PREDICT_TREES), (f"{name}_scores", _TREE_SCORES)),
        source=context.render(
            "small/forest.c.j2", projected=False, is_lone=_is_lone(graph), width=width, **tests
        ),
        code_bytes=_ENTRY_BYTES,
    )


def _with_shifts(code: Code, context: Context) -> Code:
    capped = f"{context.name}_capped(" in code.source
    return Code(source=context.render("small/shifts.c.j2", capped=capped)) + code


def _is_lone(graph: Graph) -> bool:
    return len(graph.one(KeyedTrees).roots) == 1


def _public_chain(model: Model, graph: Graph, context: Context) -> SmallChain:
    names = model.feature_names or [""] * model.n_features
    return chain_code(graph, context, context.name, names, heat=1)


def _known_tree_answers(graph: Graph, width: int) -> dict[str, int]:
    """Makes the keys that ``NAME_known_answers`` makes: noise over the range of the thresholds."""
    trees = graph.one(KeyedTrees)
    keys = trees.threshold[trees.leaf < 0] if len(trees.columns) else np.array([SIGN])
    low, step = int(keys.min()), int(np.ptp(keys)) >> 16
    keys = low + (noise(np.arange(_TRIALS * width)) >> 16).reshape(_TRIALS, width) * step
    sums = graph.scoring.evaluate(floats_of(keys))
    answers = np.column_stack([graph.last.evaluate(sums).index, sums])
    expected = digest(answers[:, 0] if _is_lone(graph) else answers.ravel())
    return {"trials": _TRIALS, "low": low, "step": step, "expected": expected}
