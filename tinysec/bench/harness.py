"""Link a model with firmware/qemu/harness.c, and run rows through it under QEMU."""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tinysec.ir import INVALID, Answers, Array
from tinysec.run import process, qemu, toolchain
from tinysec.run.elf import Elf
from tinysec.run.image.layout import ImageLayout
from tinysec.run.image.model import ADAPTER
from tinysec.run.trace import Listener
from tinysec.support.assets import FIRMWARE
from tinysec.support.errors import TinysecError
from tinysec.targets.cores import Core
from tinysec.targets.placement import STACK_BYTES
from tinysec.timing.memory_map import MemoryMap, Window, zero_wait

_JOB_HEADER = struct.Struct("<5I")
JOB_BYTES = qemu.BULK_BYTES - _JOB_HEADER.size
_SILENT, _IN_FULL, _DIGESTED = range(3)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MOST_SENT = 100_000  # numbers
_STACK_WINDOW = 64 << 10
_HARNESS = FIRMWARE / "qemu"


@dataclass(frozen=True)
class Replies:
    answers: Answers
    self_test: int
    stack_bytes: int | None = None


class QemuProgram:
    """Each run starts afresh, so rows are one stream. They take at most ``JOB_BYTES``."""

    def __init__(self, model_object: Path, layout: ImageLayout) -> None:
        self.model_object, self.layout = model_object, layout
        self.elf = Elf.load(_link(model_object, layout.linker_script("qemu"), layout.board.core))

    @property
    def memory(self) -> MemoryMap:
        """Where each emulated address lies on the board."""
        board, spans = self.layout.board, self.layout.emulated()
        if self.layout.mode == "tcm":
            return zero_wait(board)
        # The stack tops its emulated memory, but on the board it lies lowest.
        top = spans[board.stack_memory][-_STACK_WINDOW:]
        stack = Window(top, board.stack_memory, STACK_BYTES - _STACK_WINDOW)
        return MemoryMap(board, (stack, *(Window(span, name) for name, span in spans.items())))

    def answer(
        self, packed: Array, fixed_input: bool = False, expected: Answers | None = None
    ) -> Replies:
        """The UART is slow, so a long reply is not sent if its 64-bit digest is as ``expected``."""
        if expected is not None and len(packed) + expected.scores.size > _MOST_SENT:
            digest, stack, self_test = _decode(self._run(packed, fixed_input, reply=_DIGESTED))
            if digest == _digest(expected):
                return Replies(expected, int(self_test), int(stack))
        return _replies(self._run(packed, fixed_input), len(packed))

    def trace(self, packed: Array, fixed_input: bool, on_trace: Listener) -> None:
        self._run(packed, fixed_input, on_trace, reply=_SILENT)

    def trace_self_test(self, on_trace: Listener) -> None:
        self._run(np.zeros(0), False, on_trace)

    def answer_upset(self, packed: Array, address: int, bit: int, timeout: float) -> Replies:
        """With one bit of memory flipped from the start."""
        return _replies(
            self._run(packed, False, upset=(address, 1 << bit), timeout=timeout), len(packed)
        )

    def _run(
        self,
        packed: Array,
        fixed_input: bool,
        on_trace: Listener | None = None,
        *,
        reply: int = _IN_FULL,
        upset: tuple[int, int] = (0, 0),
        timeout: float = 600,
    ) -> bytes:
        job = _JOB_HEADER.pack(len(packed), fixed_input, reply, *upset) + packed.tobytes()
        core = self.layout.board.core
        load = {core["qemu"]["bulk"]: job}
        result = qemu.run(self.elf, on_trace, core=core.name, load=load, timeout=timeout)
        if result.status:
            raise TinysecError("The model faulted on the emulator. Export it again.")
        return result.uart


def differing_rows(actual: Answers, reference: Answers) -> Array:
    """Those that are not bit-exact. A row that has no answer has no scores to compare."""
    scores_differ = (reference.index != INVALID) & (actual.scores != reference.scores).any(axis=1)
    return np.flatnonzero((actual.index != reference.index) | scores_differ)


def _harness_object(core: Core) -> Path:
    project = {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.19)\n"
        "project(tinysec_qemu LANGUAGES C)\n"
        'add_subdirectory("${HARNESS}" qemu)\n'
    }
    definitions = {
        "HARNESS": _HARNESS.as_posix(),
        "JOB": hex(core["qemu"]["bulk"]),
        "UART": hex(core["qemu"]["uart"]),
    }
    folder = toolchain.build(project, definitions, [ADAPTER, _HARNESS], core=core.name)
    return folder / "qemu/harness.o"


def _link(model_object: Path, script: str, core: Core) -> Path:
    inputs = {
        "harness.o": _harness_object(core).read_bytes(),
        "model.o": model_object.read_bytes(),
        "link.ld": script.encode(),
    }

    def make(folder: Path) -> None:
        for name, content in inputs.items():
            (folder / name).write_bytes(content)
        linker = toolchain.require("arm-none-eabi-gcc"), "-nostdlib", "-T", "link.ld"
        command = (*linker, "harness.o", "model.o", "-o", "bench.elf")
        process.run(command, what="Linking the harness", cwd=folder)
        for name in inputs:
            (folder / name).unlink()

    return toolchain.cached("harnesses", inputs.values(), make) / "bench.elf"


def _digest(answers: Answers) -> int:
    """What the harness's ``report`` makes of these answers."""
    scores = np.where(answers.index[:, None] < 0, 0, answers.scores)
    words = np.column_stack([answers.index, scores]).astype(np.int64).ravel().view(np.uint64)
    words += np.arange(1, len(words) + 1, dtype=np.uint64) * _MIXER
    for _ in range(2):
        words = (words ^ words >> 32) * _MIXER
    return int((words ^ words >> 32).view(np.int64).sum())


def _replies(sent: bytes, rows: int) -> Replies:
    numbers = _decode(sent)
    table = numbers[:-3].reshape(rows, -1 if rows else 1)
    return Replies(Answers(table[:, 0], table[:, 1:]), int(numbers[-1]), int(numbers[-2]))


def _decode(sent: bytes) -> Array:
    """The numbers that the harness's ``send`` wrote."""
    data = np.frombuffer(sent, np.uint8)
    ends = np.flatnonzero(data < 0x80) + 1
    starts = np.append(0, ends[:-1])
    place = np.arange(len(data)) - np.repeat(starts, ends - starts)
    groups = (data & 0x7F).astype(np.uint64) << (7 * place).astype(np.uint64)
    folded = np.add.reduceat(groups, starts)
    return np.asarray((folded >> 1).astype(np.int64) ^ -(folded & 1).astype(np.int64))
