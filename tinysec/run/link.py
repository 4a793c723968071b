"""Talk to the firmware over a serial port, and resend whatever the line loses."""

import errno
import secrets
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import serial
from numpy.typing import NDArray
lazy from serial.tools import list_ports

from tinysec.run.protocol import END, REPLY, Command, Identity, SerialFrame, Status
from tinysec.support.errors import TinysecError

_READ_SECONDS = 0.05
_BITS_PER_BYTE = 10
_LONGEST_REPLY = 1 << 21
_SELF_TEST_CAUSES = {1: "its weights fail their CRC", 2: "it gets a known answer wrong"}


@dataclass(frozen=True)
class TimedAnswers:
    index: NDArray[np.int32]
    cycles: NDArray[np.uint32]  # cycles only where Identity.counts_cycles
    scores: NDArray[np.int64]


@dataclass
class SerialLink:
    port: Any  # an open pyserial port
    first_wait: float = 0.5  # seconds before a resend, beyond the time on the wire; it doubles
    patience: float = 7.0  # seconds before giving up on a request
    watch: Callable[[], None] = lambda: None  # called while waiting; raises if the other end died
    resends: int = 0
    identity: Identity = field(init=False)
    _position: int = field(init=False, default=0)
    _sequence: int = field(init=False, default_factory=lambda: secrets.randbits(16))
    _received: bytes = field(init=False, default=b"")

    def __post_init__(self) -> None:
        self._ask_identity(Command.IDENTIFY)

    def self_test(self) -> Identity:
        """Run the self-test again, which also ends the current stream."""
        self.restart()
        return self._ask_identity(Command.SELF_TEST)

    def require_self_test(self) -> None:
        if result := self.identity.self_test:
            raise TinysecError(
                f"The firmware failed its self-test ({_SELF_TEST_CAUSES.get(result, result)}) and "
                "refuses to answer. Run `tinysec flash` again; if it still fails, export again."
            )

    def restart(self) -> None:
        """Make the next row the first of a new stream."""
        self._position = 0

    def infer(
        self,
        rows: NDArray[np.uint8],
        fixed: bool = False,
        advance: Callable[[float], None] = lambda _rows: None,
    ) -> TimedAnswers:
        """Answers for packed rows, which continue the stream of the earlier ones."""
        shape = self.identity
        if rows.shape[1] != shape.row_bytes:
            raise TinysecError(
                f"The firmware takes rows of {shape.row_bytes} bytes, not {rows.shape[1]}. "
                "Run `tinysec flash` with this export."
            )
        answer = np.dtype(
            [("index", "<i4"), ("cycles", "<u4"), ("scores", "<i8", (shape.n_scores,))]
        )
        answers = np.empty(len(rows), answer)
        command = Command.INFER_FIXED if fixed else Command.INFER
        for start in range(0, len(rows), shape.batch):
            batch = rows[start : start + shape.batch]
            body = self._exchange(command, batch.tobytes(), len(batch) * answer.itemsize)
            answers[start : start + len(batch)] = np.frombuffer(body, answer, len(batch))
            self._position += len(batch)
            advance(len(batch))
        return TimedAnswers(answers["index"], answers["cycles"], answers["scores"])

    def _ask_identity(self, command: Command) -> Identity:
        identity = Identity.decode(self._exchange(command, b"", 0))
        if identity is None:
            raise TinysecError(
                "The firmware speaks another version of the protocol. Run `tinysec flash` again."
            )
        self.identity = identity
        return identity

    def _exchange(self, command: Command, body: bytes, reply_bytes: int) -> bytes:
        self._sequence = (self._sequence + 1) & 0xFFFF
        request = SerialFrame(command, Status.OK, self._sequence, self._position, body)
        encoded = request.encode()
        on_wire = (len(encoded) + reply_bytes) * _BITS_PER_BYTE / self.port.baudrate
        wait = self.first_wait + 2 * on_wire
        if command == Command.IDENTIFY:
            wait = min(wait, SerialLink.first_wait)  # firmware that is still booting hears nothing
        deadline = time.monotonic() + self.patience + 16 * on_wire
        try:
            while (now := time.monotonic()) < deadline:
                self.port.write(encoded)
                if reply := self._await_reply(request, reply_bytes, min(now + wait, deadline)):
                    return self._accept(reply)
                self.resends += 1
                wait *= 2
        except OSError as error:  # pyserial's own errors are among these
            self.watch()
            raise TinysecError(f"Lost {self.port.name} ({error}). Check the cable.") from error
        raise TinysecError(
            f"No tinysec firmware answers on {self.port.name} at {self.port.baudrate} baud. Check "
            "the port and --board, close any terminal that has it open, and run `tinysec flash`."
        )

    def _await_reply(
        self, request: SerialFrame, reply_bytes: int, deadline: float
    ) -> SerialFrame | None:
        wanted = (request.command | REPLY, request.sequence, request.position)
        while time.monotonic() < deadline:
            missing = max(reply_bytes - len(self._received), self.port.in_waiting, 1)
            data = self.port.read(missing)
            if not data:
                self.watch()
            *pieces, self._received = (self._received[-_LONGEST_REPLY:] + data).split(END)
            for frame in filter(None, map(SerialFrame.decode, pieces)):
                if (frame.command, frame.sequence, frame.position) == wanted:
                    return frame
        return None

    def _accept(self, reply: SerialFrame) -> bytes:
        if reply.status == Status.OK:
            return reply.body
        if reply.status == Status.SELF_TEST_FAILED:
            self._ask_identity(Command.IDENTIFY)
            self.require_self_test()
        if reply.status == Status.FAULTED:
            exception, *words = struct.unpack("<6I", reply.body)
            names = ("pc", "lr", "CFSR", "HFSR", "BFAR")
            registers = ", ".join(f"{n} {w:#010x}" for n, w in zip(names, words, strict=True))
            raise TinysecError(
                f"The firmware crashed (exception {exception}: {registers}). Reset the board, and "
                "report this with the firmware.elf that `tinysec build` writes."
            )
        if reply.status == Status.OUT_OF_STEP:
            raise TinysecError(
                "The board lost its place in the stream: it was reset, or another program is "
                "using the port. Run the command again."
            )
        raise TinysecError("The firmware rejected a request. Run `tinysec flash` with this export.")


@contextmanager
def opened(url: str, baud: int) -> Iterator[Any]:
    """A serial device, or any URL that pyserial knows."""
    try:
        port = serial.serial_for_url(
            url, baud, timeout=_READ_SECONDS, write_timeout=60, exclusive=True
        )
    except (OSError, ValueError, TypeError) as error:
        raise TinysecError(f"Cannot open {url}: {error}. {_port_remedy(error)}") from error
    with port:
        yield port


def serial_ports() -> list[Any]:
    return [port for port in list_ports.comports() if port.vid is not None]


def _port_remedy(error: Exception) -> str:
    number = getattr(error, "errno", None)
    if number == errno.EACCES:
        return "Join the group that owns it (`sudo usermod -aG dialout $USER`), and log in again."
    if number in (errno.EBUSY, errno.EAGAIN):
        return "Close the program that has it open."
    found = ", ".join(port.device for port in serial_ports())
    return f"USB serial ports here: {found}." if found else "No USB serial port is plugged in."
