"""Arrays of mixed widths, end to end in one array of words."""

from typing import Any

import numpy as np

from tinysec.ir import Array


def narrowest(highest: int) -> np.dtype[Any]:
    return np.min_scalar_type(max(int(highest), 0))


class Packer:
    def __init__(self) -> None:
        self._data = bytearray()

    def add(self, values: Array, first_index: int = 0) -> int:
        """Gives where element zero would be, if ``values`` start at ``first_index``.

        Booleans become bits.
        """
        if values.dtype == bool:
            values = np.packbits(np.pad(values, (first_index % 8, 0)), bitorder="little")
            first_index //= 8
        origin = self.align(values.itemsize) - first_index * values.itemsize
        self._data += values.astype(values.dtype.newbyteorder("<")).tobytes()
        return origin

    def align(self, size: int) -> int:
        self._data += bytes(-len(self._data) % size)
        return len(self._data)

    def words(self) -> Array:
        self.align(4)
        return np.frombuffer(self._data, "<u4")
