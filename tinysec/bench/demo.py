"""The four model families on scikit-learn's digits, through both backends."""

import io
import pickle
from contextlib import redirect_stderr
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from tinysec.bench.result import BenchResult
from tinysec.bench.run import require_tools, run_bench
from tinysec.bench.suite.workloads import fit
from tinysec.compiler import compile_model
from tinysec.run.cmsis_nn import source_tree
from tinysec.support import progress
from tinysec.support.errors import TinysecError
from tinysec.support.options import BACKENDS, Options

_TIMED_ROWS = 100


@dataclass(frozen=True)
class DemoRun:
    title: str
    format: str
    accuracy: float  # of the C, against the labels
    result: BenchResult


@dataclass(frozen=True)
class Demo:
    runs: list[DemoRun] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: dict[str, str | bytes] = field(default_factory=dict)


def _estimators() -> dict[str, tuple[str, Any]]:
    def scaled(estimator: Any) -> Any:
        return make_pipeline(StandardScaler(), estimator)

    return {
        "lr": ("logistic regression", scaled(LogisticRegression(max_iter=500))),
        "svm": ("linear SVM", scaled(LinearSVC(C=0.1, random_state=0))),
        "rf": ("forest of 40 trees", RandomForestClassifier(40, max_depth=10, random_state=0)),
        "mlp": ("MLP 64-32-10", scaled(MLPClassifier((32,), max_iter=100, random_state=0))),
    }


def run_demo(cmsis_nn: Path | None = None) -> Demo:
    require_tools()
    demo, backends = Demo(), list(BACKENDS)
    try:
        source_tree(cmsis_nn)
    except TinysecError as error:
        if cmsis_nn:
            raise
        demo.notes.append(f"Only the default backend is shown. {error}")
        backends.remove("cmsis-nn")

    digits = load_digits(as_frame=True).frame.rename(columns={"target": "label"}).astype(int)
    train, test = train_test_split(digits, random_state=0, stratify=digits["label"])
    demo.files.update(
        {"train.csv": train.to_csv(index=False), "test.csv": test.to_csv(index=False)}
    )
    labels, truth = train.pop("label"), test.pop("label").to_numpy()
    rows = test.to_numpy(np.float32)
    for name, (title, estimator) in _estimators().items():
        with progress.working(f"Training the {title}"):
            demo.files[f"{name}.pkl"] = pickle.dumps(fit(estimator, train, labels))
        for backend in backends:
            options = Options(name=name, backend=backend, cmsis_nn=cmsis_nn)
            with (
                progress.working(f"Benching the {title} on the {backend} backend"),
                redirect_stderr(io.StringIO()),
            ):
                bundle = compile_model(estimator, train.to_numpy(), options)
                result = run_bench(bundle, rows, options, timed_rows=_TIMED_ROWS)
            answers = bundle.model.classes[bundle.run(rows).index]
            accuracy = float(np.mean(answers == truth))
            demo.runs.append(DemoRun(title, bundle.program.format, accuracy, result))
            if backend == "cmsis-nn" and not bundle.manifest.details.get("cmsis_nn_sources"):
                demo.notes.append(f"CMSIS-NN has no kernel for the {title}, so both use ours.")
            folder = f"exports/{name}-{backend}"
            demo.files.update({f"{folder}/{file}": text for file, text in bundle.files().items()})
    return demo
