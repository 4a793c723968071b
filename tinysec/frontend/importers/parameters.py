"""The parameters that the importers have heard of: each is compiled, refused, or only for fitting.

A new one is listed once its effect on predict and transform has been read in scikit-learn's source.
"""

from functools import cache
from inspect import signature
from typing import Any

AUDITED = (1, 10)

_ANY = "copy n_jobs random_state verbose"
_SOLVED = "class_weight fit_intercept max_iter tol"
_LOGISTIC = f"{_SOLVED} dual intercept_scaling penalty solver"
_SVC = """C break_ties cache_size class_weight coef0 decision_function_shape degree epsilon gamma
    kernel max_iter nu probability shrinking tol"""
_TREE = """categorical_features ccp_alpha class_weight criterion max_depth max_features
    max_leaf_nodes min_impurity_decrease min_samples_leaf min_samples_split
    min_weight_fraction_leaf monotonic_cst"""
_FOREST = f"""{_TREE} bootstrap estimator estimator_params max_samples n_estimators oob_score
    warm_start"""
_SEARCH = "cv error_score estimator pre_dispatch refit return_train_score scoring"
_HALVING = f"{_SEARCH} aggressive_elimination factor max_resources min_resources resource"

_KNOWN = {
    "LogisticRegression": f"{_LOGISTIC} C alpha l1_ratio warm_start",
    "LogisticRegressionCV": f"""{_LOGISTIC} Cs alphas cv l1_ratios refit scoring
        use_legacy_attributes""",
    "RidgeClassifier": f"{_SOLVED} alpha copy_X positive solver",
    "RidgeClassifierCV": """alpha_per_target alphas class_weight cv fit_intercept gcv_mode scoring
        store_cv_results""",
    "SGDClassifier": f"""{_SOLVED} alpha average early_stopping epsilon eta0 l1_ratio learning_rate
        loss n_iter_no_change penalty power_t shuffle validation_fraction warm_start""",
    "LinearSVC": f"{_SOLVED} C dual intercept_scaling loss multi_class penalty",
    "SVC": _SVC,
    "NuSVC": _SVC,
    "DecisionTreeClassifier": f"{_TREE} splitter",
    "ExtraTreeClassifier": f"{_TREE} splitter",
    "RandomForestClassifier": _FOREST,
    "ExtraTreesClassifier": _FOREST,
    "MLPClassifier": """activation alpha batch_size beta_1 beta_2 early_stopping epsilon
        hidden_layer_sizes learning_rate learning_rate_init loss max_fun max_iter momentum
        n_iter_no_change nesterovs_momentum power_t shuffle solver tol validation_fraction
        warm_start""",
    "StandardScaler": "with_mean with_std",
    "MinMaxScaler": "clip feature_range",
    "RobustScaler": "quantile_range unit_variance with_centering with_scaling",
    "MaxAbsScaler": "clip",
    "PCA": """iterated_power n_components n_oversamples power_iteration_normalizer svd_solver tol
        whiten""",
    "SimpleImputer": "add_indicator fill_value keep_empty_features missing_values strategy",
    "SelectKBest": "k score_func",
    "SelectPercentile": "percentile score_func",
    "SelectFpr": "alpha score_func",
    "SelectFdr": "alpha score_func",
    "SelectFwe": "alpha score_func",
    "GenericUnivariateSelect": "mode param score_func",
    "VarianceThreshold": "threshold",
    "SelectFromModel": "estimator importance_getter max_features norm_order prefit threshold",
    "RFE": "estimator importance_getter n_features_to_select step",
    "RFECV": "cv estimator importance_getter min_features_to_select scoring step",
    "SequentialFeatureSelector": "cv direction estimator n_features_to_select scoring tol",
    "Pipeline": "memory steps transform_input",
    "FeatureUnion": "transformer_list transformer_weights verbose_feature_names_out",
    "ColumnTransformer": """remainder sparse_threshold transformer_weights transformers
        verbose_feature_names_out""",
    "OneVsRestClassifier": "estimator",
    "GridSearchCV": f"{_SEARCH} param_grid",
    "RandomizedSearchCV": f"{_SEARCH} n_iter param_distributions",
    "HalvingGridSearchCV": f"{_HALVING} param_grid",
    "HalvingRandomSearchCV": f"{_HALVING} n_candidates param_distributions",
    "FunctionTransformer": """accept_sparse check_inverse feature_names_out func inv_kw_args
        inverse_func kw_args validate""",
    "AdaptiveThreshold": "alpha beta drift_db false_alarm_rate method window",
    "Spectrogram": "side",
    "SpectralSummary": "bands peak_bands profile ranks scales side",
    "Context": "columns restart scales",
    "TrafficFeatures": "hazardous",
}


@cache
def known(cls: type) -> frozenset[str]:
    return frozenset(f"{_ANY} {_KNOWN[cls.__name__]}".split())


def unheard_of(estimator: Any, base: type, from_newer_release: bool) -> list[str]:
    """The settings of unknown parameters that are not their defaults.

    A newer release's defaults cannot be looked up, so only None passes there.
    """
    settings = {
        name: value
        for name, value in vars(estimator).items()
        if name == name.strip("_") and name not in known(base)
    }
    parameters = signature(base).parameters if settings else {}
    return [
        f"{name}={value!r:.40}"
        for name, value in settings.items()
        if (name in parameters and repr(value) != repr(parameters[name].default))
        or (name not in parameters and from_newer_release and value is not None)
    ]
