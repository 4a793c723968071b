"""Write 0.1.0.tar.xz: what users could store with that release, and its answers.

Run it with commit 3f3f427 first on the path. The archive stands for files that exist in the
world, so never write it with a later commit:

    git worktree add ../released 3f3f427
    PYTHONPATH=../released python tests/released/write_fixtures.py
"""

import contextlib
import pickle
import re
import shutil
import tarfile
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from tinysec.assets import BOARDS
from tinysec.readers.tables import rows_for

import tinysec
from tinysec.cli import main
from tinysec.ir.graph import Record

BOARD = """\
version = 1
name = "flatsat"
base = "nucleo-h743zi2"

chip.stlink_board_ids = []
oscillator = { kind = "crystal", hz = 25_000_000 }
serial = { uart = "USART1", tx = "PA9", rx = "PA10", baud = 115_200 }
leds = { passed = "PE3", busy = "", failed = "" }
"""


def command(line):
    main(line.split(), standalone_mode=False)


def record(name, data):
    """``data`` is a file of rows. The answers go beside the export, as answers/NAME.npz."""
    compiled = tinysec.load(f"exports/{name}")
    bundle = compiled.bundle
    rows = rows_for(bundle.model, data).x
    index, scores = bundle.run(rows)
    labels = [str(label) for label in compiled.predict(data)]
    answers = {"index": index, "scores": scores, "float_index": bundle.expected(rows).index}
    np.savez(f"answers/{name}.npz", data=data, labels=labels, **answers)


def table(features, classes, rows=400):
    x, y = make_classification(
        rows, features, n_informative=5, n_redundant=0, n_classes=classes,
        n_clusters_per_class=1, class_sep=2, random_state=0,
    )  # fmt: skip
    return (np.round(8 * x) / 8 * 2.0 ** (np.arange(features) % 3)).astype("f4"), y


def forest(trees=4):
    return RandomForestClassifier(trees, max_depth=4, random_state=0)


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


def mlp(*layers, **options):
    return MLPClassifier(layers, max_iter=60, learning_rate_init=0.01, random_state=0, **options)


def classifiers():
    cmsis = {"backend": "cmsis-nn"}
    prepared = SimpleImputer(add_indicator=True), MinMaxScaler(clip=True), SelectKBest(k=7)
    # The estimator, its features and classes, and the options.
    cases = {
        "linear": (scaled(LogisticRegression()), 6, 3, {}),
        "shortcut": (scaled(LogisticRegression()), 6, 2, {}),
        "no_data": (scaled(LogisticRegression()), 6, 2, {"data": None}),
        "one_pass": (scaled(LogisticRegression()), 256, 6, {"recipe": "int16"}),
        "prepared": (make_pipeline(*prepared, LogisticRegression()), 8, 3, {}),
        "clamped": (scaled(PCA(3), MinMaxScaler(clip=True), LogisticRegression()), 6, 3, {}),
        "mlp": (scaled(mlp(7, 5)), 6, 3, {}),
        "mlp_int8": (scaled(mlp(16)), 128, 3, {"recipe": "int8", "min_agreement": 0.9}),
        "mlp_residual": (scaled(mlp(16)), 128, 3, {"recipe": "int8+4", "min_agreement": 0.9}),
        "mlp_int32": (scaled(mlp(6, activation="tanh")), 6, 3, {"recipe": "int32"}),
        "unscaled": (mlp(6), 6, 3, {"data": None, "recipe": "int32-free"}),
        "rbf": (scaled(SVC(probability=True, random_state=0)), 6, 3, {}),
        "poly": (scaled(SVC(kernel="poly", coef0=1)), 6, 2, {}),
        "forest": (forest(), 6, 3, {}),
        "pca_forest": (scaled(PCA(3), forest()), 6, 3, {}),
        "cmsis_s8": (scaled(mlp(8)), 6, 3, cmsis | {"recipe": "s8", "min_agreement": 0.9}),
        "cmsis_s16x2": (scaled(mlp(8)), 6, 3, cmsis | {"recipe": "s16x2"}),
        "budget": (forest(60), 6, 3, {"max_flash": "3KiB"}),
    }
    for name, (estimator, features, classes, options) in cases.items():
        x, y = table(features, classes)
        if name == "prepared":
            x[y == 0, 1] = np.nan
        rows = x[-24:].copy()
        rows[0] *= 1000  # out of range
        rows[1, 1], rows[2, 2] = np.nan, np.inf
        np.save(data := f"rows/{name}.npy", rows)
        if name in ("linear", "forest"):
            x = pd.DataFrame(x, columns=[f"level {i}" for i in range(features)])
            y = np.array(["clean", "jam", "spoof"])[y]
        estimator.fit(x, y)
        tinysec.compile(estimator, name=name, **{"data": x} | options).export(f"exports/{name}")
        record(name, data)


def detectors():
    command("simulate geo --scenario clean --samples 300 -o clean.csv")
    command("simulate geo --scenario irregular --seed 1 --samples 400 -o stream.csv")
    for method in ("robust", "paper"):
        command(f"detector calibrate clean.csv --method {method} -o {method}.json")
        command(f"detector run {method}.json stream.csv -o answers/{method}.csv")
        command(f"export {method}.json -o exports/{method}")
        record(method, "stream.csv")
    detector = tinysec.AdaptiveThreshold().fit(pd.read_csv("clean.csv")[["rss_dbm", "sjnr_db"]])
    Path("detector.pkl").write_bytes(pickle.dumps(detector))
    Path("clean.csv").unlink()


def iq_pipelines():
    command("simulate sparta -o patches.npz --patches 1500 --traffic")
    command("simulate sparta -o pass.sigmf-meta --patches 100 --seed 1")
    command("simulate sparta -o iq.npz --patches 100 --seed 2 --iq --traffic")
    command("train patches.npz --model best -o best.pkl")
    command("export best.pkl --data pass.sigmf-meta -o exports/best")
    with np.load("iq.npz") as simulated:
        x, y = simulated["X"], simulated["y"]
    rows = x[np.unique(y, return_index=True)[1][:4]]
    np.save("rows/best.npy", rows)
    record("best", "rows/best.npy")
    np.save(
        "answers/best_proba.npy", pickle.loads(Path("best.pkl").read_bytes()).predict_proba(rows)
    )

    x = x[:, : 2 * 8320]
    np.save("rows/iq.npy", rows[:, : x.shape[1]])
    raised = tinysec.Spectrogram(), SelectKBest(k=30), StandardScaler(), LogisticRegression()
    cases = {"iq_linear": raised, "iq_forest": (tinysec.Spectrogram(), forest())}
    for name, steps in cases.items():
        tinysec.compile(make_pipeline(*steps).fit(x, y), x, name=name).export(f"exports/{name}")
        record(name, "rows/iq.npy")
    for path in (Path("patches.npz"), Path("iq.npz"), *Path().glob("pass.*")):
        path.unlink()


def report_coverage():
    """Print each export's records, and those that none stores."""
    stored = set()
    for path in sorted(Path().glob("exports/*/model.npz")):
        tree = np.load(path)["tree.json"].decode()
        records = set(re.findall(r'"record": "(\w+)"', tree))
        flags = re.findall(r'"(\w+)": true', tree) + re.findall(r'"(residual|precise)": \{', tree)
        print(path.parent.name, *sorted(records - stored), *sorted(set(flags)))
        stored |= records
    print("Not stored:", *sorted(set(Record.registry) - stored))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    assert tinysec.__version__ == "0.1.0"
    archive = Path(__file__).resolve().with_name("0.1.0.tar.xz")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for folder in ("answers", "rows"):
            Path(folder).mkdir()
        Path("flatsat.toml").write_text(BOARD)
        shutil.copy(BOARDS / "nucleo-h743zi2" / "board.toml", "whole.toml")
        detectors()
        iq_pipelines()
        classifiers()
        report_coverage()
        with tarfile.open(archive, "w:xz", preset=9) as tar:
            for path in sorted(Path().iterdir()):
                tar.add(path, filter=anonymous)
