import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.detector.streams import hostile, only, recording
from tests.host import SANITIZE, STRICT
from tinysec import AdaptiveThreshold, estimate_link
from tinysec.compiler import compile_model
from tinysec.ir.bundle import Bundle
from tinysec.support.options import Options

DETECTORS = {
    "robust": lambda: AdaptiveThreshold().fit(recording()),
    "rss": lambda: AdaptiveThreshold().fit(only(recording(), 0)),
    "sjnr-noisy": lambda: AdaptiveThreshold(false_alarm_rate=1e-15, drift_db=20).fit(
        only(recording(meter_db=4), 1)
    ),
    "paper": lambda: AdaptiveThreshold("paper").fit(recording()),
    "paper-wide": lambda: AdaptiveThreshold("paper", window=1024, alpha=1.9, beta=3).fit(
        recording()
    ),
}


def export(detector, folder):
    compile_model(detector, None, Options(name="det")).write(folder)
    return Bundle.load(folder)


def build(folder, flags=(*STRICT, *SANITIZE)):
    driver = Path(__file__).with_name("driver.c")
    command = ["gcc", *flags, "-I", folder, folder / "det.c", driver, "-o", folder / "driver"]
    subprocess.run(command, check=True)
    return folder / "driver"


def run(command, data):
    return subprocess.run(command, input=data.tobytes(), stdout=subprocess.PIPE, check=True).stdout


@pytest.mark.parametrize(
    ("name", "flags"),
    [*((name, (*STRICT, *SANITIZE)) for name in DETECTORS), ("robust", ("-O3", "-ffast-math"))],
)
def test_c_gives_the_same_bits_as_python(name, flags, tmp_path, require):
    require("gcc")
    detector, rows = DETECTORS[name](), hostile()
    bundle = export(detector, tmp_path)
    answers = np.frombuffer(run([build(tmp_path, flags)], rows), np.int64).reshape(len(rows), -1)
    np.testing.assert_array_equal(answers, np.column_stack(bundle.run(rows)))
    np.testing.assert_array_equal(answers[:, 0], detector.predict(rows))
    assert 0 < answers[:, 0].mean() < 1


@pytest.mark.parametrize("name", ["robust", "paper-wide"])
def test_needs_no_division_or_library_on_the_target(name, tmp_path, require):
    require("arm-none-eabi-gcc")
    export(DETECTORS[name](), tmp_path)
    target = ["-mcpu=cortex-m7", "-mfpu=fpv5-d16", "-mfloat-abi=hard", "-O2", "-S", "-o", "-"]
    command = ["arm-none-eabi-gcc", *STRICT, *target, tmp_path / "det.c"]
    assembly = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "det_update_fixed" in assembly
    assert not re.findall(r"\t[suv]div|sqrt|__aeabi_", assembly)


def test_pilot_estimates_match_python(tmp_path, require):
    require("gcc")
    export(DETECTORS["robust"](), tmp_path)
    rng = np.random.default_rng(0)
    blocks = []
    for scale in (1, 700, 23170):
        for amplitude, noise in [(20000, 50), (3000, 130), (30, 3), (300, 8000), (3, 3)]:
            symbols = rng.choice([-1, 1], 400)
            sent = symbols.astype(float).view(complex) * amplitude * np.exp(1j * rng.uniform(0, 6))
            blocks.append([sent.view(float) + rng.normal(0, noise, 400), symbols * scale])
    blocks.append(np.full((2, 400), -32768))  # the largest sums, and no residual at all
    blocks = np.array(blocks).clip(-32768, 32767).astype(np.int16)
    command = [build(tmp_path), "200", "-30"]
    estimates = np.array(run(command, blocks).split(), float).reshape(-1, 2)
    expected = estimate_link(blocks[:, 0], blocks[:, 1], full_scale_dbm=-30)
    np.testing.assert_allclose(estimates, expected, atol=0.005)
    assert all(float(db) < -256 for db in run(command, np.zeros(800, np.int16)).split())
