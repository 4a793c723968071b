"""The Python interface: ``tinysec.compile`` and ``tinysec.load``."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tinysec.codegen.emit import name_from_stem
from tinysec.compiler import compile_checked
from tinysec.data.tables import Rows, rows_for
from tinysec.frontend.files.models import ModelFile
from tinysec.frontend.importers import one_estimator
from tinysec.ir import INVALID, Array
from tinysec.ir.bundle import Bundle
from tinysec.passes.checks.export import Check
from tinysec.passes.checks.library import Library
from tinysec.support.errors import TinysecError
from tinysec.support.options import (
    BACKENDS,
    DEFAULT_AGREEMENT,
    DEFAULT_BOARD,
    DEFAULT_F1_LOSS,
    GOALS,
    PLACEMENTS,
    Options,
    parse_duration,
    parse_size,
)
lazy from tinysec.bench import run_bench
lazy from tinysec.budget import fit_budget
lazy from tinysec.report.summary import BenchReport

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Compiled:
    """A compiled model. ``print(compiled.bundle.program.graph)`` shows its integer ops."""

    bundle: Bundle = field(repr=False)
    options: Options
    rows: Rows | None = field(default=None, repr=False)
    estimator: Any = field(default=None, repr=False)  # None for an export that was loaded

    @property
    def agreement(self) -> float | None:
        """With scikit-learn, on the data given to the compiler."""
        return self.bundle.manifest.agreement

    def expected(self, rows: Array) -> Array:
        """The model's own class indices: from its library, if that is at hand."""
        return Library(self.bundle.model, self.estimator).classes(rows)

    def predict_index(self, data: Any) -> Array:
        """What ``NAME_predict`` returns for each row, bit for bit: a class index, or -1."""
        return self.bundle.run(rows_for(self.bundle.model, data).x).index

    def predict(self, data: Any) -> Array:
        """The same as labels. If some row has no answer, an array of objects with None there."""
        index = self.predict_index(data)
        labels = self.bundle.model.classes[index]
        if (index == INVALID).any():
            labels = labels.astype(object)
            labels[index == INVALID] = None
        return np.asarray(labels)

    def export(self, folder: PathLike, *, force: bool = False) -> list[Path]:
        """``force`` replaces another model's export, or edited files."""
        return self.bundle.write(Path(folder), force=force)

    def bench(
        self,
        data: Any = None,
        *,
        emulator: str = "qemu",
        placement: str | None = None,
        compare: bool = False,
    ) -> BenchReport:
        """Run ``data``, or the rows given to the compiler, on an emulated Cortex-M7.

        The result prints as a table, and ``to_json()`` gives what ``tinysec bench --json`` does.
        Another ``placement`` moves the code, and does not compile it again.
        """
        rows = self.rows if data is None else rows_for(self.bundle.model, data)
        result = run_bench(
            self.bundle,
            None if rows is None else rows.x,
            replace(self.options, placement=placement or self.options.placement),
            emulator=emulator,
            compare=compare,
            expected=None if rows is None else self.expected(rows.x),
        )
        return BenchReport(**vars(result))


def compile(
    model: Any,
    data: Any = None,
    *,
    name: str | None = None,
    label: Any = None,
    board: PathLike = DEFAULT_BOARD,
    backend: str = BACKENDS[0],
    placement: str = PLACEMENTS[0],
    optimize: str = GOALS[0],
    cmsis_nn: PathLike | None = None,
    min_agreement: float = DEFAULT_AGREEMENT,
    max_latency: str | float | None = None,
    max_flash: str | int | None = None,
    max_f1_loss: float = DEFAULT_F1_LOSS,
    dtcm: str | int | None = None,
    itcm: str | int | None = None,
    axi: str | int | None = None,
    recipe: str | None = None,
    enforce: bool = True,
) -> Compiled:
    """Compile a fitted estimator, or a model file. The options are those of ``tinysec export``.

    A list of estimators or of files is the steps of one pipeline.
    ``data`` is an array, a DataFrame or a file. ``label`` names its label column. A number means
    microseconds for ``max_latency``, and bytes for a size. With ``enforce=False``, a missed gate is
    only noted, as it is by ``tinysec bench``.
    """
    source = _source(model)
    options = Options(
        name=name
        or (name_from_stem(source.stem) if isinstance(source, ModelFile) else Options.name),
        board=os.fspath(board),
        backend=backend,
        placement=placement,
        optimize=optimize,
        cmsis_nn=None if cmsis_nn is None else Path(cmsis_nn),
        min_agreement=min_agreement,
        max_latency_us=parse_duration(max_latency) if isinstance(max_latency, str) else max_latency,
        max_flash=_size(max_flash),
        max_f1_loss=max_f1_loss,
        dtcm=_size(dtcm),
        itcm=_size(itcm),
        axi=_size(axi),
        recipe=recipe,
        enforce=enforce,
    )
    library = _library(source)
    rows = None if data is None else rows_for(library.model, data, label)
    check = Check(library, options, *((rows.x, rows.truth, rows.names) if rows else ()))
    bundle = fit_budget(check, rows) if any(options.budgets) else compile_checked(check)
    return Compiled(bundle, options, rows, check.library.estimator)


def load(
    folder: PathLike,
    data: Any = None,
    *,
    label: Any = None,
    board: PathLike | None = None,
    placement: str | None = None,
    cmsis_nn: PathLike | None = None,
    dtcm: str | int | None = None,
    itcm: str | int | None = None,
    axi: str | int | None = None,
    min_agreement: float = DEFAULT_AGREEMENT,
    **fixed_at_export: Any,
) -> Compiled:
    """Open an earlier export. Its board, placement and caps hold unless others are given."""
    bundle = Bundle.load(Path(folder))
    manifest = bundle.manifest
    for option, value in fixed_at_export.items():
        if value != getattr(manifest, option, None):
            raise TinysecError(
                f"{folder} is already compiled, so --{option.replace('_', '-')} cannot change it. "
                "Name the model file instead."
            )
    given = {"dtcm": _size(dtcm), "itcm": _size(itcm), "axi": _size(axi)}
    caps = {memory: manifest.caps[memory] if cap is None else cap for memory, cap in given.items()}
    options = Options(
        name=manifest.name,
        board=manifest.board if board is None else os.fspath(board),
        backend=manifest.backend,
        placement=placement or manifest.compiled_for,
        min_agreement=min_agreement,
        cmsis_nn=None if cmsis_nn is None else Path(cmsis_nn),
        dtcm=caps["dtcm"],
        itcm=caps["itcm"],
        axi=caps["axi"],
    )
    rows = None if data is None else rows_for(bundle.model, data, label)
    return Compiled(bundle, options, rows)


def _source(model: Any) -> Any:
    """A ``ModelFile``, or one estimator."""
    given = model if isinstance(model, list | tuple) else [model]
    if given and all(isinstance(item, str | os.PathLike) for item in given):
        return ModelFile(*map(Path, given))
    if any(isinstance(item, str | os.PathLike) and os.path.isfile(item) for item in given):  # noqa: PTH113
        raise TinysecError("The steps mix files and estimators. Give only one kind.")
    return one_estimator(model)


def _library(source: Any) -> Library:
    if isinstance(source, ModelFile):
        return Library(source.model, source.estimator, source.saved_with)
    return Library.of(source)


def _size(size: str | int | None) -> int | None:
    return parse_size(size) if isinstance(size, str) else size
