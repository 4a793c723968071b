"""The types of the values that pass from op to op."""

from enum import StrEnum
from typing import NamedTuple


class Format(StrEnum):
    FLOAT = "float"  # float64 in a model, float32 in a program
    IQ = "iq"  # int16 samples of I and Q, then float side features
    READINGS = "readings"  # floats in dB; NaN is a reading that was missed
    FIXED_DB = "fixed dB"  # int32 steps of a decibel
    # Block floating point: integers with one exponent for the row.
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    SUMS = "int64"
    LEAVES = "leaves"  # the leaf that a row reaches in each tree
    VOTES = "votes"  # int64 sums of leaf values
    # What a whole graph gives. The width counts the scores or values that come with it.
    CLASS = "class"
    VALUES = "values"
    SCORE = "score"

    @classmethod
    def of_bits(cls, bits: int) -> Format:
        return cls(f"int{bits}")


RESULTS = (Format.CLASS, Format.VALUES, Format.SCORE)


class Type(NamedTuple):
    """Of one row. Ops evaluate batches of rows, of the shape [rows, width]."""

    format: Format
    width: int

    def __str__(self) -> str:
        return f"{self.format}[{self.width}]"
