"""The frames that the firmware speaks. firmware/stm32h7/frame.c and main.c are the other side."""

import struct
import zlib
from dataclasses import dataclass
from enum import IntEnum

from tinysec.ir.interface import KINDS

VERSION = 1
PROBLEMS = (
    "the core supply did not become ready",
    "the regulator did not reach its voltage",
    "the external oscillator did not start",
    "the PLL did not take over",
)
REPLY = 0x80

END, _ESCAPE = b"\xc0", b"\xdb"
_CRC = struct.Struct("<I")
_HEADER = struct.Struct("<BBHI")
_IDENTITY = struct.Struct("<6Ii4I8s")
_REVISIONS = {0x1003: "Y", 0x2001: "X", 0x2003: "V"}


class Command(IntEnum):
    IDENTIFY = 1
    SELF_TEST = 2
    INFER = 3
    INFER_FIXED = 4


class Status(IntEnum):
    OK = 0
    BAD_REQUEST = 1
    SELF_TEST_FAILED = 2
    OUT_OF_STEP = 3
    FAULTED = 4


@dataclass(frozen=True)
class SerialFrame:
    command: int
    status: int = Status.OK
    sequence: int = 0
    position: int = 0  # how many rows of the stream came before
    body: bytes = b""

    def encode(self) -> bytes:
        content = _HEADER.pack(self.command, self.status, self.sequence, self.position) + self.body
        plain = _CRC.pack(zlib.crc32(content)) + content
        return END + plain.replace(_ESCAPE, b"\xdb\xdd").replace(END, b"\xdb\xdc") + END

    @classmethod
    def decode(cls, escaped: bytes) -> SerialFrame | None:
        """The frame that lay between two END bytes, or None if that was anything else."""
        plain = escaped.replace(b"\xdb\xdc", END).replace(b"\xdb\xdd", _ESCAPE)
        content = plain[_CRC.size :]
        if len(content) < _HEADER.size or _CRC.unpack_from(plain)[0] != zlib.crc32(content):
            return None
        command, status, sequence, position = _HEADER.unpack_from(content)
        return cls(command, status, sequence, position, content[_HEADER.size :])


@dataclass(frozen=True)
class Identity:
    """What the firmware says about itself."""

    model_id: int
    kind: str
    row_bytes: int
    n_scores: int
    batch: int  # the most rows in one request
    self_test: int  # what NAME_self_test returned
    clock_hz: int
    chip_id: int  # DBGMCU_IDCODE
    problems: tuple[str, ...]
    counts_cycles: bool  # the counter tells a divide from an add, as only silicon's does
    build_id: str

    @classmethod
    def decode(cls, body: bytes) -> Identity | None:
        """None for another version of the protocol."""
        if len(body) != _IDENTITY.size:
            return None
        version, model, kind, row_bytes, n_scores, batch, *rest = _IDENTITY.unpack(body)
        self_test, clock_hz, chip_id, problems, counts_cycles, build_id = rest
        if version != VERSION or kind >= len(KINDS):
            return None
        return cls(
            model,
            KINDS[kind],
            row_bytes,
            n_scores,
            batch,
            self_test,
            clock_hz,
            chip_id,
            tuple(text for bit, text in enumerate(PROBLEMS) if problems >> bit & 1),
            bool(counts_cycles),
            build_id.hex(),
        )

    @property
    def revision(self) -> str:
        return _REVISIONS.get(self.chip_id >> 16, f"{self.chip_id >> 16:#06x}")
