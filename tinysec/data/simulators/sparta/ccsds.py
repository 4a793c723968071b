"""CCSDS telecommand channel coding: randomiser, BCH(63,56) codeblocks and the CLTU."""

from functools import cache
from typing import NamedTuple

ACQUISITION = b"\xaa\xaa"  # 16 alternating bits
START = b"\xeb\x90"
TAIL = b"\xc5\xc5\xc5\xc5\xc5\xc5\xc5\x79"
DATA_BYTES = 7  # in a codeblock, before its parity byte
_BLOCK_BYTES = DATA_BYTES + 1
_FILL = b"\x55"
_GENERATOR = 0b1100_0101  # x^7 + x^6 + x^2 + 1


class Decoded(NamedTuple):
    frame: bytes  # with its fill; sound only if no codeblock failed
    failures: int


@cache
def _random_sequence(length: int) -> int:
    """The output of x^8 + x^6 + x^4 + x^3 + x^2 + x + 1, started from all ones."""
    bits = [1] * 8
    while len(bits) < 8 * length:
        bits.append(sum(bits[tap - 8] for tap in (0, 1, 2, 3, 4, 6)) % 2)
    return int("".join(map(str, bits)), 2)


def randomise(data: bytes) -> bytes:
    """Its own inverse."""
    return (int.from_bytes(data) ^ _random_sequence(len(data))).to_bytes(len(data))


@cache
def _remainder(byte: int) -> int:
    """Of byte * x^7 over the generator."""
    remainder = byte << 7
    while remainder >> 7:
        remainder ^= _GENERATOR << (remainder.bit_length() - 8)
    return remainder


def parity(data: bytes) -> int:
    """The last byte of a codeblock: seven inverted parity bits, then a zero filler bit."""
    remainder = 0
    for byte in data:
        remainder = _remainder(remainder << 1 ^ byte)
    return (remainder ^ 0x7F) << 1


def encode(frame: bytes) -> bytes:
    """A whole burst: the acquisition sequence, then the frame's CLTU."""
    data = randomise(frame) + _FILL * (-len(frame) % DATA_BYTES)
    blocks = [data[i : i + DATA_BYTES] for i in range(0, len(data), DATA_BYTES)]
    return ACQUISITION + START + b"".join(b + bytes([parity(b)]) for b in blocks) + TAIL


def decode(burst: bytes) -> Decoded | None:
    """Check each codeblock, correcting nothing. None if the start sequence is not there."""
    body = burst[len(ACQUISITION) : -len(TAIL)]
    if not body.startswith(START):
        return None
    blocks = [body[i : i + _BLOCK_BYTES] for i in range(len(START), len(body), _BLOCK_BYTES)]
    failures = sum(parity(block[:DATA_BYTES]) != block[DATA_BYTES] & 0xFE for block in blocks)
    return Decoded(randomise(b"".join(block[:DATA_BYTES] for block in blocks)), failures)
