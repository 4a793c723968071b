"""Answer a program's semihosting calls, giving it a console and nothing else.

QEMU's own semihosting opens, deletes and runs whatever the program names. Told to use a debugger
instead, it forwards each such call in GDB's remote protocol, and this is that debugger.
"""

import re
from typing import IO

_PACKET = re.compile(rb"\$([^#]*)#..")
_ACCESS_DENIED = b"F-1,d"
_CONSOLE_WRITE = re.compile(rb"Fwrite,0*[12],([0-9a-f]+),([0-9a-f]+)")
_HARMLESS = {
    re.compile(rb"Fisatty,0*[012]"): b"F1",
    re.compile(rb"F(close,0*[012]|read,0+,.*)"): b"F0",  # the console's input is empty
}
_LARGEST_READ = 2048  # half of QEMU's packet size
_KEPT_BYTES = 1 << 20


class Debugger:
    def __init__(self, commands: IO[bytes]) -> None:
        self.console = bytearray()
        self._commands = commands
        self._received = b""
        self._fetching = 0  # bytes of console text asked for

    def resume(self) -> None:
        self._send(b"c")

    def receive(self, data: bytes) -> None:
        self._received += data
        while packet := _PACKET.search(self._received):
            self._received = self._received[packet.end() :]
            self._answer(packet[1])

    def _answer(self, packet: bytes) -> None:
        if self._fetching:
            size, self._fetching = self._fetching, 0
            readable = len(packet) == 2 * size  # otherwise it is an error code
            if readable:
                self.console += bytes.fromhex(packet.decode())
                del self.console[:-_KEPT_BYTES]
            self._send(b"F%x" % size if readable else _ACCESS_DENIED)
        elif write := _CONSOLE_WRITE.fullmatch(packet):
            self._fetching = min(int(write[2], 16), _LARGEST_READ)
            self._send(b"m%s,%x" % (write[1], self._fetching) if self._fetching else b"F0")
        elif packet.startswith(b"F"):
            replies = (reply for call, reply in _HARMLESS.items() if call.fullmatch(packet))
            self._send(next(replies, _ACCESS_DENIED))

    def _send(self, packet: bytes) -> None:
        self._commands.write(b"+$%s#%02x" % (packet, sum(packet) % 256))
