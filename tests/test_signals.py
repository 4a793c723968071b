"""However a run is ended, it leaves no process and no temporary file behind."""

import os
import pickle
import signal
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from sklearn.datasets import load_digits
from sklearn.svm import SVC

import tinysec

# Each job leaves a scratch folder, and a tool with a temporary file and a child of its own.
JOBS = """
import signal, tempfile, time
from pathlib import Path
from tinysec.support import workers
from tinysec.run import process

def job():
    with tempfile.TemporaryDirectory():
        process.run(["sh", "-c", "mktemp; sleep 600 & touch ready; wait"], what="A tool")

signal.signal(signal.SIGINT, signal.default_int_handler)
"""
BUSY = JOBS + "with workers.results([job] * 4, 2) as results: list(results)"
IDLE = JOBS + "with workers.results([int] * 4, 2) as results: list(results)\n"
IDLE += "Path('ready').touch(); time.sleep(600)"
ALONE = JOBS + "process.run(['sh', '-c', 'mktemp; touch ready; sleep 600'], what='A tool')"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def python(folder, *arguments):
    (folder / "temporary").mkdir()
    environment = os.environ | {
        "PYTHONPATH": str(Path(tinysec.__file__).parents[1]),
        "TMPDIR": str(folder / "temporary"),
    }
    with psutil.Popen([sys.executable, *arguments], cwd=folder, env=environment) as parent:
        try:
            yield parent
        finally:
            with suppress(psutil.NoSuchProcess):
                parent.kill()


def end(parent, number, folder):
    children = parent.children(recursive=True)
    assert children
    parent.send_signal(number)
    status = parent.wait(120)
    try:
        wait_until(lambda: not any(map(is_running, children)))
    finally:
        for child in filter(is_running, children):
            child.kill()
    left = [path.name for path in (folder / "temporary").iterdir()]
    assert [name for name in left if "jinja2-cache" not in name] == []
    return status


@pytest.mark.parametrize(
    ("script", "name"),
    [
        *(pytest.param(BUSY, n, id=n) for n in ("SIGTERM", "SIGHUP", "SIGINT", "SIGKILL")),
        pytest.param(IDLE, "SIGTERM", id="idle"),
        pytest.param(ALONE, "SIGTERM", id="no workers"),
    ],
)
def test_from_python(script, name, tmp_path):
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN and name == "SIGHUP":
        pytest.skip("the tests run under nohup")
    with python(tmp_path, "-c", script) as parent:
        wait_until((tmp_path / "ready").exists)
        assert end(parent, signal.Signals[name], tmp_path) != 0


@pytest.mark.skipif(os.process_cpu_count() < 2, reason="one core gets no workers")
def test_a_budget_search(emulator, tmp_path):
    x, y = load_digits(return_X_y=True)
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(SVC().fit(x[:600], y[:600])))
    np.savez(tmp_path / "rows.npz", X=x, y=y)
    line = "-m tinysec export m.pkl --data rows.npz --max-flash 12KiB -o out"

    def has_busy_workers():
        assert parent.poll() is None
        with suppress(psutil.NoSuchProcess):
            found = [c for c in parent.children() if "LokyProcess" in " ".join(c.cmdline())]
            return any(worker.cpu_times().user > 1 for worker in found)

    with python(tmp_path, *line.split()) as parent:
        wait_until(has_busy_workers)
        assert end(parent, signal.SIGTERM, tmp_path) == 128 + signal.SIGTERM
    assert not (tmp_path / "out").exists()
