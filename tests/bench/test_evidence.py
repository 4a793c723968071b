import hashlib
import pickle
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from tinysec.bench import evidence, run_bench
from tinysec.report.evidence import render

pytestmark = pytest.mark.usefixtures("emulator")

LABELS = ["<script>alert(1)</script>", "<img src=x onerror=alert(1)>", "a & $b^{$"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_keeps_labels_as_text(cli, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(table[0][:, :4], columns=["<b>x</b>", "y", "z", "w"])
    labels = np.array(LABELS)[table[1]]
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(LogisticRegression().fit(frame, labels)))
    frame.assign(label=labels).to_csv("rows.csv", index=False)
    data = ("--data", "rows.csv", "--label", "label")
    assert cli("export", "m.pkl", *data).exit_code == 0
    assert cli("bench", "m", *data, "--report", "page.html", "--no-compare").exit_code == 0

    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "b"}
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert all(label in page.text for label in LABELS)
    assert f"caught {evidence.FLIPS} of the {evidence.FLIPS}" in page.text
    assert hashlib.sha256((tmp_path / "m/m.c").read_bytes()).hexdigest() in page.text
    assert "-mcpu=cortex-m7" in page.text


def test_a_flip_changes_the_answers_that_it_should(linear, table):
    gathered = evidence.gather(linear.bundle, table[0], linear.options, flips=20)
    assert all(upset.caught for upset in gathered.upsets)
    changed = [upset.changed for upset in gathered.upsets]
    assert 0 in changed  # a low bit
    assert max(filter(None, changed)) > 0

    point = {"latency_us": 9.0, "flash_bytes": 900, "score": 0.9, "agreement": 1.0}
    point |= {"means": "<i>narrower</i>", "fits": True, "passes": True}
    search = {"max_latency_us": 10, "max_flash": None, "judged_on": "Judged.", "labelled": True}
    search |= {"original": point, "points": [point], "chosen": 0, "classes": []}
    manifest = replace(linear.bundle.manifest, details={"search": search})
    result = run_bench(linear.bundle, table[0], timed_rows=2)
    html = render(
        replace(linear.bundle, manifest=manifest),
        result,
        gathered,
        table[0],
        table[1],
        table[1],
        "tinysec",
    )
    assert "The models that the search tried" in html
    assert "i" not in Page(html).tags


@pytest.mark.parametrize("target", ["rows.npz", "mlp/manifest.json"])
def test_the_page_never_replaces_an_input(cli, files, target):
    before = (files / target).read_bytes()
    result = cli("bench", "mlp", "--data", "rows.npz", "--report", target)
    assert result.exit_code == 1
    assert "also an input" in result.stderr
    assert (files / target).read_bytes() == before
