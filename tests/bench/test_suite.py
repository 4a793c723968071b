import json
import shutil
from pathlib import Path

from tinysec.bench.suite.workloads import FAMILIES, workloads

CHECKOUT = Path(__file__).parents[2]


def test_the_seed_draws_the_random_shapes():
    first, again, other = ([w.shape for w in workloads(None, seed)] for seed in (0, 0, 1))
    assert first == again != other
    assert len({w.name for w in workloads(None, 0, 1)}) == len(first) + 3 * len(FAMILIES)
    assert {workload.family for workload in workloads(None, 0)} == set(FAMILIES)


def test_it_writes_its_figures_into_the_pages(cli, emulator, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "README.md").write_text("Top\n<!-- headline -->\nstale\n<!-- /headline -->\nEnd\n")
    shutil.copy(CHECKOUT / "docs/results.md", tmp_path / "docs")
    ran = cli("suite", "--only", "lr, random 1", "--jobs", 1, "--write", tmp_path, "--json")
    (workload,) = json.loads(ran.stdout)["workloads"]
    flash = workload["placements"]["flash"]
    tools = [peer for peer in flash["peers"] if peer["status"] == "ok" and peer["is_tool"]]
    lead = min(peer["cycles_cold"]["mean"] for peer in tools) / flash["cycles_cold"]["mean"]
    assert workload["baselines"]["float_loop_flash"] > 0
    (m2cgen,) = (peer for peer in workload["peers"] if peer["name"] == "m2cgen")
    assert workload["waits"]["converters"]["m2cgen"] > m2cgen["toolchain_seconds"]  # its imports

    readme = (tmp_path / "README.md").read_text()
    assert readme.startswith("Top\n")
    assert readme.endswith("<!-- /headline -->\nEnd\n")
    assert "stale" not in readme
    assert "modelled" in readme
    assert f"| {lead:.2f}x" in readme
    assert f"| {lead:.2f}x" in (tmp_path / "docs/results.md").read_text()
    assert (tmp_path / "docs/results.png").read_bytes().startswith(b"\x89PNG")


def test_it_refuses_early(cli, tmp_path):
    (tmp_path / "README.md").write_text("No markers\n")
    assert "<!-- headline -->" in cli("suite", "--write", tmp_path).stderr
    assert "spectral_scan/train.csv" in cli("suite", "--tables", tmp_path).stderr
    assert "No workload" in cli("suite", "--only", "nothing").stderr
    assert "No workload" in cli("suite", "--family", "MLP", "--only", "forest").stderr
