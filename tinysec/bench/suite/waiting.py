"""How long a user waits to get from a model file to a library, with tinysec and with converters.

Each side starts Python afresh, and builds with the same compiler. All is processor time.
"""

import os
import pickle
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tinysec.bench.cache import stopwatch
from tinysec.bench.result import PeerResult
from tinysec.ir import Array
from tinysec.ir.bundle import Bundle
from tinysec.run import process, toolchain

_MODEL = "model.pkl"
# A converter takes a live estimator, so loading the file imports scikit-learn.
_BEFORE_CONVERTING = f"import pickle, {{package}}; pickle.load(open({_MODEL!r}, 'rb'))"


@dataclass(frozen=True)
class Waits:
    """In seconds."""

    export: float  # the whole command, with its rows in a .npy file
    export_from_csv: float
    build: float
    converters: Mapping[str, float]  # start-up, imports, loading, conversion and build

    @property
    def total(self) -> float:
        return self.export + self.build

    @property
    def total_from_csv(self) -> float:
        return self.export_from_csv + self.build


def measure_waits(estimator: Any, rows: Array, peers: Iterable[PeerResult]) -> Waits:
    timed = {p.name: p.toolchain_seconds for p in peers if p.is_converter and p.toolchain_seconds}
    packages = {name: name.split()[0] for name in timed}
    with tempfile.TemporaryDirectory(prefix="tinysec-") as scratch:
        folder = Path(scratch)
        (folder / _MODEL).write_bytes(pickle.dumps(estimator))
        np.save(folder / "rows.npy", rows)
        pd.DataFrame(rows).add_prefix("x").to_csv(folder / "rows.csv", index=False)
        export, export_from_csv = (
            _python(folder, "-m", "tinysec", "export", _MODEL, "--data", data, "-o", "export")
            for data in ("rows.npy", "rows.csv")
        )
        bundle = Bundle.load(folder / "export")
        starting = {
            package: _python(folder, "-c", _BEFORE_CONVERTING.format(package=package))
            for package in set(packages.values())
        }
    with stopwatch() as building:
        unique = {"unique": os.urandom(16).hex()}  # or the cache would answer, in no time
        toolchain.build({**bundle.sources, **unique})
    return Waits(
        export,
        export_from_csv,
        building[0],
        {name: starting[packages[name]] + seconds for name, seconds in timed.items()},
    )


def _python(folder: Path, *arguments: str) -> float:
    with stopwatch() as seconds:
        process.run([sys.executable, *arguments], what=f"python {' '.join(arguments)}", cwd=folder)
    return seconds[0]
