"""What a kernel knows of its layer's place in a network.

Each op becomes ``int32_t SYMBOL(scratch *s, const intN_t *x, int32_t exponent, int fine)`` if it
takes activations, or ``int32_t SYMBOL(scratch *s, int32_t exponent)`` if it takes ``s->sums``.
Both return the exponent of their result.
"""

from dataclasses import dataclass
from typing import Any

from tinysec.codegen.kernels.code import Constant, Context
from tinysec.ir import Array
from tinysec.ir.bundle import Layer


@dataclass(frozen=True, kw_only=True)
class LayerContext(Context):
    prefix: str  # of the network's symbols
    step: str
    bits: int  # of the activations
    width: int  # how many values the op takes
    heat: float
    prefetch: str  # the preprocessor condition under which constants miss the cache, if any
    inline: bool  # the network is so small that calls would show
    sum_bits: int

    @property
    def compact(self) -> bool:
        """Whether the code may be cold, so that short loops beat straight lines."""
        return self.placement == "flash"

    @property
    def overrun(self) -> int:
        """How many activations past their last whole group a kernel may load, and not use."""
        return 96 // self.bits * self.compact

    @property
    def symbol(self) -> str:
        return f"{self.prefix}_{self.step}"

    def constant(self, name: str, values: Array, description: str = "") -> Constant:
        return Constant(f"{self.symbol}_{name}", values, self.heat, description=description)

    def report(self, description: str, *helpers: str, macs: int = 0) -> tuple[Layer, ...]:
        """The layer's row in the bench's table. Its other functions end in ``helpers``."""
        functions = self.symbol, *(f"{self.symbol}_{helper}" for helper in helpers)
        return (Layer(self.step, description, functions, macs),) if self.heat else ()

    def render(self, template: str, /, **values: Any) -> str:
        section = f"{self.name.upper()}_ITCM " if self.heat else ""
        return super().render(
            f"network/{template}.c.j2",
            prefix=self.prefix,
            symbol=self.symbol,
            bits=self.bits,
            sum_bits=self.sum_bits,
            compact=self.compact,
            width=self.width,
            hot=section,
            function="TINYSEC_INLINE" if self.inline else f"{section}TINYSEC_NOINLINE",
            **values,
        )
