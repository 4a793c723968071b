"""What a pass is asked to meet."""

from collections.abc import Callable
from dataclasses import dataclass

from tinysec.ir import Array, Model
from tinysec.ir.program import Program
from tinysec.support.options import Options


@dataclass(frozen=True)
class Request:
    options: Options
    fast_bytes: int  # how many bytes of constants the zero-wait memory can take
    room_bytes: int  # how many the board can take at all
    # An offset and a power of two, if every feature is that offset plus an int16 of such steps.
    grid: tuple[float, int] | None = None
    in_stream: bool = False  # then the model's scores must follow from each answer


type Lower = Callable[[Model, Array | None, Request], Program]
type Lowering = Callable[[Model, Array | None, Request, Lower], Program]
