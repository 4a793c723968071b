"""The classes that tinysec compiles, by the name that a pickle gives them."""

# Each value names a module of this package and a function in it, imported on first use.
_CLASSIFIERS = {
    "sklearn.linear_model._logistic.LogisticRegression": "linear:import_logistic",
    "sklearn.linear_model._logistic.LogisticRegressionCV": "linear:import_logistic",
    "sklearn.linear_model._ridge.RidgeClassifier": "linear:import_linear",
    "sklearn.linear_model._ridge.RidgeClassifierCV": "linear:import_linear",
    "sklearn.linear_model._stochastic_gradient.SGDClassifier": "linear:import_sgd",
    "sklearn.svm._classes.LinearSVC": "linear:import_linear",
    "sklearn.svm._classes.SVC": "svm:import_svc",
    "sklearn.svm._classes.NuSVC": "svm:import_svc",
    "sklearn.tree._classes.DecisionTreeClassifier": "trees:import_trees",
    "sklearn.tree._classes.ExtraTreeClassifier": "trees:import_trees",
    "sklearn.ensemble._forest.RandomForestClassifier": "trees:import_trees",
    "sklearn.ensemble._forest.ExtraTreesClassifier": "trees:import_trees",
    "sklearn.neural_network._multilayer_perceptron.MLPClassifier": "mlp:import_mlp",
}
_STEPS = {
    "sklearn.preprocessing._data.StandardScaler": "steps:import_standard",
    "sklearn.preprocessing._data.MinMaxScaler": "steps:import_min_max",
    "sklearn.preprocessing._data.RobustScaler": "steps:import_robust",
    "sklearn.preprocessing._data.MaxAbsScaler": "steps:import_max_abs",
    "sklearn.decomposition._pca.PCA": "steps:import_pca",
    "sklearn.impute._base.SimpleImputer": "steps:import_imputer",
}
_SELECTORS = dict.fromkeys(
    (
        "sklearn.feature_selection._univariate_selection.SelectKBest",
        "sklearn.feature_selection._univariate_selection.SelectPercentile",
        "sklearn.feature_selection._univariate_selection.SelectFpr",
        "sklearn.feature_selection._univariate_selection.SelectFdr",
        "sklearn.feature_selection._univariate_selection.SelectFwe",
        "sklearn.feature_selection._univariate_selection.GenericUnivariateSelect",
        "sklearn.feature_selection._variance_threshold.VarianceThreshold",
        "sklearn.feature_selection._from_model.SelectFromModel",
        "sklearn.feature_selection._rfe.RFE",
        "sklearn.feature_selection._rfe.RFECV",
        "sklearn.feature_selection._sequential.SequentialFeatureSelector",
    ),
    "steps:import_selector",
)
_WRAPPERS = {
    "sklearn.pipeline.Pipeline": "wrappers:import_pipeline",
    "sklearn.pipeline.FeatureUnion": "wrappers:import_union",
    "sklearn.compose._column_transformer.ColumnTransformer": "wrappers:import_columns",
    "sklearn.multiclass.OneVsRestClassifier": "one_vs_rest:import_one_vs_rest",
    **dict.fromkeys(
        (
            "sklearn.model_selection._search.GridSearchCV",
            "sklearn.model_selection._search.RandomizedSearchCV",
            "sklearn.model_selection._search_successive_halving.HalvingGridSearchCV",
            "sklearn.model_selection._search_successive_halving.HalvingRandomSearchCV",
        ),
        "wrappers:import_search",
    ),
}
# What a fitted ColumnTransformer holds in place of "passthrough".
_IDENTITY = "sklearn.preprocessing._function_transformer.FunctionTransformer"

IMPORTERS = {
    **_CLASSIFIERS,
    **_STEPS,
    **_SELECTORS,
    **_WRAPPERS,
    _IDENTITY: "steps:import_identity",
    # Our own estimators.
    "tinysec.estimators.detector.AdaptiveThreshold": "own:import_detector",
    "tinysec.estimators.spectrogram.Spectrogram": "own:import_transformer",
    "tinysec.estimators.spectrogram.SpectralSummary": "own:import_transformer",
    "tinysec.estimators.spectrogram.Context": "own:import_transformer",
    "tinysec.estimators.traffic.TrafficFeatures": "own:import_transformer",
}

_GROUPS = {"classifiers": _CLASSIFIERS, "steps": _STEPS | _SELECTORS, "wrappers": _WRAPPERS}
SUPPORTED = "\n".join(
    f"Supported {title}: {', '.join(path.rpartition('.')[2] for path in group)}."
    for title, group in _GROUPS.items()
)
