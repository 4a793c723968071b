"""No command loses what a user keeps in its output folder."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import tinysec
from tinysec.cli import main
from tinysec.support.files import LEDGER, OutputFolder

pytestmark = pytest.mark.usefixtures("folder")
EDIT = b"\nadd_executable(app main.c)\n"


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def contents(folder="out"):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def edit(path):
    with Path(path).open("ab") as file:
        file.write(EDIT)


def forget_hashes():
    ledger = Path("out", LEDGER)
    names = {kind: list(files) for kind, files in json.loads(ledger.read_text())["files"].items()}
    ledger.write_text(json.dumps({"version": 1, "files": names}))


def assert_refused(line, *causes):
    before, result = contents(), run(line)
    assert (result.exit_code, contents()) == (1, before)
    assert all(cause in result.stderr for cause in causes), result.stderr
    assert " ..." not in result.stderr  # no work had begun


@pytest.mark.parametrize("older", [False, True])
def test_a_second_model_needs_force(older):
    run("export wine.pkl --name jam -o out")
    if older:
        forget_hashes()
    assert_refused("export wine.pkl --name spoof -o out --max-flash 4KiB", "jam.c", "--force")
    assert run("export wine.pkl --name spoof -o out --force").exit_code == 0
    assert [path.name for path in Path("out").rglob("*.c")] == ["spoof.c"]
    assert ("backup-1/jam.c.bak" in contents()) == older


def test_an_emptied_folder_takes_any_name():
    run("export wine.pkl --name jam -o out")
    for path in Path("out").glob("[!.]*"):
        path.unlink()
    assert run("export wine.pkl --name spoof -o out").exit_code == 0


@pytest.mark.parametrize("name", ["CMakeLists.txt", "wine.c", "wine.h", "model.npz"])
def test_an_edited_file_needs_force(name):
    run("export wine.pkl -o out")
    fresh = contents()
    edit(f"out/{name}")
    assert_refused("export wine.pkl -o out", name, "--force")
    assert run("export wine.pkl -o out --force").exit_code == 0
    assert contents() == fresh


def test_the_same_name_replaces_its_export_whatever_the_line_endings():
    run("export wine.pkl --data wine.csv -o expected")
    run("export wine.pkl -o out")
    for name, content in contents().items():
        if name != "model.npz":
            Path("out", name).write_bytes(content.replace(b"\n", b"\r\n"))
    Path("out/wine.h").unlink()
    assert run("export wine.pkl --data wine.csv -o out").exit_code == 0
    assert contents() == contents("expected")


def test_force_in_python(wine):
    tinysec.compile(wine.model, name="jam").export("out")
    spoof = tinysec.compile(wine.model, name="spoof")
    with pytest.raises(tinysec.TinysecError, match="force=True"):
        spoof.export("out")
    spoof.export("out", force=True)
    assert tinysec.load("out").options.name == "spoof"


def test_force_spares_what_tinysec_did_not_write():
    Path("out").mkdir()
    Path("out/CMakeLists.txt").write_text("mine")
    assert_refused("export wine.pkl -o out --force", "CMakeLists.txt exists")


def test_an_older_folder_gets_a_new_backup_each_time():
    run("export wine.pkl -o out")
    fresh, backups = contents(), {}
    for number, name in enumerate(["wine.c", "CMakeLists.txt"], 1):
        forget_hashes()
        edit(f"out/{name}")
        assert f"backup-{number}" in run("export wine.pkl -o out").stderr
        backups[f"backup-{number}/{name}.bak"] = fresh[name] + EDIT
        assert contents() == fresh | backups


def test_one_kind_does_not_vouch_for_the_older_files_of_another():
    OutputFolder(Path("out"), "build").write({"board/board.h": "old"})
    forget_hashes()
    run("export wine.pkl -o out")
    OutputFolder(Path("out"), "build").write({"board/board.h": "new"})
    assert contents()["backup-1/board/board.h.bak"] == b"old"


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"version": 3}', "newer tinysec"), ("<<<<<<< HEAD", "damaged"), ("[]", "damaged")],
)
def test_a_ledger_that_cannot_be_read(text, cause):
    run("export wine.pkl -o out")
    Path("out", LEDGER).write_text(text)
    assert_refused("export wine.pkl -o out --force", cause)


def test_an_export_and_its_firmware_share_a_folder(emulator):
    run("export wine.pkl -o out")
    edit("out/notes.txt")
    for line in ("build out -o out", "export wine.pkl --data wine.csv -o out", "build out -o out"):
        assert run(line).exit_code == 0
    edit("out/board/board.h")
    assert_refused("build out -o out", "board.h", "--force")
    assert run("build out -o out --force").exit_code == 0
    assert EDIT not in contents()["board/board.h"]
    assert {"wine.c", "firmware.elf", "notes.txt"} < set(contents())


@pytest.mark.parametrize(
    ("command", "kind", "name"),
    [
        ("demo", "demo", "train.csv"),
        ("study geo", "study", "report.html"),
        ("study sparta", "study sparta", "report.html"),
        ("detect wine.pkl iq.bin --format ci16_le", "detect", "verdicts.csv"),
    ],
)
def test_long_commands_refuse_before_they_start(command, kind, name):
    Path("iq.bin").write_bytes(bytes(1 << 20))
    OutputFolder(Path("out"), kind).write({name: "first"})
    edit(f"out/{name}")
    assert_refused(f"{command} -o out", name, "--force")
    assert "--force" in run(f"{command} --help").stdout


def test_simulated_tables_keep_their_edits():
    line = "simulate geo --experiment stationary -o out"
    run(line)
    edit("out/stationary.csv")
    assert run(line).exit_code == 1
    assert contents()["stationary.csv"].endswith(EDIT)
    assert run(f"{line} --force").exit_code == 0
    assert not contents()["stationary.csv"].endswith(EDIT)
