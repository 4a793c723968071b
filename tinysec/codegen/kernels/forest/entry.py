"""The entry points of a model that ends in trees."""

import numpy as np

from tinysec.codegen.kernels.code import Code, Context, Field
from tinysec.codegen.kernels.forest.context import TreeContext
from tinysec.codegen.kernels.forest.kernel import KERNELS
from tinysec.codegen.kernels.network import known_answers, public_chain
from tinysec.ir import Graph, Model
from tinysec.ir.activations import Project
from tinysec.ir.bundle import Layer
from tinysec.ir.forest_keys import KeyedPlurality, KeyedTrees, SumLeaves
from tinysec.ir.program import Program

_ENTRY_BYTES = 512
_PREDICT = """Takes the raw features, in the order that the model was fitted on, and returns the \
class. Every row has one: infinity is an extreme value, and NaN goes where the trees send it. \
Features that no tree uses are not read."""
_SCORES = "The one score of trees is the last answer itself, since they stop when it is certain."


def forest_code(model: Model, program: Program, context: Context) -> Code:
    if projection := program.graph.find(Project):
        return _after_projection(model, program.graph, projection, context)
    name, names = context.name, model.feature_names or ("",) * model.n_features
    trees = _trees(program.graph, context, names, f"{name}_predict", f"{name}_predict_fixed")
    return trees + Code(
        comments=((f"{name}_predict", _PREDICT), (f"{name}_scores", _SCORES)),
        source=context.render("forest/entry.c.j2"),
        code_bytes=_ENTRY_BYTES,
    )


def _after_projection(model: Model, graph: Graph, projection: Project, context: Context) -> Code:
    name, chain = context.name, public_chain(model, graph, context)
    trees = _trees(projection.then, context, None, f"{name}_trees")
    entry = Code(
        workspace=(
            Field(f"{name}_input_t input", chain.input_bytes),
            Field(f"{name}_scratch_t scratch", chain.scratch_bytes),
        ),
        source=context.render("forest/projected.c.j2") + known_answers(graph, context),
        code_bytes=_ENTRY_BYTES,
    )
    return Code(source=context.render("network/shared.c.j2")) + chain.code + trees + entry


def _trees(graph: Graph, context: Context, names: tuple[str, ...] | None, *functions: str) -> Code:
    """``functions`` are those whose cycles count as the trees'."""
    walk, leaves, decision = graph.one(KeyedTrees), graph.one(SumLeaves), graph.one(KeyedPlurality)
    own = TreeContext(**vars(context), leaves=leaves, decision=decision, feature_names=names)
    count, splits = len(walk.roots), np.count_nonzero(walk.leaf < 0)
    description = f"{count:,} {'trees' if count > 1 else 'tree'}, {splits:,} splits"
    slow = f"{context.name}_walk_exactly", f"{context.name}_settle_exactly"
    exact = Layer("exact walk", "rows that rounded votes leave open", slow)
    layers = Layer("trees", description, functions), exact
    return KERNELS.generate(walk, own) + Code(layers=layers)
