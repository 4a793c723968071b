"""Write an image to the start of an STM32H7's flash, and keep all that lies outside it.

Flash is erased by the sector, and pyOCD's algorithm erases one sector more than it is asked to.
So whatever may be erased is read first, saved to a file, and programmed back before the image is.
"""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import NDArray
from pyocd.core import exceptions

from tinysec.support import progress
from tinysec.support.errors import TinysecError
from tinysec.support.files import replacing

ORIGIN, SECTOR_BYTES, SECTORS_PER_BANK = 0x0800_0000, 128 << 10, 8
_SECTORS = 2 * SECTORS_PER_BANK
_WORD_BYTES = 32  # programmed as a whole, and only once between erasures
_BLANK = 0xFF
_UNIQUE_ID = 0x1FF1_E800  # three words; from ST's stm32h743xx.h
_READ_BYTES = 32 << 10
_MOST_TORN_WORDS = 8  # a write that is cut short leaves one word that fails its ECC

type _Bytes = NDArray[np.uint8]  # all of the flash
type _Words = NDArray[np.bool_]  # a choice among its words


class Rewrite:
    """Making one only reads the chip. ``run`` changes it."""

    def __init__(self, target: Any, image: bytes) -> None:
        self._target, self._image = target, np.frombuffer(image, np.uint8)
        self._file = _rescue_file(target)
        saved = _rescued(self._file)
        needed = range(-(-len(image) // SECTOR_BYTES))
        self._sectors = sorted({*needed, *np.flatnonzero(saved != _BLANK) // SECTOR_BYTES})
        sector_of_word = np.arange(0, len(saved), _WORD_BYTES) // SECTOR_BYTES
        at_risk = {*self._sectors, *map(_also_erased, self._sectors)}
        self._outside = np.isin(sector_of_word, [s for s in at_risk if self._region(s)])
        self._outside[: len(image) // _WORD_BYTES] = False
        with progress.working("Reading what lies beyond the image"):
            # An erasure that was cut short can tear any number of words.
            most_torn = len(saved) if self._file.exists() else _MOST_TORN_WORDS
            self._kept = self._read(self._outside, most_torn)
        self._kept[: len(image)] = saved[: len(image)] = _BLANK
        # Whatever an interrupted run has left of the saved bytes has at least their set bits.
        if np.any((saved != _BLANK) & (self._kept & saved != saved)):
            raise TinysecError(
                f"An interrupted run saved a part of this chip's flash in {self._file}, and the "
                "chip has been written since. Nothing was erased. Move that file away to keep "
                "what the chip holds now."
            )
        self._kept &= saved

    @property
    def rescue_note(self) -> str:
        """For the end of a message about a failure."""
        if not self._file.exists():
            return ""
        return f" What lay beyond the image is saved in {self._file}; the next run puts it back."

    def run(self) -> None:
        wanted = self._kept.copy()
        wanted[: len(self._image)] = self._image
        try:
            with replacing(self._file) as draft:
                draft.write_bytes(self._kept.tobytes())
        except OSError as error:
            raise TinysecError(
                f"Cannot save a copy of the flash ({error}). Nothing was erased. "
                f"Make room in {self._file.parent}, and check its permissions."
            ) from error
        for sector in progress.track(self._sectors, "Erasing", len(self._sectors)):
            flash = self._region(sector).flash
            flash.init(flash.Operation.ERASE)
            flash.erase_sector(ORIGIN + int(sector) * SECTOR_BYTES)
        # Not all that is at risk gets erased: a sector may be write-protected.
        self._put(wanted, self._read(self._outside, len(wanted)), self._outside, "the rest back")
        self._file.unlink()
        inside = np.arange(len(self._outside)) < len(self._image) // _WORD_BYTES
        self._put(wanted, np.full_like(wanted, _BLANK), inside, f"{len(self._image):,} bytes")

    def _put(self, wanted: _Bytes, present: _Bytes, words: _Words, what: str) -> None:
        """Blank words are left alone, so that the user's firmware can still program them."""
        differing = words & (wanted != present).reshape(-1, _WORD_BYTES).any(axis=1)
        pages = list(_runs(differing, self._region(0).page_size))
        for page in progress.track(pages, f"Programming {what}", len(pages)):
            flash = self._region(page.start // SECTOR_BYTES).flash
            flash.init(flash.Operation.PROGRAM)
            flash.program_page(ORIGIN + page.start, wanted[page].tolist())
        if pages:
            flash.cleanup()
        wrong = (self._read(words, len(wanted)) != wanted) & words.repeat(_WORD_BYTES)
        if wrong.any():
            raise TinysecError(
                f"Flash differs from the image at {ORIGIN + int(wrong.argmax()):#010x}. Check the "
                "board's supply and run the command again; if it recurs, the flash is worn."
                f"{self.rescue_note}"
            )

    def _read(self, words: _Words, most_torn: int) -> _Bytes:
        """The other words, and torn ones, are given as blank."""
        found = _blank()
        waiting = list(_runs(words, _READ_BYTES))
        while waiting:
            part = waiting.pop()
            address, size = ORIGIN + part.start, part.stop - part.start
            try:
                found[part] = self._target.read_memory_block8(address, size)
            except exceptions.TransferFaultError as error:
                if size > _WORD_BYTES:
                    middle = part.start + size // _WORD_BYTES // 2 * _WORD_BYTES
                    waiting += [slice(part.start, middle), slice(middle, part.stop)]
                elif (most_torn := most_torn - 1) < 0:
                    raise TinysecError(
                        f"The flash around {address:#010x} cannot be read, so it could not be "
                        "kept. Nothing was erased. If you need nothing there, erase that sector "
                        "with STM32CubeProgrammer."
                    ) from error
        return found

    def _region(self, sector: int) -> Any:
        return self._target.memory_map.get_region_for_address(ORIGIN + int(sector) * SECTOR_BYTES)


def _also_erased(sector: int) -> int:
    """The algorithm's loop runs up to and including the next sector's address. It takes an address
    past the end for the first sector of the second bank."""
    return sector + 1 if sector + 1 < _SECTORS else SECTORS_PER_BANK


def _runs(words: _Words, limit: int) -> Iterator[slice]:
    """The chosen words as ranges of bytes, none of which crosses a multiple of ``limit``."""
    edges = np.flatnonzero(np.diff(words, prepend=False, append=False)) * _WORD_BYTES
    for start, stop in edges.reshape(-1, 2).tolist():
        cuts = range(start - start % limit + limit, stop, limit)
        yield from (slice(*ends) for ends in pairwise([start, *cuts, stop]))


def _blank() -> _Bytes:
    return np.full(_SECTORS * SECTOR_BYTES, _BLANK, np.uint8)


def _rescue_file(target: Any) -> Path:
    """Not in the cache, which users are free to delete."""
    chip = "".join(f"{target.read32(_UNIQUE_ID + offset):08x}" for offset in (8, 4, 0))
    return platformdirs.user_state_path("tinysec") / f"flash-{chip}.bin"


def _rescued(file: Path) -> _Bytes:
    """The file is a raw copy of the flash, blank wherever nothing was saved."""
    saved = _blank()
    if file.exists():
        content = np.fromfile(file, np.uint8, len(saved))
        saved[: len(content)] = content
    return saved
