"""The scikit-learn transformer for command and telemetry side features."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from tinysec.ir import Array, traffic
from tinysec.ir.traffic import COLUMN, FEATURES, ONE, RECORD
from tinysec.support.errors import TinysecError


class TrafficFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Replaces a slot's command and telemetry record, at the end of each row, with features.

    ``RECORD`` names the record's columns, and ``FEATURES`` those that replace them. Rows must be
    in time order. ``fit`` learns the usual arrival time, packet length and opcode frequencies;
    it never looks at a label. ``hazardous`` lists the opcodes that can harm the spacecraft.
    """

    RECORD = tuple(RECORD)
    FEATURES = FEATURES

    def __init__(self, hazardous: Sequence[int] = tuple(range(0xE0, 0xE8))) -> None:
        self.hazardous = hazardous

    def fit(self, X: Any, y: Any = None) -> Self:
        rows = validate_data(self, X, ensure_all_finite=False, ensure_min_features=len(RECORD))
        if not set(self.hazardous) <= set(range(256)):
            raise TinysecError(f"hazardous takes opcodes from 0 to 255; got {self.hazardous!r}.")
        record = traffic.trailing_record(rows)
        arrivals = record[record[:, COLUMN["codeblocks"]] > 0, COLUMN["arrival"]]
        if not len(arrivals):
            raise TinysecError(
                "No slot holds a frame. Fit TrafficFeatures on passes with commands."
            )
        opcodes = traffic.opcodes_of(record)
        seen = np.bincount(opcodes[opcodes >= 0], minlength=256) + 0.5  # none is impossible
        self.due_ = int(np.median(arrivals))
        self.usual_words_ = int(np.median(record[:, COLUMN["words"]]))
        self.rarity_ = np.rint(-ONE * np.log2(seen / seen.sum())).astype(np.int64)
        self.hazardous_ = np.isin(np.arange(256), list(self.hazardous)).astype(np.int64)
        return self

    def op(self) -> traffic.Traffic:
        check_is_fitted(self)
        return traffic.Traffic(self.due_, self.usual_words_, self.rarity_, self.hazardous_)

    def transform(self, X: Any) -> Array:
        return self.op().evaluate(validate_data(self, X, reset=False, ensure_all_finite=False))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        plain = [f"x{i}" for i in range(self.n_features_in_)]
        names = plain if input_features is None else list(input_features)
        return np.array([*names[: -len(RECORD)], *FEATURES], object)
