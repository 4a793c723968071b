"""Run rows through the board's own image, on Renode."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tinysec.bench.harness import QemuProgram, Replies
from tinysec.ir import Answers, Array
from tinysec.run import renode
from tinysec.run.elf import Elf
from tinysec.run.image import firmware
from tinysec.run.link import SerialLink
from tinysec.run.trace import Listener
from tinysec.timing.memory_map import on_board

_ROWS_PER_TRACE = 256  # bounds the file that holds a trace


class RenodeProgram:
    """Each run starts a new stream, as under QEMU."""

    def __init__(self, image: firmware.Firmware, link: SerialLink, emulator: renode.Renode) -> None:
        self.layout = image.layout
        self.elf = Elf.load(image.elf)
        self.memory = on_board(image.board)
        self._link, self._emulator = link, emulator

    def answer(
        self, packed: Array, fixed_input: bool = False, expected: Answers | None = None
    ) -> Replies:
        self._link.restart()
        replies = self._link.infer(packed, fixed_input)
        answers = Answers(replies.index.astype(np.int64), replies.scores)
        return Replies(answers, self._link.identity.self_test)

    def trace(self, packed: Array, fixed_input: bool, on_trace: Listener) -> None:
        # The firmware's own code, which mostly moves bytes, is all in this section.
        text = next(section for section in self.elf.sections if section.name == ".text")
        self._link.restart()
        for start in range(0, len(packed), _ROWS_PER_TRACE):
            with self._emulator.tracing(on_trace, range(text.address, text.address + text.size)):
                self._link.infer(packed[start : start + _ROWS_PER_TRACE], fixed_input)


@contextmanager
def on_renode(program: QemuProgram) -> Iterator[RenodeProgram]:
    image = firmware.link(program.layout, program.model_object)
    with renode.emulated(image.binary, image.board) as (link, emulator):
        yield RenodeProgram(image, link, emulator)
