"""The manual's examples work as typed, in a folder where the demo has run."""

import os
import re
import shutil
import subprocess
import sys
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
