import json

import numpy as np
import pytest
from click.testing import CliRunner

from tinysec.cli import main
from tinysec.studies.geo import published
from tinysec.studies.geo.scores import Confusion, StreamScores


def test_scores_and_delays():
    jammed = np.array([0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 0, 0])
    alarms = np.array([1, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 0])
    streams = StreamScores.of([(jammed, alarms), (np.zeros(3, int), np.zeros(3, int))])
    assert streams.total == Confusion(tn=7, fp=3, fn=3, tp=2)
    assert (streams.detection_delay, streams.release_delay) == (1.5, 1.0)
    assert streams.values("recall") == [0.4]


def test_the_implied_counts_give_the_published_rates():
    found = published.THRESHOLD
    rates = [found.accuracy, found.precision, found.recall, found.clean.precision, found.clean.f1]
    assert rates == pytest.approx([0.9589, 0.9720, 0.9457, 0.9462, 0.9590], abs=1e-4)


def test_quick_study(tmp_path, emulator):
    arguments = ["study", "geo", "-o", str(tmp_path), "--quick"]
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    results = json.loads((tmp_path / "results.json").read_text())
    accuracy = results["accuracy"]
    assert accuracy["static_rf"] < accuracy["paper"] == pytest.approx(0.9589, abs=0.03)
    assert accuracy["rf"] < accuracy["pca_rf"] < accuracy["scaled_rf"]
    assert accuracy["robust"] >= 0.99
    assert all(cost["bit_exact"] for cost in results["cost"].values())
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 10
    assert "published 95.89" in page
