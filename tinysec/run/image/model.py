"""Compile an export and the adapter into one relocatable object, which any harness can link."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np

from tinysec.ir import Array
from tinysec.ir.bundle import MANIFEST, MANIFEST_VERSION, Bundle, Manifest
from tinysec.ir.graph import as_float32
from tinysec.ir.interface import Interface
from tinysec.ir.spectral import counts
from tinysec.run import cmsis_nn, toolchain
from tinysec.support.assets import FIRMWARE
from tinysec.support.options import Options
from tinysec.targets.boards import load_board
from tinysec.targets.cores import DEFAULT_CORE

ADAPTER = FIRMWARE / "model"
_CONVERSIONS: dict[str, Callable[[Array], Array]] = {"float32": as_float32, "int16": counts}
_PROJECT = """\
cmake_minimum_required(VERSION 3.19)
project(tinysec_object LANGUAGES C)
set(TINYSEC_EXPORT "${CMAKE_SOURCE_DIR}/export" CACHE PATH "")
add_subdirectory("${ADAPTER}" model)
"""


def compile_bundle(bundle: Bundle, options: Options) -> Path:
    manifest = bundle.manifest
    libraries = {}
    if "CMSIS_NN_DIR" in bundle.sources["CMakeLists.txt"]:
        libraries["CMSIS_NN_DIR"] = cmsis_nn.source_tree(options.cmsis_nn).resolve()
    depends = [tree / part for tree in libraries.values() for part in ("Include", "Source")]
    definitions: dict[str, str | Path] = {
        "TINYSEC_IN_FLASH": str(options.placement == "flash"),
        "TINYSEC_PROFILED": "ON",
        **libraries,
    }
    sources, core = bundle.sources, load_board(options.board).core.name
    return compile_sources(sources, manifest.name, manifest.interface, definitions, depends, core)


def compile_sources(
    sources: Mapping[str, str | bytes],
    name: str,
    interface: Interface,
    definitions: Mapping[str, str | Path] | None = None,
    depends: Iterable[Path] = (),
    core: str = DEFAULT_CORE,
) -> Path:
    """The cached ``model.o`` of a CMake project that has an export's library and header."""
    files = {f"export/{file}": content for file, content in sources.items()}
    manifest = {"version": MANIFEST_VERSION, "name": name, "interface": asdict(interface)}
    files[f"export/{MANIFEST}"] = json.dumps(manifest)
    files["CMakeLists.txt"] = _PROJECT
    definitions = {"ADAPTER": ADAPTER.as_posix(), **(definitions or {})}
    build = toolchain.build(files, definitions, [ADAPTER, *depends], core=core)
    return build / "model" / "model.o"


def heat_of(manifest: Manifest) -> dict[str, float]:
    """The heat of each constant and function that the manifest knows."""
    checks = ("self_test", "scrub", "scrub_array", "known_answers", "try_noise", "checks")
    cold = [f"{manifest.name}_{suffix}" for suffix in (*checks, "labels", "label_text")]
    return {
        **dict.fromkeys(cold, 0.0),
        **{function: 2.0 for layer in manifest.layers for function in layer.functions},
        **{constant.symbol: constant.heat for constant in manifest.constants},
    }


def pack_rows(manifest: Manifest, rows: Array) -> Array:
    """Rows as the adapter takes them: uint8[rows, row_bytes]."""
    parts = []
    for dtype, width in manifest.interface.row:
        part, rows = _CONVERSIONS[dtype](rows[:, :width]), rows[:, width:]
        parts.append(np.ascontiguousarray(part).view(np.uint8))
    return np.hstack(parts)
