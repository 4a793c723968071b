"""What the names in a model file may stand for."""

import re

from tinysec.frontend.importers.registry import IMPORTERS

# Containers and helpers that a fitted estimator needs in order to predict.
_HELPERS = {
    *(f"builtins.{name}" for name in ("bool", "bytearray", "bytes", "complex", "dict", "float")),
    *(f"builtins.{name}" for name in ("frozenset", "int", "list", "object", "range", "set")),
    *(f"builtins.{name}" for name in ("slice", "str", "tuple")),
    *(f"numpy.{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *(f"numpy.{name}" for name in ("bool", "dtype", "float16", "float32", "float64")),
    *(
        f"scipy.sparse._{form}.{form}_{kind}"
        for form in ("csr", "csc")
        for kind in ("array", "matrix")
    ),
    "collections.OrderedDict",
    "collections.defaultdict",
    "pandas._libs.missing.NA",
    "pandas.api.typing.NA",
    "pandas.NA",
    "sklearn.impute._base.MissingIndicator",
    "sklearn.preprocessing._label.LabelBinarizer",
    "sklearn.preprocessing._label.LabelEncoder",
    "sklearn.utils._bunch.Bunch",
    # A tree with categorical features prepares its rows with these.
    "sklearn.preprocessing._encoders.OrdinalEncoder",
    "sklearn.utils.validation.check_array",
    # SelectFromModel asks these for their importances.
    "sklearn.ensemble._forest.ExtraTreesRegressor",
    "sklearn.ensemble._forest.RandomForestRegressor",
    "sklearn.ensemble._gb.GradientBoostingClassifier",
    "sklearn.ensemble._weight_boosting.AdaBoostClassifier",
    "sklearn.tree._classes.DecisionTreeRegressor",
    "sklearn.tree._classes.ExtraTreeRegressor",
}

# What training leaves behind: scorers, splitters, search spaces, generators, column lists.
# Also what people store beside a model: dates, paths, tables of results.
# These are never imported or called; an inert stand-in takes their place.
LEFTOVERS = re.compile(
    r"""sklearn(\.\w+)*\._?[A-Z]\w*
    | sklearn\.(metrics|feature_selection|_loss|linear_model\._sgd_fast)(\.\w+)+
    | _loss\.\w+
    | scipy\.stats(\.\w+)+
    | numpy\.(random|ma)(\.\w+)+ | numpy\.(ndarray|matrix|memmap|number|floating|integer)
    | pandas\.(core\.(indexes|arrays|dtypes|frame|series|internals)|arrays|_libs)(\.\w+)+
    | pandas\.(\w*Index|\w+Dtype|DataFrame|Series|Categorical|Timestamp)
    | (datetime|zoneinfo|pathlib|decimal|uuid)(\.\w+)+
    | pyarrow\.lib\.(_restore_array|py_buffer|type_for_alias)
    | sklearn\.compose\._column_transformer\.make_column_selector
    | functools\.partial | numpy\.vectorize | builtins\.getattr
    """,
    re.VERBOSE,
)


LOADED = {*IMPORTERS, *_HELPERS}  # the only names that are ever imported
_BY_NAME = {path.rpartition(".")[2]: path for path in LOADED if path.startswith("sklearn.")}


def current(path: str) -> str:
    """Private modules move between releases, and the names in them stay."""
    if path.startswith("sklearn."):
        return _BY_NAME.get(path.rpartition(".")[2], path)
    path = re.sub(r"^scipy\.sparse\.(cs[rc])\.", r"scipy.sparse._\1.", path)
    return re.sub(r"^numpy\.bool_$", "numpy.bool", path.replace("numpy.core.", "numpy._core."))
