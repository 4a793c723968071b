"""RSS and SJNR as a receiver can measure them: from known pilot symbols."""

from typing import Any

import numpy as np

from tinysec.ir.graph import Array
from tinysec.support.errors import TinysecError

MAX_PILOTS = 1 << 30
MAX_SJNR_DB = 60  # either way; beyond it the C's 31-bit energies lose their accuracy
_INT16_FULL_SCALE = 32768


def estimate_link(iq: Any, pilots: Any, full_scale_dbm: float = 0.0) -> Array:
    """(RSS in dBm, SJNR in dB) for each block of ``iq``, whose last axis matches ``pilots``.

    Samples are complex with a full scale of 1, or interleaved int16 I and Q. ``full_scale_dbm`` is
    the power of a full-scale carrier. A block of zeros gives NaN, which detectors skip.
    """
    received, sent = _complex(iq), _complex(pilots)
    samples = received.shape[-1]
    if samples < 2 or sent.shape[-1] != samples:
        raise TinysecError(
            f"A block has {samples} samples for {sent.shape[-1]} pilots. Pass one sample for each "
            "pilot, and at least two, with one block a row."
        )
    with np.errstate(all="ignore"):
        energy = np.sum(np.abs(sent) ** 2, axis=-1)
        gain = np.sum(received * sent.conj(), axis=-1) / energy
        residual = np.sum(np.abs(received - gain[..., None] * sent) ** 2, axis=-1) / (samples - 1)
        sjnr_db = 10 * np.log10(np.abs(gain) ** 2 * energy / samples / residual)
        power = np.mean(np.abs(received) ** 2, axis=-1)
        rss_dbm = np.where(power > 0, full_scale_dbm + 10 * np.log10(power), np.nan)
    return np.stack([rss_dbm, np.clip(sjnr_db, -MAX_SJNR_DB, MAX_SJNR_DB)], axis=-1)


def _complex(samples: Any) -> Array:
    array: Array = np.atleast_1d(samples)
    if array.dtype != np.int16:
        return array.astype(np.complex128)
    if array.shape[-1] % 2:
        raise TinysecError("Interleaved int16 IQ needs an even number of values in each block.")
    return (array[..., 0::2] + 1j * array[..., 1::2]) / _INT16_FULL_SCALE
