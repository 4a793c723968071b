"""Refuse a stream in which the detector could not have seen a jammer."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from tinysec.ir import Array
from tinysec.ir.detector import COLUMNS, RANGE_BITS
from tinysec.support.errors import TinysecError

_LIMIT_DB = 1 << RANGE_BITS


def checked(chunks: Iterable[Array], calibrated: Collection[str] = ()) -> Iterator[Array]:
    """The same chunks, and then an error if a column that matters had no usable reading."""
    usable, stray = np.zeros((2, len(COLUMNS)), int)
    for rows in chunks:
        for column, readings in enumerate(rows.T):
            size = np.abs(readings)
            usable[column] += np.count_nonzero(size < _LIMIT_DB)
            # A code for "no reading", such as -999, stays the same. Other units vary.
            beyond = readings[(size >= _LIMIT_DB) & (size < np.inf)]
            stray[column] += np.count_nonzero(beyond[1:] != beyond[:-1])
        yield rows
    for name, good, bad in zip(COLUMNS, usable, stray, strict=True):
        if bad > good and (name in calibrated or not calibrated):
            raise TinysecError(
                f"Most readings of {name} are beyond ±{_LIMIT_DB} dB. Give decibels, not "
                "tenths or hundredths of one."
            )
    if not usable.any():
        raise TinysecError(
            f"There is no usable reading of {' or '.join(COLUMNS)}: each is missing, or beyond "
            f"±{_LIMIT_DB} dB. Check the log and its units."
        )
    require(calibrated, [name for name, good in zip(COLUMNS, usable, strict=True) if good])


def require(calibrated: Collection[str], present: Collection[str]) -> None:
    if absent := [name for name in calibrated if name not in present]:
        raise TinysecError(
            f"The detector was calibrated on {' and '.join(calibrated)}, and the stream has no "
            f"readings of {absent[0]}. Give its column that name, or calibrate on a recording "
            "with the stream's columns."
        )
