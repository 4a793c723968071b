"""The C of the command and telemetry features."""

import numpy as np

from tinysec.codegen.kernels.code import Constant
from tinysec.codegen.kernels.stage import Stage
from tinysec.ir import traffic
from tinysec.support import assets


def traffic_stage(op: traffic.Traffic, symbol: str, width: int) -> Stage:
    leading = width - len(traffic.RECORD)
    values = {"ir": traffic, "op": op, "symbol": symbol, "leading": leading}
    opcodes = 2 * op.rarity + op.hazardous
    return Stage(
        state=assets.render("stream/traffic.h.j2", **values),
        source=assets.render("stream/traffic.c.j2", **values),
        width=leading + len(traffic.FEATURES),
        constants=(
            Constant(f"{symbol}_opcodes", opcodes.astype(np.uint16)),
            Constant(f"{symbol}_count_log_count", traffic.COUNT_LOG_COUNT.astype(np.uint16)),
        ),
        state_bytes=4 * len(traffic.History._fields) + 2 * traffic.MAX_WORDS + 256,
    )
