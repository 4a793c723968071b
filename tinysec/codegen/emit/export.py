"""Wrap a program's code in a header, a source file, a CMake project and a manifest."""

import re
import zlib
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np

from tinysec import __version__
from tinysec.codegen.emit.literals import c_initializer, c_string
from tinysec.codegen.emit.names import enumerators
from tinysec.codegen.emit.portable import without_assembly
from tinysec.codegen.kernels.code import Addresses, Code, Context, c_comment, c_type
from tinysec.ir import Model, store
from tinysec.ir.bundle import Bundle, Manifest, StoredConstant
from tinysec.ir.interface import interface_of
from tinysec.ir.program import Program
from tinysec.support.options import Options
from tinysec.targets.boards import FLASH, Board
from tinysec.targets.placement import Item, Placement, place

_SHELL_BYTES = 512  # the CRC and the self-test
_SCRUB_BYTES = 24  # of code, for each array
_ALIGNMENT = 8
_CRC_POLYNOMIAL = 0xEDB88320  # zlib's, reflected


def emit(
    model: Model, program: Program, code: Code, context: Context, options: Options, board: Board
) -> Bundle:
    if options.optimize == "size":
        code = replace(code, source=without_assembly(code.source))
    labels = [c_string(label) for label in model.labels]
    manifest, placed = _manifest(model, program, code, options, board)
    stored = [constant.values.tobytes() for constant in code.constants]
    stored += [b"".join(data for _, data in labels), _crc_by_nibble().tobytes()]
    objects = [*map(len, stored), manifest.workspace_bytes]
    if not manifest.interface.row_seconds:  # a row that is streamed need never be in memory
        objects.append(manifest.interface.row_bytes)
    texts = tuple(f"{options.name}_label_text.of{index}" for index in range(len(labels)))
    label_table = Addresses(f"{options.name}_labels", "const char *", texts, public=True)
    macros = _section_macros(options.name, board)
    arrays = [
        {
            "type": c_type(constant.values.dtype),
            "symbol": constant.symbol,
            "count": constant.values.size,
            "align": constant.align if constant.align > constant.values.itemsize else 0,
            "description": c_comment(constant.description),
            "section": macros.get(placed.constants[constant.symbol], ""),
            "body": c_initializer(constant.values),
        }
        for constant in code.constants
    ]
    # For each RAM that the export is to be placed in: the macro that marks its contents.
    placed_in = {board.code_memory or FLASH: f"{options.name}_ITCM".upper(), **macros}
    needed = {*placed.constants.values(), placed.code["code"], placed.workspace} - {FLASH}
    fast = {
        "rams": [
            item for item in placed_in.items() if item[0] in needed and options.placement != "flash"
        ],
        "workspace": placed.workspace,
    }
    header = context.render(
        "export.h.j2",
        description=c_comment(model.description),
        format=program.format,
        manifest=manifest,
        features=enumerators(f"{options.name}_FEATURE", model.feature_names or ()),
        classes=enumerators(f"{options.name}_CLASS", model.labels),
        code=code,
        comments=dict(code.comments),
        **fast,
    )
    source = context.render(
        "export.c.j2",
        includes=dict.fromkeys(code.includes),
        labels=[(literal, len(data)) for literal, data in labels],
        arrays=arrays,
        addresses=(label_table, *code.addresses),
        total_bytes=sum(objects),
        largest_bytes=max(objects),
        code=code,
        prelude=_prelude(code, arrays, context, board.memories[placed.code["code"]].zero_wait),
        crc=zlib.crc32(b"".join(stored)),
        crc_table=c_initializer(_crc_by_nibble()),
        **fast,
    )
    cmake = context.render(
        "export.cmake.j2",
        cmsis_nn=code.details.get("cmsis_nn_sources"),
        optimize=options.optimize,
        **fast,
    )
    sources = {f"{options.name}.h": header, f"{options.name}.c": source, "CMakeLists.txt": cmake}
    if fast["rams"]:
        sources[f"{options.name}.ld"] = context.render("export.ld.j2", board=board, **fast)
    return Bundle(manifest, model, program, sources)


def _prelude(code: Code, arrays: list[dict[str, Any]], context: Context, fits_itcm: bool) -> str:
    """Only the macros and helpers that the export uses, and those that they use in turn."""
    users = [code.source, *(table.condition for table in code.addresses)]
    users += [array["section"] + " TINYSEC_ALIGNED" * bool(array["align"]) for array in arrays]
    used = {"TINYSEC_NOINLINE", *re.findall(r"\w+", " ".join(users))}
    while True:
        prelude = context.render("prelude.c.j2", used=used, fits_itcm=fits_itcm)
        prelude = without_assembly(prelude) if context.optimize == "size" else prelude
        if used >= (words := set(re.findall(r"\w+", prelude))):
            return prelude
        used |= words


def _manifest(
    model: Model, program: Program, code: Code, options: Options, board: Board
) -> tuple[Manifest, Placement]:
    interface = interface_of(model, options.name)
    row = program.sampler.evaluate(1)
    n_scores = program.evaluate(row).scores.shape[1]
    constants = tuple(
        StoredConstant(c.symbol, c.values.nbytes, float(c.heat)) for c in code.constants
    )
    code_bytes = code.code_bytes + _SHELL_BYTES + sum(len(s.encode()) + 8 for s in model.labels)
    code_bytes += _SCRUB_BYTES * len(constants)
    code_bytes += sum(_SCRUB_BYTES + 4 * len(table.entries) for table in code.addresses)
    workspace_bytes = sum(-(-field.bytes // _ALIGNMENT) * _ALIGNMENT for field in code.workspace)
    placed = place(
        constants,
        [Item("code", code_bytes)],
        board,
        options,
        workspace_bytes=workspace_bytes,
        row_bytes=interface.row_bytes + 8 * n_scores + 8,
    )
    manifest = Manifest(
        name=options.name,
        backend=options.backend,
        board=board.name,
        model_id=zlib.crc32(store.dump((program.graph, tuple(model.labels)))),
        n_features=model.n_features,
        n_scores=n_scores,
        interface=interface,
        constants=constants,
        layers=code.layers,
        code_bytes=code_bytes,
        workspace_bytes=workspace_bytes,
        caps=options.caps,
        compiled_for="flash" if options.placement == "flash" else "board",
        optimize=options.optimize,
        placement={"workspace": placed.workspace, "row": placed.row},
        versions={"tinysec": __version__} | {p: version(p) for p in ("numpy", "scikit-learn")},
        details=code.details,
    )
    return manifest, placed


def _section_macros(name: str, board: Board) -> dict[str, str]:
    """By memory. The first RAM of each tier has the tier's macro, and any other has its own."""
    macros: dict[str, str] = {}
    for memory in board.rams("data"):
        macro = f"{name}_{board.memories[memory].tier}".upper()
        macros[memory] = f"{name}_IN_{memory}".upper() if macro in macros.values() else macro
    return macros


def _crc_by_nibble() -> np.ndarray:
    table = np.arange(16, dtype=np.uint32)
    for _ in range(4):
        table = (table >> 1) ^ (table & 1) * np.uint32(_CRC_POLYNOMIAL)
    return table
