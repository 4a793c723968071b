"""What a peer is: another way to get C from the same model, dressed as an export named "peer"."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tinysec.codegen.emit.literals import c_initializer
from tinysec.codegen.kernels.code import c_type
from tinysec.ir import Array, Model
from tinysec.ir.program import Program
from tinysec.support import assets
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options
from tinysec.targets.cores import DEFAULT_CORE
from tinysec.targets.placement import Room

# Settings are a compiler and its flags. Every build also has -ffast-math.
UNROLLED = "gcc -O3 -funroll-loops"
# gcc gives a sum one accumulator, and so one chain of dependent additions, unless it is told.
_ACCUMULATORS = "-fvariable-expansion-in-unroller --param=max-variable-expansions-in-unroller=3"
FLOAT_LOOP_SETTINGS = (
    *(UNROLLED, f"{UNROLLED} {_ACCUMULATORS}", f"{UNROLLED} {_ACCUMULATORS} -ffp-contract=off"),
    *("gcc -O2", "gcc -Os", "clang -O3", "clang -Os"),
)


class CannotTake(TinysecError):
    """The peer has no way to run this model. The message is a short reason, with no full stop."""


@dataclass(frozen=True)
class Task:
    model: Model
    rows: Array  # to calibrate on
    options: Options
    room: Room
    program: Program | None = None  # a stream's, for a peer that replaces only its front end
    clang: bool = False  # whether to build with clang too
    core: str = DEFAULT_CORE


@dataclass(frozen=True)
class PeerCode:
    """``source`` includes "peer.h" and defines the entry points that it declares."""

    source: str
    types: str = ""  # header text: peer_input_t for a fixed input, peer_state_t, peer_stream_t
    fixed_input: bool = False  # whether it has peer_quantize and the integer entry point
    library: tuple[Path, ...] = ()  # C files to compile with it
    includes: tuple[Path, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict)  # by name, beside the source
    settings: tuple[str, ...] = ()  # in place of the peer's, where they depend on the model
    seconds: float = 0  # the processor time that a converter took to write it


@dataclass(frozen=True)
class Peer:
    name: str
    convert: Callable[[Task], PeerCode]
    settings: tuple[str, ...] = FLOAT_LOOP_SETTINGS  # each is built
    is_converter: bool = False  # whether a tool writes its C, so that its time is worth comparing
    is_tool: bool = True  # False for code tuned by hand, which is shown but sets no target


def narrowest(indices: Array) -> Array:
    return indices.astype(np.min_scalar_type(indices.max()))


def c_array(symbol: str, values: Array) -> str:
    return assets.render(
        "peers/array.c.j2",
        type=c_type(values.dtype),
        symbol=symbol,
        count=values.size,
        body=c_initializer(values),
    )


def c_floats(symbol: str, values: Array) -> str:
    largest = np.finfo(np.float32).max
    return c_array(symbol, np.clip(np.nan_to_num(values), -largest, largest).astype(np.float32))


def render(template: str, /, **context: Any) -> str:
    """Fill a file of ``templates/peers``, which may call ``c_array`` and ``c_floats``."""
    return assets.render(f"peers/{template}", c_array=c_array, c_floats=c_floats, **context)
