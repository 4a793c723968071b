"""From a slot's command and telemetry record to side features. Defined in integers, so that
scikit-learn's transform and the C give the same numbers.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinysec.ir.graph import Array
from tinysec.ir.spectral import FeatureStage

MAX_COMMANDS = 3
MAX_WORDS = 40
# Each column's range. Other values are cut toward zero and clamped, and NaN is the lower end.
RECORD = {
    "slot": (0, 2**24),
    "arrival": (-(2**16), 2**16),
    "codeblocks": (0, 255),
    "bch_failures": (0, 255),
    "auth_failed": (0, 1),
    "sequence": (-1, 255),
    **{f"opcode{i}": (-1, 255) for i in range(MAX_COMMANDS)},
    "predicted": (0, 2**16 - 1),
    "words": (0, MAX_WORDS),
    **{f"word{i}": (0, 2**16 - 1) for i in range(MAX_WORDS)},
}
COLUMN = {name: index for index, name in enumerate(RECORD)}
# Features saturate, so that one wild packet cannot outweigh the slots after it.
_CAPS = {
    "timing_error": 768,  # samples
    "gap": 4,
    "counter_behind": 4,
    "counter_ahead": 4,
    "no_frame": 1,
    "bch_failures": 4,
    "auth_failed": 1,
    "opcode_rarity": 16,  # bits
    "hazardous": MAX_COMMANDS,
    "entropy": 8,
    "words_missing": 1,
    "words_extra": 1,
    "residual_bias": 24,  # counts
    "residual_step": 12,
    "residual_shift": 12,
    "residual_spread": 8,
    "run_length": 12,
    "new_pass": 1,
}
FEATURES = tuple(_CAPS)

ONE = 16  # every feature is in sixteenths
CAPS = ONE * np.array(list(_CAPS.values()))
RESIDUAL_LIMIT = 64  # counts, for each word
DRIFT = 12  # sixteenths of a count a slot: how fast the prediction may honestly go wrong
_COUNTS = np.arange(2 * MAX_WORDS + 1)
COUNT_LOG_COUNT = np.rint(ONE * _COUNTS * np.log2(np.maximum(_COUNTS, 1))).astype(np.int64)


def trailing_record(x: Array) -> Array:
    low, high = np.array(list(RECORD.values())).T
    return np.asarray(np.fmin(np.fmax(x[:, -len(RECORD) :], low), high).astype(np.int64))


def opcodes_of(record: Array) -> Array:
    return record[:, COLUMN["opcode0"] :][:, :MAX_COMMANDS]


class History(NamedTuple):
    """What one slot leaves to the next."""

    next_slot: int = -1
    gap: int = 0  # slots since a frame was decoded
    expected: int = -1  # the number after the last authentic, new frame
    mean: int = 0  # residual
    baseline: int = 0  # follows the mean's drift, but not its jumps


@dataclass(frozen=True, eq=False)
class Traffic(FeatureStage):
    """Replaces the record at the end of each row with FEATURES.

    Rows are consecutive slots. A new pass starts wherever ``slot`` is not one more than before.
    """

    due: int  # the usual arrival
    usual_words: int
    rarity: Array  # [256], in sixteenths of a bit
    hazardous: Array  # [256], 0 or 1

    def widths(self, given: int) -> tuple[int, int]:
        return given, given - len(RECORD) + len(FEATURES)

    def resume(self, x: Array, state: History | None) -> tuple[Array, History]:
        record = trailing_record(x)
        found, mean = self._telemetry(record)
        remembered, state = _against_history(record, mean, state or History())
        found |= self._commands(record) | remembered
        features = np.clip(np.column_stack([found[name] for name in FEATURES]), 0, CAPS)
        return np.hstack(
            [x[:, : -len(RECORD)], features / ONE], dtype=np.result_type(x, "f4")
        ), state

    def _commands(self, record: Array) -> dict[str, Array]:
        heard, opcodes = record[:, COLUMN["codeblocks"]] > 0, opcodes_of(record)
        late, given = abs(record[:, COLUMN["arrival"]] - self.due), opcodes >= 0
        rarity = (self.rarity[opcodes] * given).sum(axis=1)
        return {
            "timing_error": ONE * heard * late,
            "no_frame": ONE * ~heard,
            "bch_failures": ONE * record[:, COLUMN["bch_failures"]],
            "auth_failed": ONE * record[:, COLUMN["auth_failed"]],
            "opcode_rarity": rarity // np.maximum(given.sum(axis=1), 1),
            "hazardous": ONE * (self.hazardous[opcodes] * given).sum(axis=1),
        }

    def _telemetry(self, record: Array) -> tuple[dict[str, Array], Array]:
        """Features, and the mean residual."""
        length, words = record[:, COLUMN["words"]], record[:, COLUMN["word0"] :]
        # Words past the usual length are no readings, so they count only as extra.
        readings = np.minimum(length, self.usual_words)
        held, divisor = np.arange(MAX_WORDS) < readings[:, None], np.maximum(readings, 1)
        residual = words - record[:, COLUMN["predicted"], None]
        residual = ONE * np.clip(residual, -RESIDUAL_LIMIT, RESIDUAL_LIMIT) * held
        mean = np.trunc(residual.sum(axis=1) / divisor).astype(np.int64)
        deviation = abs(residual - mean[:, None]) * held
        bins = 256 * np.arange(len(record))[:, None] + np.stack([words >> 8, words & 255])
        counts = np.bincount(bins[:, held].ravel(), minlength=256 * len(record)).reshape(-1, 256)
        bits = COUNT_LOG_COUNT[2 * readings] - COUNT_LOG_COUNT[counts].sum(axis=1)
        changed = np.diff(words, prepend=-1) != 0
        run_starts = np.maximum.accumulate(changed * np.arange(MAX_WORDS), axis=1)
        return {
            "entropy": bits // (2 * divisor),
            "words_missing": ONE * (self.usual_words - readings),
            "words_extra": ONE * (length - readings),
            "residual_bias": abs(mean),
            # The worst word is left out: one flipped bit is no sign of tampering.
            "residual_spread": (deviation.sum(axis=1) - deviation.max(axis=1)) // divisor,
            "run_length": ONE * ((np.arange(MAX_WORDS) + 1 - run_starts) * held).max(axis=1),
        }, mean


def _against_history(
    record: Array, means: Array, past: History
) -> tuple[dict[str, Array], History]:
    columns = record[:, [COLUMN["slot"], COLUMN["sequence"], COLUMN["auth_failed"]]]
    found = np.empty((len(record), 5), np.int64)
    for row, (slot, sequence, forged, mean) in enumerate(
        np.column_stack([columns, means]).tolist()
    ):
        if fresh := slot != past.next_slot:
            past = History(mean=mean)
        jump = (sequence - past.expected + 128) % 256 - 128
        jump *= sequence >= 0 and past.expected >= 0
        shift = mean - past.baseline
        found[row] = fresh, past.gap, jump, abs(mean - past.mean), abs(shift)
        accepted = sequence >= 0 and jump >= 0 and not forged
        drift = max(-DRIFT, min(int(shift / 2), DRIFT))
        past = History(
            next_slot=slot + 1,
            gap=min(past.gap + 1, _CAPS["gap"]) if sequence < 0 else 0,
            expected=(sequence + 1) % 256 if accepted else past.expected,
            mean=mean,
            baseline=past.baseline + drift - int(past.baseline / 8),
        )
    new_pass, gap, ahead = ONE * found.T[:3]
    return {
        "new_pass": new_pass,
        "gap": gap,
        "counter_behind": -ahead,
        "counter_ahead": ahead,
        "residual_step": found[:, 3],
        "residual_shift": found[:, 4],
    }, past
