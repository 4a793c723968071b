import json
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from tinysec.cli import main
from tinysec.data.simulators.sparta.schedule import CLASSES
from tinysec.studies import jobs
from tinysec.studies.sparta import models, plan, scoring, theory
from tinysec.training.scores import Scores

TINY = plan.SpartaPlan(
    seeds=1,
    small=plan.Size(2, 1),
    large=plan.Size(16, 4),
    test_passes=2,
    stress_passes=1,
    severities=(1,),
    sweep=False,
    hidden=(4,),
    trees=25,
)


@pytest.fixture(scope="module")
def study(emulator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "QUICK", TINY)
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        # Building twelve images takes a minute, so one stands for them all.
        timed, cost = [], models.cost
        patch.setattr(models, "cost", lambda *job: (timed or timed.append(cost(*job)) or timed)[0])
        result = CliRunner().invoke(main, ["study", "sparta", "--quick", "-o", str(folder)])
    assert result.exit_code == 0, result.output
    return json.loads((folder / "results.json").read_text()), (folder / "report.html").read_text()


@pytest.mark.xdist_group("sparta")
def test_results_hold_every_model_and_follow_from_its_confusion_matrix(study):
    results, _ = study
    assert {"lr", "svm", "rf", "mlp", "best"} <= set(results["models"])
    assert results["models"] == results["profiles"]["literal"] != results["profiles"]["stealth"]
    for model in results["models"].values():
        matrix = np.array(model["confusion"])
        assert matrix.sum() == 100 and model["accuracy"] == pytest.approx(matrix.trace() / 100)
        assert list(model["f1"]) == list(CLASSES) and model["latency_us"] > 1
        low, high = model["intervals"]["accuracy"]
        assert low <= model["accuracy"] <= high and model["agreement"] >= 0.97
    assert results["models"]["best"]["macro_f1"] > results["models"]["lr"]["macro_f1"] + 0.1


@pytest.mark.xdist_group("sparta")
def test_the_page_is_whole_and_self_contained(study):
    results, html = study
    assert html.count('src="data:image/png') == 6 and not re.search(r'(src|href)="[^d#]', html)
    wanted = ["literal profile", "stealth profile", "paper 0.940", "paper 0.42", "VC dimension"]
    wanted += ["Lipschitz", "Margin", "MACs", "depend on the simulated attacker", "modelled"]
    assert [text for text in wanted if text not in html] == []
    assert f"{results['models']['best']['macro_f1']:.3f}" in html


def test_no_pass_serves_two_uses():
    assert (
        plan.FIRST_TEST_PASS + plan.QUICK.test_passes + plan.FULL.test_passes
        < plan.FIRST_SMALL_PASS
    )
    assert plan.FIRST_SMALL_PASS + sum(plan.FULL.small) < plan.FIRST_LARGE_PASS


def test_intervals_widen_when_errors_come_in_whole_passes():
    def width(wrong_by_pass):
        matrices = np.array([[[[50 - wrong, wrong], [0, 0]] for wrong in wrong_by_pass]])
        return np.ptp(np.percentile(Scores.of(scoring.resampled(matrices)).accuracy, [2.5, 97.5]))

    assert width([10] * 100) == 0
    assert width([50] * 20 + [0] * 80) == pytest.approx(2 * 1.96 * 0.04, rel=0.15)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classifier", [LogisticRegression(), MLPClassifier((8,), random_state=0)])
def test_no_answer_changes_within_the_safe_radius(classifier):
    rng = np.random.default_rng(0)
    y, scale = rng.integers(3, size=90), np.array([0.1, 1, 10])
    x = rng.normal(3 * np.eye(3)[y])
    radius = theory.analyse(classifier.fit(x, y), scale, x[:1]).safe_radius
    steps = rng.normal(size=(5000, 3))
    steps *= radius / np.linalg.norm(steps, axis=1, keepdims=True) / scale
    assert len(set(classifier.predict(x[0] + 0.999 * steps))) == 1
    if hasattr(classifier, "coef_"):  # there the bound is tight
        assert len(set(classifier.predict(x[0] + 1.05 * steps))) > 1


def test_an_interrupted_run_resumes(tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    calls = []

    def square(n, stop=None):
        if n == stop:
            raise KeyboardInterrupt
        calls.append(n)
        return n * n

    def run(settings, stop=None):
        with jobs.running(tmp_path, settings, None) as runner:
            return runner.run("Squaring", {n: partial(square, n, stop) for n in range(4)})

    with pytest.raises(KeyboardInterrupt):
        run(TINY, stop=2)
    run(replace(TINY, seeds=2))  # other settings share nothing
    assert run(TINY) == {0: 0, 1: 1, 2: 4, 3: 9}
    run(TINY)  # a finished run leaves nothing behind
    assert calls == [0, 1, 0, 1, 2, 3, 2, 3, 0, 1, 2, 3]


def test_dask_gives_the_local_results(tmp_path):
    from distributed import LocalCluster

    work = {"fit": partial(models.train, TINY, plan.Run(0, "stealth", "best_small"))}
    cluster = LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, jobs.running(tmp_path, TINY, cluster.scheduler_address) as runner:
        remote = runner.run("Fitting", work)["fit"]
        assert cluster.scheduler.n_tasks >= 1
    assert remote.bundle.sources == work["fit"]().bundle.sources
