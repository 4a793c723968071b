"""The entry points of a model that ends in trees."""

import numpy as np

from tinysec.codegen.kernels.code import Code, Context, Field, digest, noise
from tinysec.codegen.kernels.forest.trees import Trees, trees_code
from tinysec.codegen.kernels.network import known_answers, public_chain
from tinysec.ir import Graph, Model
from tinysec.ir.activations import Project
from tinysec.ir.bundle import Layer
from tinysec.ir.forest_keys import SIGN, KeyedTrees, floats_of
from tinysec.ir.program import Program

_ENTRY_BYTES = 512
_TRIALS = 4
_PREDICT = """Takes the raw features, in the order that the model was fitted on, and returns the \
class. Every row has one: infinity is an extreme value, and NaN goes where the trees send it. \
Features that no tree uses are not read."""
_SCORES = "The one score of trees is the last answer itself, since they stop when it is certain."


def forest_code(model: Model, program: Program, context: Context) -> Code:
    if projection := program.graph.find(Project):
        return _after_projection(model, program.graph, projection, context)
    trees = trees_code(program.graph, context, model.feature_names or [""] * model.n_features)
    name = context.name
    return trees.code + Code(
        comments=((f"{name}_predict", _PREDICT), (f"{name}_scores", _SCORES)),
        source=context.render("forest/entry.c.j2", **_known_answers(program.graph, trees)),
        layers=_layers(name, trees, f"{name}_predict", f"{name}_predict_fixed"),
        code_bytes=_ENTRY_BYTES,
    )


def _after_projection(model: Model, graph: Graph, projection: Project, context: Context) -> Code:
    name, chain = context.name, public_chain(model, graph, context)
    trees = trees_code(projection.then, context, None)
    entry = Code(
        workspace=(
            Field(f"{name}_input_t input", chain.input_bytes),
            Field(f"{name}_scratch_t scratch", chain.scratch_bytes),
        ),
        source=context.render("forest/projected.c.j2") + known_answers(graph, chain, context),
        layers=_layers(name, trees, f"{name}_trees"),
        code_bytes=_ENTRY_BYTES,
    )
    return Code(source=context.render("network/shared.c.j2")) + chain.code + trees.code + entry


def _layers(name: str, trees: Trees, *functions: str) -> tuple[Layer, Layer]:
    exact = Layer("exact walk", "close votes and NaN", (f"{name}_walk_exactly",))
    return Layer("trees", trees.description, functions), exact


def _known_answers(graph: Graph, trees: Trees) -> dict[str, int]:
    """Makes the keys that ``NAME_known_answers`` makes: noise over the range of the thresholds."""
    forest = graph.one(KeyedTrees)
    thresholds = forest.threshold[forest.leaf < 0]
    low, high = (int(thresholds.min()), int(thresholds.max())) if len(thresholds) else (SIGN, SIGN)
    width, step = int(trees.slots.max(initial=0)) + 1, (high - low) >> 16
    keys = low + (noise(np.arange(_TRIALS * width)) >> 16).reshape(_TRIALS, width) * step
    rows = np.zeros((_TRIALS, forest.feature.max() + 1), np.float32)
    rows[:, forest.columns] = floats_of(keys[:, trees.slots])
    sums = graph.scoring.evaluate(rows)
    expected = digest(np.column_stack([graph.last.evaluate(sums).index, sums]).ravel())
    return {"trials": _TRIALS, "width": width, "low": low, "step": step, "expected": expected}
