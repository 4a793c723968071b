"""Values as C literals."""

import numpy as np

from tinysec.ir import Array
from tinysec.support.errors import TinysecError

MAX_LABEL_BYTES = 4095  # the longest string literal that C99 guarantees
_PER_LINE = {1: 20, 2: 12, 4: 8, 8: 4}


def c_string(text: str) -> tuple[str, bytes]:
    """The literal, and the bytes that it stands for.

    Octal escapes are used because, unlike hex ones, they end after three digits.
    """
    data = text.encode(errors="replace")
    if len(data) > MAX_LABEL_BYTES or 0 in data:
        raise TinysecError(
            f"The label {text[:40]!r} has a NUL character or more than {MAX_LABEL_BYTES} bytes, "
            "so it cannot be a C string. Rename that class."
        )
    plain = set(range(0x20, 0x7F)) - set(b'"\\?')
    escaped = "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in data)
    return f'"{escaped}"', data + b"\0"


def c_initializer(values: Array) -> str:
    numbers = values.ravel().tolist()
    if values.dtype == np.float32:
        items = [f"{number.hex().replace('0000000p', 'p')}f" for number in numbers]
    elif values.dtype.kind == "u" and values.itemsize >= 4:
        items = list(map(hex, numbers))
    else:
        items = list(map(str, numbers))
    step = _PER_LINE[values.itemsize]
    lines = (",".join(items[start : start + step]) for start in range(0, len(items), step))
    return "    " + ",\n    ".join(lines)
