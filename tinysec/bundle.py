"""An export: its C sources, its manifest, and the model in floats and in integers."""

import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tinysec.errors import TinysecError
from tinysec.files import OutputFolder
from tinysec.ir import Answers, Array, Kind, Model, store
from tinysec.ir.program import Program
from tinysec.ir.stream import Running

MANIFEST = "manifest.json"
MANIFEST_VERSION = 1
MODEL_DATA = "model.npz"
_BATCH_ROWS = {"classifier": 1024, "stream": 256}


@dataclass(frozen=True)
class Layer:
    """A row of the bench's table: the cycles spent in these C functions."""

    name: str
    description: str
    functions: tuple[str, ...]
    macs: int = 0


@dataclass(frozen=True)
class StoredConstant:
    symbol: str
    bytes: int
    heat: float  # expected reads of each byte in one inference; 0 if NAME_predict never reads it


@dataclass(frozen=True)
class Manifest:
    name: str
    kind: Kind
    backend: str
    board: str
    model_id: int
    n_features: int
    n_scores: int
    has_proba: bool
    constants: tuple[StoredConstant, ...]
    layers: tuple[Layer, ...]
    code_bytes: int  # an estimate; only the linker knows
    workspace_bytes: int
    caps: Mapping[str, int | None]  # "dtcm", "itcm" and "axi", as given at export
    placement: Mapping[str, str]  # the memories of the "workspace" and of the caller's "row"
    versions: Mapping[str, str]
    agreement: float | None = None  # with the float model, on the rows given at export
    # What one kind of export or one search adds, as JSON values.
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    model: Model
    program: Program
    sources: Mapping[str, str]  # the header, the C files and CMakeLists.txt

    def run(self, rows: Array) -> Answers:
        """What the C answers, bit for bit."""
        return self._in_batches(self.program, rows)

    def expected(self, rows: Array) -> Answers:
        """What the float model answers."""
        return self._in_batches(self.model, rows)

    def _in_batches(self, form: Model | Program, rows: Array) -> Answers:
        """Bounds the memory that layers take. A detector has none, and its rows are one stream."""
        size = _BATCH_ROWS.get(self.model.kind, len(rows))
        if len(rows) <= size:
            return form.evaluate(rows)
        running = Running(form.graph.ops)
        parts = [running(form.rounded(rows[at : at + size])) for at in range(0, len(rows), size)]
        return Answers(*map(np.concatenate, zip(*parts, strict=True)))

    def slow_rows(self) -> Array:
        """Rows that enter the rare paths of the code, for the worst-case analysis."""
        return self.sample_rows(1) if self.program.slow_rows is None else self.program.slow_rows

    def sample_rows(self, count: int) -> Array:
        """Seeded synthetic rows in the model's range."""
        rows: Array = self.program.sampler.evaluate(count)
        return rows

    def files(self) -> dict[str, str | bytes]:
        manifest = {"version": MANIFEST_VERSION, "sources": list(self.sources)}
        return {
            **self.sources,
            MODEL_DATA: store.dump((self.model, self.program)),
            MANIFEST: json.dumps(manifest | asdict(self.manifest), indent=1) + "\n",
        }

    def write(
        self, folder: Path, inputs: Sequence[Path | None] = (), *, force: bool = False
    ) -> list[Path]:
        return export_folder(folder, self.manifest.name, inputs, force).write(self.files())

    @classmethod
    def load(cls, folder: Path) -> Bundle:
        if not (folder / MANIFEST).is_file():
            raise TinysecError(
                f"{folder} has no {MANIFEST}. Name a model file, or a folder from `tinysec export`."
            )
        try:
            stored = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
            if (version := stored.pop("version")) != MANIFEST_VERSION:
                raise TinysecError(
                    f"{folder} is an export of format {version}, and this tinysec reads format "
                    f"{MANIFEST_VERSION}. Upgrade tinysec."
                )
            names = [Path(name).name for name in stored.pop("sources")]
            sources = {name: (folder / name).read_text(encoding="utf-8") for name in names}
            model, program = store.load((folder / MODEL_DATA).read_bytes())
            return cls(_manifest(stored), model, program, sources)
        except (
            OSError,
            EOFError,
            ValueError,
            KeyError,
            TypeError,
            AttributeError,
            zipfile.BadZipFile,
        ) as error:
            raise TinysecError(
                f"The export in {folder} is damaged ({error}). Export the model again."
            ) from error


def export_folder(
    folder: Path, name: str, inputs: Sequence[Path | None], force: bool
) -> OutputFolder:
    """Where the export of this name will go. Refuses at once if it cannot go there."""
    output = OutputFolder(folder, "export", inputs, force, named_file=f"{name}.h")
    output.check((f"{name}.h", f"{name}.c", "CMakeLists.txt", MANIFEST, MODEL_DATA))
    return output


def _manifest(stored: dict[str, Any]) -> Manifest:
    constants = tuple(StoredConstant(**item) for item in stored.pop("constants"))
    layers = tuple(
        Layer(**item | {"functions": tuple(item["functions"])}) for item in stored.pop("layers")
    )
    manifest = Manifest(constants=constants, layers=layers, **stored)
    # These names go into linker scripts and build commands.
    functions = (function for layer in layers for function in layer.functions)
    for name in (manifest.name, *(c.symbol for c in constants), *functions):
        if not (name.isascii() and name.isidentifier()):
            raise ValueError(f"{name!r} is not a C identifier")
    return manifest
