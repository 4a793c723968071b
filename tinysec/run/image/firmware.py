"""Link the image that runs on a board."""

from dataclasses import dataclass
from pathlib import Path

from tinysec.ir.bundle import Bundle
from tinysec.run import toolchain
from tinysec.run.elf import Elf
from tinysec.run.image.layout import ImageLayout, lay_out, macro_linker_script
from tinysec.run.image.model import ADAPTER, compile_bundle, heat_of
from tinysec.run.stm32h7 import INTERNAL_HZ, pll_for, require_firmware
from tinysec.support import assets, progress
from tinysec.support.options import Options
from tinysec.targets.boards import FLASH, Board, load_board

_SOURCES = assets.FIRMWARE / "stm32h7"
_BUILD_ID_BYTES = 8
_PROJECT = """\
cmake_minimum_required(VERSION 3.19)
project(tinysec_firmware LANGUAGES C ASM)
set(TINYSEC_BOARD_DIR "${CMAKE_SOURCE_DIR}")
set(TINYSEC_MODEL_OBJECT "${CMAKE_SOURCE_DIR}/model.o")
add_subdirectory("${SOURCES}" stm32h7)
"""


@dataclass(frozen=True)
class Firmware:
    """``firmware.elf``, ``.bin`` and ``.hex`` in a folder."""

    folder: Path
    layout: ImageLayout

    @property
    def board(self) -> Board:
        return self.layout.board

    @property
    def elf(self) -> Path:
        return self.folder / "firmware.elf"

    @property
    def binary(self) -> bytes:
        """What flash holds, from its first address."""
        return (self.folder / "firmware.bin").read_bytes()

    @property
    def build_id(self) -> str:
        elf = Elf.load(self.elf)
        return elf.read(elf.symbol("__build_id").address, _BUILD_ID_BYTES).hex()

    def files(self) -> dict[str, bytes]:
        names = [f"firmware.{suffix}" for suffix in ("elf", "bin", "hex")]
        return {name: (self.folder / name).read_bytes() for name in names}

    def used(self) -> dict[str, int]:
        """The bytes of each memory that the whole image takes."""
        sections = Elf.load(self.elf).sections
        return {
            name: max(
                (s.address + s.size - m.origin for s in sections if m.origin <= s.address < m.end),
                default=0,
            )
            for name, m in self.board.memories.items()
        } | {FLASH: len(self.binary)}


def build(bundle: Bundle, options: Options) -> Firmware:
    board = require_firmware(load_board(options.board))
    with progress.working(f"Building {bundle.manifest.name} for {board.name}"):
        model_object = compile_bundle(bundle, options)
        layout = lay_out(model_object, heat_of(bundle.manifest), board, options, options.placement)
        return link(layout, model_object)


def link(layout: ImageLayout, model_object: Path) -> Firmware:
    files: dict[str, str | bytes] = {
        "CMakeLists.txt": _PROJECT,
        "board.h": _board_header(layout.board),
        "firmware.ld": layout.linker_script("board"),
        "model.o": model_object.read_bytes(),
    }
    folder = toolchain.build(files, {"SOURCES": _SOURCES.as_posix()}, [ADAPTER, _SOURCES])
    return Firmware(folder, layout)


def board_files(board: Board) -> dict[str, str]:
    """What CMake needs in TINYSEC_BOARD_DIR to build for this board without Python."""
    return {"board.h": _board_header(board), "firmware.ld": macro_linker_script(board)}


def _board_header(board: Board) -> str:
    require_firmware(board)
    return assets.render("image/board.h.j2", board=board, pll_for=pll_for, internal_hz=INTERNAL_HZ)
