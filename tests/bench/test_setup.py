import json

import pytest

from tinysec.bench import demo
from tinysec.run import cmsis_nn
from tinysec.support.errors import TinysecError


def test_doctor_finds_the_tools(cli, emulator):
    found = json.loads(cli("doctor", "--json").stdout)
    assert found["ready"]
    assert "QEMU" in next(t["version"] for t in found["tools"] if t["name"] == "qemu-system-arm")


def test_doctor_says_how_to_install_what_is_missing(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    printed = cli("doctor").stdout
    assert "To get qemu-system-arm: " in printed
    assert "To get newlib: " in printed
    assert "Ready" not in printed


def test_a_folder_that_is_not_cmsis_nn(tmp_path):
    with pytest.raises(TinysecError, match="not a CMSIS-NN tree"):
        cmsis_nn.source_tree(tmp_path)


def test_the_demo_without_cmsis_nn_says_why(cli, emulator, tmp_path, monkeypatch):
    monkeypatch.setattr("tinysec.run.pinned.cache_dir", lambda _name: tmp_path)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    first = dict(list(demo._estimators().items())[:1])
    monkeypatch.setattr(demo, "_estimators", lambda: first)
    shown = json.loads(cli("demo", "--json").stdout)
    assert [result["backend"] for result in shown["results"]] == ["tinysec"]
    assert "Cannot download the CMSIS-NN" in shown["notes"][0]
