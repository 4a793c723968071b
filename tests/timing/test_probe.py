import json

import numpy as np
import pytest
from click.testing import CliRunner

from tinysec.bench import calibrate
from tinysec.cli import main
from tinysec.targets.boards import load_board
from tinysec.targets.schema import Estimate

HIDDEN = {
    "word_load_to_base": 3,
    "store_to_load": 3,
    "pipeline_flush": 5,
    "computed_branch_hit": 1,
    "computed_branch_miss": 7,
    "long_multiply_excludes_load": 1,
    "move_to_core_excludes_add": 1,
    "forward_mispredict": 8,
    "btac_miss": 3,
    "btac_entries": 32,
    "axi_line_fill": 27,
    "flash_line_fill": 37,
    "axi_line_interval": 11,
    "flash_line_interval": 14,
    "line_fill_buffers": 3,
}


def test_the_probe_recovers_a_simulated_boards_parameters(emulator, tmp_path):
    hidden, output = tmp_path / "hidden.toml", tmp_path / "found.toml"
    timing = "\n".join(f"{name} = {value}" for name, value in HIDDEN.items())
    hidden.write_text(f'version = 1\nname = "x"\nbase = "nucleo-h743zi2"\n[timing]\n{timing}')
    arguments = ["probe", "--simulate", str(hidden), "-o", str(output), "--json"]
    assert json.loads(CliRunner().invoke(main, arguments).stdout)["source"] == "simulated"
    assert load_board(output).timing == {n: Estimate(v, v, v) for n, v in HIDDEN.items()}


@pytest.mark.usefixtures("emulator")
def test_counts_that_no_value_explains_are_not_written():
    counts = np.tile([0, 0, 10**8], len(calibrate.PROGRAMS))
    findings = calibrate.fit(load_board(), counts)
    text = calibrate.Calibration("measured", 1, findings).board_file("x", "nucleo-h743zi2")
    assert text.endswith("[timing]\n")
