"""Small forests of each form, and rows that sit on their thresholds."""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.tree import DecisionTreeClassifier

from tinysec.compiler import compile_model
from tinysec.ir.forest_keys import KeyedTrees, floats_of
from tinysec.support.options import Options


def clouds(features, classes, rows=300, gap=1.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    x = rng.normal(0, gap, (classes, features))[y] + rng.normal(size=(rows, features))
    return x.astype(np.float32).astype(np.float64), y


def compiled(model, **options):
    return compile_model(model, None, Options(**options))


def awkward_rows(bundle, x, count=600, seed=0):
    """Blends of rows, which make close votes; then with thresholds, their neighbours, and
    zeros, infinities and NaN of both signs in place of some features."""
    rng = np.random.default_rng(seed)
    first, second = (x[rng.integers(len(x), size=count)] for _ in range(2))
    rows = np.where(rng.random(first.shape) < 0.5, first, second).astype(np.float32)
    forest = bundle.program.graph.one(KeyedTrees)
    splits = np.flatnonzero(forest.leaf < 0)
    for row in rows[count // 3 :] if len(splits) else ():
        nodes = rng.choice(splits, x.shape[1])
        row[forest.feature[nodes]] = floats_of(
            forest.threshold[nodes] + (rng.random(len(nodes)) < 0.5)
        )
    odd = np.array(
        [0, 1, 0x7F7F_FFFF, 0x7F80_0000, 0x7F80_0001, 0x7FC0_0000, 0x7FFF_FFFF], np.uint32
    )
    bits = rows[2 * count // 3 :].view(np.uint32)
    chosen = rng.random(bits.shape) < 0.15
    bits[chosen] = rng.choice(np.append(odd, odd | 1 << 31), chosen.sum())
    return rows


def sklearn_proba(model, rows):
    """scikit-learn refuses infinity, for which a large value stands in."""
    with np.errstate(invalid="ignore"):
        return model.predict_proba(np.clip(rows.astype(np.float64), -1e30, 1e30))


def sklearn_index(model, rows):
    proba = sklearn_proba(model, rows)
    return (proba.max(axis=1, keepdims=True) - proba < 1e-9).argmax(axis=1)


def _forest(trees, depth, features, classes, rows=300, gap=1.0, kind=RandomForestClassifier):
    x, y = clouds(features, classes, rows, gap)
    return kind(trees, max_depth=depth, random_state=0).fit(x, y), x


def random_forest(seed):
    """With its rows and options. Many have weak votes, in which any class may come first."""
    rng = np.random.default_rng(seed)
    trees, features, classes = np.exp(rng.uniform(1, np.log([120, 500, 45]))).astype(int).tolist()
    depth = rng.choice([1, 2, 3, 3, 4, 6, 12, 20]).item()
    model, x = _forest(trees, depth, features, classes, 200, rng.choice([0.02, 0.3, 2]))
    board = {"placement": "board"}
    return model, x, rng.choice([{}, {}, board, board | {"dtcm": 16384}, {"recipe": "compact"}])


def _lone_tree():
    x, y = clouds(7, 4)
    return DecisionTreeClassifier(random_state=0).fit(x, y), x


def _counts():
    x, y = clouds(12, 10, 900, 0.8)
    x = np.rint(2 * x + 20)
    return RandomForestClassifier(50, max_depth=10, random_state=0).fit(x, y), x


def _nearly_all_features():
    x, y = clouds(300, 3, 500, 0.1)
    x[:, 7] = 0
    return ExtraTreesClassifier(30, random_state=0).fit(x, y), x


# name: (builder, options, what its plan or its leaf tables must say)
FORMS = {
    "lone tree": (_lone_tree, {}, {"as_branches": True}),
    "lone tree, compact": (_lone_tree, {"recipe": "compact"}, {"as_branches": False, "lanes": 1}),
    "straight": (lambda: _forest(9, 4, 5, 2), {}, {"is_straight": True, "keys_in_advance": True}),
    "straight, wide": (
        lambda: _forest(10, 4, 1500, 11),
        {},
        {"is_straight": True, "keys_in_advance": False},
    ),
    "stumps": (lambda: _forest(128, 1, 30, 10), {}, {"is_straight": True, "lanes": 128}),
    "complete": (lambda: _forest(131, 4, 9, 5), {}, {"subtree_depth": 0, "is_straight": False}),
    "one group": (lambda: _forest(3, None, 6, 3, 2500, 0.4), {}, {"lanes": 3}),
    "linked": (lambda: _forest(22, None, 8, 2, 600, 0.4), {}, {"linked": True, "form": "dense"}),
    "sparse": (lambda: _forest(15, 20, 400, 35, 700), {"recipe": "compact"}, {"form": "sparse"}),
    "sparse, mixed": (lambda: _forest(60, 14, 30, 24, 500), {}, {"error_bound": None, "words": 1}),
    "queued": (lambda: _forest(70, 5, 20, 37, 400), {}, {"form": "queued", "is_straight": False}),
    "queued, straight": (
        lambda: _forest(14, 4, 20, 38, 400),
        {},
        {"form": "queued", "is_straight": True},
    ),
    "narrow": (_counts, {}, {"linked": False, "narrow": True}),
    "packed, in place": (_nearly_all_features, {"dtcm": 8192}, {"linked": False, "narrow": False}),
    "compact": (lambda: _forest(14, 6, 40, 5), {"recipe": "compact"}, {"unrolled": 0}),
}


def _far_features():
    """Its feature numbers leave too few bits for links."""
    x, y = clouds(6, 3, 900, 0.3)
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    x = np.pad(x, ((0, 0), (4100, 0)))
    return RandomForestClassifier(7, min_samples_split=3, random_state=0).fit(x, y), x


def _some_lone_leaves():
    """Many bootstrap samples hold one class."""
    x, y = clouds(3, 1, 30)
    y[0] = 1
    return RandomForestClassifier(300, random_state=0).fit(x, y), x


def _one_versus_rest():
    x, y = clouds(5, 3)
    forest = RandomForestClassifier(12, max_depth=5, random_state=0)
    return OneVsRestClassifier(forest).fit(x, y), x


# name: (builder, what its C must hold)
FLASH_FORMS = {
    "flash, pure": (lambda: _forest(22, None, 8, 2, 600, 0.4), ["(void)found"]),
    "flash, lists": (lambda: _forest(14, 8, 400, 12, 300), ["model_entries", "model_slots"]),
    "flash, rows": (lambda: _forest(24, 3, 20, 14, 400), ["model_rounded"]),
    "flash, wide": (_far_features, ["split[2]"]),
    "flash, lone leaves": (_some_lone_leaves, []),
    "flash, one versus rest": (_one_versus_rest, []),
}
