"""What a review needs beyond the bench: bit flips, the self-test's cost, and how to rebuild."""

import hashlib
import platform
from dataclasses import dataclass

import numpy as np

from tinysec.bench.harness import QemuProgram
from tinysec.bench.linking import link_export
from tinysec.bench.speed import rows_within
from tinysec.ir import Array
from tinysec.ir.bundle import Bundle
from tinysec.run import toolchain
from tinysec.run.image.layout import ImageLayout
from tinysec.run.image.model import pack_rows
from tinysec.support import progress
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options
from tinysec.timing.profiler import Profiler

FLIPS = 100
_ROWS_PER_FLIP = (4_000_000, 200)  # work, and rows
_HANG_SECONDS = 10


@dataclass(frozen=True)
class Upset:
    """One bit of one constant, flipped in the emulator's memory."""

    symbol: str
    byte: int
    bit: int
    changed: int | None  # rows whose class changed; None if the program faulted or hung
    caught: bool  # by the self-test


@dataclass(frozen=True)
class Evidence:
    layout: ImageLayout
    upsets: list[Upset]
    upset_rows: int
    self_test_cycles: int
    hashes: dict[str, str]  # SHA-256, by what was hashed
    versions: dict[str, str]
    flags: str


def gather(bundle: Bundle, rows: Array, options: Options, flips: int = FLIPS) -> Evidence:
    manifest = bundle.manifest
    program = link_export(bundle, options)
    profiler = Profiler(program.elf, ["tinysec_self_test"], program.memory)
    program.trace_self_test(profiler.feed)
    tried = rows[rows_within(bundle.model, len(rows), *_ROWS_PER_FLIP)]
    hashed = {
        **bundle.files(),
        "model.o, as built for the bench": program.model_object.read_bytes(),
        "the rows, as the C reads them": pack_rows(manifest, rows).tobytes(),
    }
    return Evidence(
        program.layout,
        _upsets(program, bundle, tried, flips),
        len(tried),
        profiler.finish()["tinysec_self_test"].calls[0].cold.nominal,
        {name: _sha256(content) for name, content in hashed.items()},
        {
            **{f"{name}, at export": version for name, version in manifest.versions.items()},
            "Python": platform.python_version(),
            **{name: toolchain.version(name) for name in toolchain.TOOLS if name != "cc"},
        },
        toolchain.compiler_flags(program.layout.board.core.name),
    )


def _upsets(program: QemuProgram, bundle: Bundle, rows: Array, flips: int) -> list[Upset]:
    """Seeded, and even over the bits that an inference can read. Each has a run of its own."""
    read = [constant for constant in bundle.manifest.constants if constant.heat]
    if not read:
        return []
    ends = np.cumsum([constant.bytes for constant in read])
    packed, reference = pack_rows(bundle.manifest, rows), bundle.run(rows).index
    positions = np.sort(np.random.default_rng(0).integers(8 * ends[-1], size=flips))
    upsets = []
    for position in progress.track(positions.tolist(), "Flipping bits", flips):
        which = int(np.searchsorted(ends, position // 8, "right"))
        symbol, bit = read[which].symbol, position % 8
        byte = position // 8 - int(ends[which]) + read[which].bytes
        flip = program.elf.symbol(symbol).address + byte, bit, _HANG_SECONDS
        try:
            replies = program.answer_upset(packed, *flip)
            changed = int(np.sum(replies.answers.index != reference))
        except TinysecError:
            replies, changed = program.answer_upset(packed[:0], *flip), None
        upsets.append(Upset(symbol, byte, bit, changed, replies.self_test != 0))
    return upsets


def _sha256(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()
