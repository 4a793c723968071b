"""A peer that computed something else would make every ratio meaningless."""

import json
import re

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from tinysec.bench.cache import digest_of_logic
from tinysec.bench.harness import QemuProgram
from tinysec.bench.peers import build, peers_for
from tinysec.bench.peers.peer import CannotTake, Peer, PeerCode, Task
from tinysec.bench.suite.workloads import fit
from tinysec.frontend.importers import import_model
from tinysec.ir.types import Format
from tinysec.run.image.layout import lay_out
from tinysec.support.options import Options
from tinysec.targets.boards import load_board
from tinysec.targets.placement import Room

pytestmark = pytest.mark.usefixtures("emulator")

PEERS = {peer.name: peer for peer in peers_for(Format.FLOAT)}
BLOCKED = "float loop, blocked by hand"
ROOM = Room(100_000, 2_000_000)


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


def forest():
    return RandomForestClassifier(5, random_state=0)


def mlp(activation):
    return MLPClassifier((9, 7), activation, max_iter=150, learning_rate_init=0.01, random_state=0)


CASES = {
    "imputed": (make_pipeline(SimpleImputer(), *scaled(LogisticRegression())), 2, "CMSIS-NN int8"),
    "library products": (scaled(mlp("relu")), 3, "CMSIS-DSP float"),
    "tanh": (scaled(mlp("tanh")), 3, "CMSIS-NN int8"),
    "binary mlp": (scaled(mlp("relu")), 2, "emlearn float"),
    "logistic mlp": (scaled(mlp("logistic")), 3, BLOCKED),
    "rbf": (scaled(SVC()), 3, "float loop"),
    "binary rbf": (scaled(PCA(3), SVC()), 2, "m2cgen"),
    "poly": (scaled(PCA(3), SVC(kernel="poly", coef0=1)), 3, "m2cgen"),
    "scaled forest": (scaled(forest()), 3, "emlearn int16"),
    "loadable forest": (scaled(forest()), 3, "emlearn loadable"),
    "projected forest": (scaled(PCA(5), forest()), 3, "float loop"),
}


@pytest.mark.parametrize(("estimator", "classes", "peer"), CASES.values(), ids=CASES)
def test_a_peer_gives_scikit_learns_answers(table, estimator, classes, peer):
    rows, labels = table[0].copy(), table[1] % classes
    if isinstance(estimator[0], SimpleImputer):
        rows[::3, 2] = np.nan
    fit(estimator, rows[:120], labels[:120])
    task = Task(import_model(estimator), rows, Options(), ROOM._replace(zero_wait=0))
    built = next(build.builds(PEERS[peer], task))
    layout = lay_out(built.model_object, {}, load_board(), Options())
    program = QemuProgram(built.model_object, layout)
    for fixed_input in {False, built.fixed_input}:
        answers = program.answer(rows.view(np.uint8), fixed_input).answers.index
        least = 0.95 if built.fixed_input else 0.995
        assert np.mean(answers == estimator.predict(rows)) >= least


@pytest.mark.parametrize("peer", ["emlearn int16", "emlearn float"])
def test_every_build_agrees_and_the_hints_follow_the_training_rows(peer):
    rows = np.random.default_rng(0).normal(size=(200, 11)).astype(np.float32)
    labels = (rows[:, 0] > 1) + 2 * (rows[:, 10] > -1)
    estimator = DecisionTreeClassifier(random_state=0).fit(rows, labels)
    task = Task(import_model(estimator), rows, Options(), ROOM, clang=True)
    hints = re.findall(r"EXPECT\(\(features.*, (\d)\)\)", PEERS[peer].convert(task).source)
    tree = estimator.tree_
    left, right = (side[side >= 0] for side in (tree.children_left, tree.children_right))
    assert list(map(int, hints)) == list(tree.n_node_samples[left] >= tree.n_node_samples[right])
    for built in build.builds(PEERS[peer], task):
        layout = lay_out(built.model_object, {}, load_board(), Options())
        answers = QemuProgram(built.model_object, layout).answer(rows.view(np.uint8)).answers
        assert np.mean(answers.index == labels) > 0.98, built.settings


def test_cached_timings_outlive_a_renaming_but_not_a_changed_rule(tmp_path):
    def digest(text):
        (tmp_path / "rule.py").write_text(text)
        return digest_of_logic(tmp_path / "rule.py")

    first = digest('def wait(a, b):\n    "Old."\n    return a + 2 * b')
    assert first == digest('import os\ndef hold(x, y):\n    "New."\n    return x + 2 * y  # why')
    assert first != digest('def wait(a, b):\n    "Old."\n    return a + 3 * b')
    assert first != digest('def wait(a, b):\n    "Old."\n    return b + 2 * a')


def test_a_slow_compilation_is_stopped(linear, monkeypatch):
    steps = "\n".join(f"#define S{n + 1} S{n} S{n}" for n in range(20))
    source = (
        f"#define S0 x = x * x + *p;\n{steps}\nint f(int x, volatile int *p) {{ S20 return x; }}"
    )
    monkeypatch.setattr(build, "CPU_SECONDS", 1)
    task = Task(linear.bundle.model, linear.rows.x, Options(), ROOM)
    with pytest.raises(CannotTake, match="did not compile in 1 s"):
        next(build.builds(Peer("slow", lambda _: PeerCode(source)), task))


def test_compare(cli, files):
    errors = np.geterr()
    result = json.loads(cli("bench", "mlp", "--data", "rows.npz", "--compare", "--json").stdout)
    assert np.geterr() == errors
    peers = {peer["name"]: peer for peer in result["peers"]}
    assert "no neural networks" in peers["m2cgen"]["status"]
    assert peers["m2cgen"]["cycles"] is None
    for name in ("CMSIS-NN int8", "CMSIS-DSP float", "emlearn float", "float loop", BLOCKED):
        peer = peers[name]
        assert peer["status"] == "ok"
        assert peer["agreement"] > 0.95
        assert peer["flash_bytes"] == min(b["flash_bytes"] for b in peer["builds"]) > 13 * 15
        coldest = min(peer["builds"], key=lambda built: built["cycles_cold"])
        assert peer["cycles_cold"]["mean"] == coldest["cycles_cold"]
        assert peer["flash_bytes_cold"] == coldest["flash_bytes"]
        assert all(built["settings"].startswith("gcc") for built in peer["builds"])
        # The core starts at most one multiply a cycle, and none does over two MACs.
        assert peer["cycles"]["mean"] > (13 * 15 + 15 * 3) / 2
        assert (peer["cycles_fixed_input"] is not None) == (name == "CMSIS-NN int8")
    printed = cli("bench", "mlp", "--data", "rows.npz", "--compare").stdout
    lead = (
        peers["CMSIS-NN int8"]["cycles_fixed_input"]["mean"] / result["cycles_fixed_input"]["mean"]
    )
    assert f"{lead:.2f}x" in printed
