"""One small export of each family and kernel."""

import warnings
from functools import cache, partial

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

import tinysec
from tests.detector.streams import hostile, recording
from tests.forest.forests import FLASH_FORMS, FORMS, clouds
from tests.stream.signals import STEPS, training_rows
from tinysec.data.simulators.sparta.dataset import pass_rows
from tinysec.data.simulators.sparta.uplink import Scenario
from tinysec.training import threats

_ROWS = 12


def _table(*steps, features=13, classes=3, **options):
    x, y = clouds(features, classes, 120)
    return make_pipeline(*steps).fit(x, y), x, options


def _network(activation="relu", **options):
    network = MLPClassifier((22,), activation, learning_rate_init=0.02, tol=0.1, random_state=0)
    return _table(StandardScaler(), network, features=33, **options)


def _sparse():
    model, x, options = _table(LogisticRegression(), features=150, classes=9, recipe="int16")
    model[0].coef_ *= np.arange(150) // 16 == np.arange(9)[:, None]
    return model, x, options


def _forest(form):
    build, options, _ = FORMS[form]
    return *build(), options | {"placement": "board"}


def _stream(name):
    pipeline = make_pipeline(*STEPS[name]())
    rows, y = training_rows(pipeline[0].side)
    return pipeline.fit(rows, y), rows, {}


def _traffic():
    data = pass_rows(Scenario(), 0, iq=True, traffic=True)
    layout = threats.RowFormat(iq=True, traffic=True)
    steps = layout.spectrogram(), layout.summary(), *threats.traffic_steps(), StandardScaler()
    return make_pipeline(*steps, LogisticRegression()).fit(data.x, data.y), data.x, {}


def _patches():
    rows, y = training_rows()
    patches = tinysec.Spectrogram().transform(rows)
    steps = tinysec.SpectralSummary(), StandardScaler(), LogisticRegression()
    return make_pipeline(*steps).fit(patches, y), patches, {}


def _detector(*method):
    return tinysec.AdaptiveThreshold(*method).fit(recording()), hostile()[::20], {}


def _small(build):
    model, rows, options = build()
    return model, rows, options | {"optimize": "size", "placement": "flash"}


def _cmsis_nn(recipe):
    return _network(backend="cmsis-nn", recipe=recipe, min_agreement=0.5)


FAMILIES = {
    "two_classes": lambda: _table(StandardScaler(), LogisticRegression(), classes=2),
    "linear": lambda: _table(StandardScaler(), LogisticRegression()),
    "six_classes": lambda: _table(LogisticRegression(), features=256, classes=6, recipe="int16"),
    "sparse": _sparse,
    "lanes": lambda: _network(recipe="int8+4"),
    "wide": lambda: _network("tanh", recipe="int32"),
    "rbf": lambda: _table(StandardScaler(), SVC(break_ties=True)),
    "poly": lambda: _table(SimpleImputer(), MinMaxScaler(clip=True), SVC(kernel="poly")),
    "projected": lambda: _table(PCA(3), RandomForestClassifier(3, random_state=0)),
    "lone_tree": lambda: _forest("lone tree"),
    "straight": lambda: _forest("straight"),
    "linked": lambda: _forest("linked"),
    "compact": lambda: _forest("compact"),
    "queued": lambda: _forest("queued, straight"),
    "flash_rows": lambda: (*FLASH_FORMS["flash, rows"][0](), {}),
    "flash_lists": lambda: (*FLASH_FORMS["flash, lists"][0](), {}),
    "large_forest": lambda: _forest("queued"),
    "robust": _detector,
    "paper": lambda: _detector("paper"),
    "patches": _patches,
    "iq": lambda: _stream("fused"),
    "traffic": _traffic,
}
SMALL = ("linear", "sparse", "wide", "rbf", "poly", "projected", "linked", "robust", "iq")
FAMILIES |= {f"small_{name}": partial(_small, FAMILIES[name]) for name in SMALL}
FAMILIES["small_relu"] = lambda: _network(optimize="size", recipe="int10", min_agreement=0.9)
CMSIS_NN = {recipe: lambda r=recipe: _cmsis_nn(r) for recipe in ("s8", "s16", "s16x2")}


@cache
def family(name):
    """Its export, and rows for it: ordinary ones, then one far out of range and one of NaN."""
    with warnings.catch_warnings(action="ignore"):
        model, rows, options = (FAMILIES | CMSIS_NN)[name]()
    if isinstance(model, tinysec.AdaptiveThreshold):
        return tinysec.compile(model, name=name, **options).bundle, rows.astype(np.float32)
    bundle = tinysec.compile(model, data=rows, name=name, **options).bundle
    if rows.shape[1] > 4000:
        return bundle, rows[:1].astype(np.float32)
    rows = rows[:_ROWS].astype(np.float32)
    rows[-2:] *= np.float32([[1000], [np.nan]])
    return bundle, rows
