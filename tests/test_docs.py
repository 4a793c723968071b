"""The manual's examples work as typed, in a folder where the demo has run."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
RUNNERS = {"sh": ("sh", "-ec"), "python": (sys.executable, "-c")}


def short_name(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def run(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert result.returncode == 0, f"{command[-1]}\n{result.stderr[-2000:]}"


@pytest.fixture(scope="module")
def after_demo(emulator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    # The README's own script, in a checkout whose setup is done already.
    (folder / "scripts").mkdir()
    shutil.copy(ROOT / "scripts" / "demo", folder / "scripts")
    (folder / "scripts" / "setup").symlink_to(shutil.which("true"))
    (folder / ".venv").symlink_to(sys.prefix)
    first_command = examples(ROOT / "README.md")[0][1].splitlines()[0]
    run(["sh", "-ec", first_command], folder)
    (folder / ".venv").unlink()
    return folder


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(language in RUNNERS for language, _ in examples(page))],
    ids=short_name,
)
def test_examples_run(page, after_demo, tmp_path):
    shutil.copytree(after_demo, tmp_path, dirs_exist_ok=True)
    for language, text in examples(page):
        if language in RUNNERS:
            run([*RUNNERS[language], text], tmp_path)
        elif language == "c" and text.startswith("#include"):  # a whole file, not a fragment
            (tmp_path / "example.c").write_text(text, encoding="utf-8")
            includes = [f"-I{header.parent}" for header in tmp_path.glob("*/*.h")]
            run(["cc", "-Wall", "-Werror", *includes, "-c", "example.c"], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=short_name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def architecture(title):
    """The rows of the table in that section, each as the names that it sets in backticks."""
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    section = text.split(f"## {title}\n")[1].split("\n## ")[0]
    rows = [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("|")]
    return [[re.findall("`(.*?)`", cell) for cell in row] for row in rows[2:]]


def test_the_architecture_lists_the_parts_in_their_layers():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    listed = [" | ".join(parts) for parts, _ in architecture("The parts")]
    assert ["__main__", *listed] == layers


def test_the_files_to_touch_exist_and_hold_what_is_named():
    rows = architecture("What to touch")
    assert rows
    for _, paths, names in rows:
        assert paths
        assert [path for path in paths if not (ROOT / path).exists()] == []
        files = [ROOT / path for path in paths if (ROOT / path).is_file()]
        text = "".join(file.read_text("utf-8") for file in files)
        assert [name for name in names if name.isupper() and name not in text] == []
