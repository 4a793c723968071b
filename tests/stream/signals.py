"""Rows of IQ, pipelines fitted to them, and a host build of a stream."""

import subprocess
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from scipy import signal
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tinysec
from tests.host import SANITIZE, STRICT
from tinysec import Context, SpectralSummary, Spectrogram
from tinysec.ir.spectral import PATCH_SAMPLES, counts, example_rows
from tinysec.run.image.model import pack_rows

LABELS = np.array(["quiet", "busy", "loud"])


def tone(turns, amplitude):
    return amplitude * np.exp(2j * np.pi * turns * np.arange(PATCH_SAMPLES))


def rows_of(*signals):
    return counts(np.array(signals, complex).view(float))


def extreme_rows():
    """What comes closest to overflowing each pass, and silence."""
    corner = 40000 * (1 + 1j)
    squares = [np.sign(tone(k / 256, 1).view(float) + 1e-9).view(complex) for k in (32, 64, 37)]
    impulse = np.zeros(PATCH_SAMPLES, complex)
    impulse[128::1000] = -corner
    return rows_of(
        tone(0, -corner), tone(0.5, corner), *(40000 * s for s in squares), impulse, tone(0, 0)
    )


def scipy_patches(rows):
    """[patches, frequency, time] in dB, with four bins to a row."""
    samples = (rows[:, ::2] + 1j * rows[:, 1::2]) / 32768
    power = signal.spectrogram(
        samples,
        window="hann",
        nperseg=256,
        noverlap=128,
        detrend=False,
        scaling="spectrum",
        return_onesided=False,
    )[2]
    pooled = np.fft.fftshift(power, axes=1).reshape(len(rows), 64, 4, 64).mean(axis=2)
    return 10 * np.log10(pooled + 1e-30)


def training_rows(side=0):
    rows = example_rows(48, side)
    y = LABELS[np.digitize(rows.std(axis=1), [150, 1000])]
    if side:
        rows[:, -side:] = np.random.default_rng(1).normal(-0.5, 1, (len(rows), side))
    return rows, y


def _forest():
    return RandomForestClassifier(6, random_state=0)


def _logistic():
    return StandardScaler(), LogisticRegression(alpha=100)


_ODD_BANDS = {"bands": [range(64), [3], [1, 9, 60]], "peak_bands": [range(20, 31)]}
STEPS = {
    "linear": lambda: (Spectrogram(), *_logistic()),
    "selected": lambda: (Spectrogram(2), SelectKBest(k=30), *_logistic()),
    "forest": lambda: (Spectrogram(2), _forest()),
    "projected": lambda: (Spectrogram(), PCA(4, random_state=0), _forest()),
    "summary forest": lambda: (Spectrogram(), SpectralSummary(bands=()), _forest()),
    "fused": lambda: (
        Spectrogram(3),
        SpectralSummary(range(64), **_ODD_BANDS, scales=(32, 1, 4), profile=2, side=3),
        Context((2, 256), [0, 5, -2, -3], restart=-1),
        StandardScaler(),
        MLPClassifier((6,), max_iter=60, random_state=0),
    ),
}


@cache
def fitted(name):
    """The pipeline, its export and its training rows."""
    pipeline = make_pipeline(*STEPS[name]())
    rows, y = training_rows(pipeline[0].side)
    with warnings.catch_warnings(action="ignore"):
        pipeline.fit(rows, y)
    return pipeline, tinysec.compile(pipeline, rows, name="uplink"), rows


def host_stream(bundle, folder, flags=(*STRICT, *SANITIZE), compiler="gcc"):
    """Gives a function of rows and block sizes, which returns a record for each patch."""
    bundle.write(folder)
    program, driver = folder / "driver", Path(__file__).with_name("driver.c")
    proba = f"-DHAS_PROBA={int(bundle.model.link is not None)}"
    sources = [folder / "uplink.c", driver]
    subprocess.run([compiler, *flags, proba, "-I", folder, *sources, "-o", program], check=True)
    record = [("index", "i4"), ("scores", "i8", (bundle.manifest.n_scores,)), ("cells", "u2", 4096)]

    def run(rows, sizes):
        command, data = [program, *map(str, sizes)], pack_rows(bundle.manifest, rows).tobytes()
        output = subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout
        return np.frombuffer(output, record)

    return run
