"""An export: its C sources, its manifest, and the model in floats and in integers."""

import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tinysec.ir import Answers, Array, Model, store
from tinysec.ir.graph import linked
from tinysec.ir.interface import Interface, interface_of
from tinysec.ir.program import Program, real_scores
from tinysec.support.errors import TinysecError
from tinysec.support.files import OutputFolder

MANIFEST = "manifest.json"
MANIFEST_VERSION = 2
MODEL_DATA = "model.npz"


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
    backend: str
    board: str
    model_id: int
    n_features: int
    n_scores: int
    interface: Interface
    constants: tuple[StoredConstant, ...]
    layers: tuple[Layer, ...]
    code_bytes: int  # an estimate; only the linker knows
    workspace_bytes: int
    caps: Mapping[str, int | None]  # "dtcm", "itcm" and "axi", as given at export
    placement: Mapping[str, str]  # the memories of the "workspace" and of the caller's "row"
    versions: Mapping[str, str]
    compiled_for: str = "board"  # the placement
    optimize: str = "speed"
    agreement: float | None = None  # with the model's library, on the rows given at export
    # What one kind of export or one search adds, as JSON values.
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    model: Model
    program: Program
    sources: Mapping[str, str]  # the header, the C files and CMakeLists.txt
    shrunk: Model | None = None  # what a budget made of the model, and the program computes

    @property
    def change(self) -> str | None:
        """How a budget changed the model, which is to be said before anything else."""
        if not (search := self.manifest.details.get("search")):
            return None
        before, after = search["original"], search["points"][search["chosen"]]
        said = f"A budget changed the model: {self.model.description} is now {after['means']}."
        if after.get("accuracy") is not None:
            return (
                f"{said} Accuracy {before['accuracy']:.2%} before, {after['accuracy']:.2%} after."
            )
        return f"{said} It keeps {after['agreement']:.2%} of the original's answers."

    def run(self, rows: Array) -> Answers:
        """What the C answers, bit for bit."""
        return self.program.evaluate(rows)

    evaluate = run

    def probabilities(self, rows: Array) -> Array:
        """What NAME_predict_proba gives, but for its float rounding. NaN for no answer."""
        link = (self.shrunk or self.model).link
        assert link
        return linked(link, real_scores(self.program.precise or self.program.graph, rows))

    def expected(self, rows: Array) -> Answers:
        """What the imported model answers."""
        return self.model.evaluate(rows)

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
            MODEL_DATA: store.dump((self.model, self.program, self.shrunk)),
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
            if (version := stored.pop("version")) not in (1, MANIFEST_VERSION):
                raise TinysecError(
                    f"{folder} is an export of format {version}, and this tinysec reads format "
                    f"{MANIFEST_VERSION}. Upgrade tinysec."
                )
            names = [Path(name).name for name in stored.pop("sources")]
            sources = {name: (folder / name).read_text(encoding="utf-8") for name in names}
            model, program, *shrunk = store.load((folder / MODEL_DATA).read_bytes())
            if version == 1:  # it named a kind of model, and did not describe the entry points
                del stored["kind"], stored["has_proba"]
                stored["interface"] = asdict(interface_of(model, _identifier(stored["name"])))
            return cls(_manifest(stored), model, program, sources, *shrunk)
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
    interface = Interface.parse(stored.pop("interface"))
    functions = (function for layer in layers for function in layer.functions)
    for name in (stored["name"], *(c.symbol for c in constants), *functions):
        _identifier(name)
    return Manifest(constants=constants, layers=layers, interface=interface, **stored)


def _identifier(name: str) -> str:
    """Names go into linker scripts and build commands."""
    if not (name.isascii() and name.isidentifier()):
        raise ValueError(f"{name!r} is not a C identifier")
    return name
