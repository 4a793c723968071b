import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from tinysec.cli import main
from tinysec.ir.bundle import Bundle
from tinysec.support.errors import TinysecError


def export(*arguments):
    return CliRunner().invoke(main, ["export", *arguments], catch_exceptions=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_json_names_the_files_and_the_agreement(folder):
    result = json.loads(export("wine.pkl", "--data", "wine.csv", "-o", "out", "--json").stdout)
    assert (result["name"], result["agreement"]) == ("wine", 1.0)
    assert {"wine.h", "wine.c", "CMakeLists.txt", "manifest.json"} < set(result["files"])
    assert all((folder / "out" / name).is_file() for name in result["files"])


def test_without_data_it_says_that_nothing_was_measured(folder):
    result = export("wine.pkl", "--json")
    assert json.loads(result.stdout)["agreement"] is None
    assert "not measured" in result.stderr
    assert (folder / "wine" / "wine.h").is_file()


def test_it_needs_no_compiler_and_repeats_to_the_byte(folder, monkeypatch):
    monkeypatch.setenv("PATH", "")
    shutil.copy("wine.pkl", "other.pkl")
    export("wine.pkl", "--data", "wine.csv", "-o", "first")
    export("other.pkl", "--data", "wine.csv", "-o", "second", "--name", "wine")
    assert contents("first") == contents("second")


def test_a_new_export_replaces_only_the_old_one(folder):
    export("wine.pkl", "-o", "out")
    Path("out/notes.txt").write_text("mine")
    assert export("wine.pkl", "-o", "out", "--name", "renamed", "--force").exit_code == 0
    assert {"notes.txt", "renamed.c"} <= set(contents("out"))
    assert "wine.c" not in contents("out")


def test_a_users_file_is_never_replaced(folder):
    Path("CMakeLists.txt").write_text("mine")
    before = contents(".")
    result = export("wine.pkl", "-o", ".")
    assert result.exit_code == 1
    assert "CMakeLists.txt exists" in result.stderr
    assert contents(".") == before


def test_a_failed_write_leaves_the_earlier_export(folder, monkeypatch):
    export("wine.pkl", "-o", "out")
    before, rename = contents("out"), Path.replace

    def failing(source, target):
        if source.name == "new3":
            raise OSError(28, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    result = export("wine.pkl", "-o", "out", "--data", "wine.csv")
    assert (result.exit_code, contents("out")) == (1, before)
    assert "No space left" in result.stderr


@pytest.mark.parametrize(
    ("stem", "name"),
    [("2nd try (é)", "model_2nd_try_e"), ("features", "features_model"), ("干扰", "model")],
)
def test_a_stem_becomes_a_safe_name(folder, stem, name):
    shutil.copy("wine.pkl", f"{stem}.pkl")
    assert json.loads(export(f"{stem}.pkl", "--json").stdout)["name"] == name


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["missing.pkl"], 1, "missing.pkl"),
        (["wine.pkl", "--name", "a;b"], 1, "not a C identifier"),
        (["wine.pkl", "--name", "stdint"], 1, "system header"),
        (["wine.pkl", "-o", "wine.csv"], 1, "is a file"),
        (["wine.pkl", "--recipe", "int7"], 1, "no recipe"),
        (["wine.pkl", "--min-agreement", "99.5"], 2, "--min-agreement"),
        (["wine.pkl", "--max-latency", "50"], 2, "50us"),
    ],
)
def test_refusals_name_their_cause(folder, arguments, status, cause):
    result = export(*arguments)
    assert (result.exit_code, result.stdout) == (status, "")
    assert cause in result.stderr


def test_the_ir_prints(folder):
    shown = export("wine.pkl", "--data", "wine.csv", "--show-ir").stderr
    assert "Affine(weights=float64[3, 13]" in shown
    assert "Dense(weights=int16[2, 13]" in shown


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace('"version": 2', '"version": 3', 1), "Upgrade tinysec"),
        (lambda text: text[:200], "damaged"),
        (lambda text: text.replace('"name": "wine"', '"name": "a) b"'), "not a C identifier"),
    ],
)
def test_an_export_that_cannot_be_read_says_why(folder, change, cause):
    export("wine.pkl")
    manifest = Path("wine/manifest.json")
    manifest.write_text(change(manifest.read_text()))
    with pytest.raises(TinysecError, match=cause):
        Bundle.load(Path("wine"))
