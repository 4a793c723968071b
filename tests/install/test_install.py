"""Install outside the checkout. Dependencies come from this environment, to keep it quick."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def installed(requirement, folder):
    """A function that runs Python in ``folder``, with that install first on its path."""
    site = folder / "site"
    subprocess.run([*PIP, "install", "--no-deps", "--target", site, requirement], check=True)

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    assets = Path(
        python("-c", "from tinysec.support.assets import BOARDS; print(BOARDS.parent)").strip()
    )
    assert assets.is_relative_to(site)
    return python, assets


def test_the_demo_runs_from_a_wheel(emulator, tmp_path):
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, CHECKOUT], check=True)
    python, _ = installed(next(tmp_path.glob("*.whl")), tmp_path)
    results = json.loads(python("site/bin/tinysec", "demo", "-o", "demo", "--json"))["results"]
    assert [(result["name"], result["backend"]) for result in results] == [
        (name, backend)
        for name in ("lr", "svm", "rf", "mlp")
        for backend in ("tinysec", "cmsis-nn")
    ]
    assert all(result["bit_exact"] and result["agreement"] >= 0.995 for result in results)
    for name in ("train.csv", "test.csv", "lr.pkl", "exports/mlp-tinysec/mlp.h"):
        assert (tmp_path / "demo" / name).is_file()


def test_a_git_url_installs_every_asset(require, tmp_path):
    require("git")
    if not (CHECKOUT / ".git").exists():
        pytest.skip("not a git checkout")
    python, assets = installed(f"git+{CHECKOUT.as_uri()}", tmp_path)
    listing = ["git", "ls-tree", "-r", "--name-only", "HEAD", "boards", "firmware", "templates"]
    committed = subprocess.check_output(listing, cwd=CHECKOUT, text=True).splitlines()
    assert committed
    assert [name for name in committed if not (assets / name).is_file()] == []
    assert "tools" in json.loads(python("site/bin/tinysec", "doctor", "--json"))
