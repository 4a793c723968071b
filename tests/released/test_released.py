"""What users stored with 0.1.0 opens whole, and gives the answers that it gave then."""

import json
import pickle
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import tinysec
from tests.host import STRICT, run_on_host
from tinysec.cli import main
from tinysec.data.tables import rows_for
from tinysec.ir.bundle import Bundle
from tinysec.run import renode
from tinysec.support.assets import FIRMWARE
from tinysec.support.errors import TinysecError
from tinysec.targets.boards import load_board

ARCHIVE = Path(__file__).with_name("0.1.0.tar.xz")
with tarfile.open(ARCHIVE) as archive:
    EXPORTS = [Path(n).parent.name for n in archive.getnames() if n.endswith("/manifest.json")]
BENCHED = ("shortcut", "mlp", "one_pass", "pca_forest", "cmsis_s16x2", "robust", "best")


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)


def run(line):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def recorded(name):
    with np.load(f"answers/{name}.npz") as answers:
        return str(answers["data"]), dict(answers)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_the_same_bits(name):
    compiled, (data, then) = tinysec.load(f"exports/{name}"), recorded(name)
    assert [str(label) for label in compiled.predict(data)] == then["labels"].tolist()
    rows = rows_for(compiled.bundle.model, data).x
    now, answered = compiled.bundle.run(rows), then["index"] >= 0
    np.testing.assert_array_equal(now.index, then["index"])
    np.testing.assert_array_equal(now.scores[answered], then["scores"][answered])
    np.testing.assert_array_equal(compiled.bundle.expected(rows).index, then["float_index"])
    assert compiled.bundle.sample_rows(2).shape == (2, rows.shape[1])


@pytest.mark.parametrize(
    "name", [n if n in BENCHED else pytest.param(n, marks=pytest.mark.slow) for n in EXPORTS]
)
def test_an_export_runs_on_the_emulator(name, emulator):
    data, then = recorded(name)
    result = json.loads(run(f"bench exports/{name} --data {data} --json").stdout)
    assert (result["bit_exact"], result["rows"]) == (True, len(then["index"]))


@pytest.mark.parametrize("name", EXPORTS)
def test_the_migrated_manifest_describes_the_stored_header(name):
    bundle = Bundle.load(Path("exports", name))
    header = " ".join(bundle.sources[f"{bundle.manifest.name}.h"].split())
    for entry in bundle.manifest.interface.entry_points:
        assert entry.prototype in header
    bundle.write(Path("copy"))
    assert json.loads(Path("copy/manifest.json").read_text())["version"] == 2
    assert Bundle.load(Path("copy")).manifest == bundle.manifest


@pytest.mark.parametrize("name", ["shortcut", "robust", "best"])
def test_cmake_alone_builds_the_same_firmware_from_both_formats(name, emulator):
    Bundle.load(Path("exports", name)).write(Path("copy"))
    images = []
    for number, export in enumerate((Path("exports", name), Path("copy"))):
        folder = f"build{number}"
        configure = ["-S", FIRMWARE, "-B", folder, f"-DTINYSEC_EXPORT={export.resolve()}"]
        for arguments in (configure, ["--build", folder]):
            subprocess.run(["cmake", *arguments], check=True)
        images.append(Path(folder, "firmware.bin").read_bytes())
    assert images[0] == images[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shortcut", "robust"])
def test_an_export_validates_on_its_firmware(name, emulator):
    try:
        renode.find()
    except TinysecError:
        pytest.skip("needs Renode")
    line = f"validate exports/{name} --data {recorded(name)[0]} --emulator renode --rows 200 --json"
    result = json.loads(run(line).stdout)
    assert result["bit_exact"]
    assert result["firmware"]["kind"] == {"shortcut": "classifier", "robust": "detector"}[name]


def test_an_export_is_written_out_again_whole():
    tinysec.load("exports/rbf").export("copy")
    data, then = recorded("rbf")
    ran = run_on_host(tinysec.load("copy").bundle, np.load(data), flags=STRICT)
    np.testing.assert_array_equal(ran.index, then["index"])


def test_a_new_export_keeps_a_backup_of_the_old_one():
    with Path("exports/robust/CMakeLists.txt").open("a") as file:
        file.write("add_executable(app main.c)\n")
    assert "backup-1" in run("export robust.json -o exports/robust").stderr
    assert "main.c" in Path("exports/robust/backup-1/CMakeLists.txt.bak").read_text()


@pytest.mark.parametrize("method", ["robust", "paper"])
def test_a_detector_file_raises_the_same_alarms(method):
    then = pd.read_csv(f"answers/{method}.csv")["alarm"]
    assert 0 < then.mean() < 1
    run(f"detector run {method}.json stream.csv -o alarms.csv")
    assert pd.read_csv("alarms.csv")["alarm"].tolist() == then.tolist()
    assert tinysec.compile(f"{method}.json").predict_index("stream.csv").tolist() == then.tolist()


def test_a_pickled_detector_raises_the_same_alarms():
    detector = pickle.loads(Path("detector.pkl").read_bytes())
    alarms = detector.predict(pd.read_csv("stream.csv")[["rss_dbm", "sjnr_db"]])
    assert alarms.tolist() == pd.read_csv("answers/robust.csv")["alarm"].tolist()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_trained_iq_pipeline_predicts_and_compiles():
    data, then = recorded("best")
    pipeline = pickle.loads(Path("best.pkl").read_bytes())
    proba = pipeline.predict_proba(np.load(data))
    np.testing.assert_allclose(proba, np.load("answers/best_proba.npy"), atol=1e-4)
    assert tinysec.compile("best.pkl").predict(data).tolist() == then["labels"].tolist()


def test_board_files_open_and_build(emulator):
    assert load_board(Path("whole.toml")).memories["flash"].size == 2 << 20
    assert load_board(Path("flatsat.toml")).oscillator.hz == 25_000_000
    built = json.loads(run("build exports/linear --board flatsat.toml -o fw --json").stdout)
    assert built["board"] == "flatsat"
    assert Path("fw/firmware.bin").stat().st_size > 0
