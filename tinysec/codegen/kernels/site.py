"""Where in a network an op's code goes, and what that code needs.

Each op becomes ``int32_t SYMBOL(scratch *s, const intN_t *x, int32_t exponent, int fine)`` if it
takes activations, or ``int32_t SYMBOL(scratch *s, int32_t exponent)`` if it takes ``s->sums``.
Both return the exponent of their result.
"""

from dataclasses import dataclass
from typing import Any

from tinysec.codegen.kernels.code import Code, Context


@dataclass(frozen=True)
class Site:
    context: Context
    prefix: str  # of the network's symbols
    step: str
    bits: int  # of the activations
    width: int  # how many values the op takes
    heat: float
    prefetch: str  # the preprocessor condition under which constants miss the cache, if any
    inline: bool  # the network is so small that calls would show

    @property
    def symbol(self) -> str:
        return f"{self.prefix}_{self.step}"

    def render(self, template: str, /, **values: Any) -> str:
        section = f"{self.context.name.upper()}_ITCM " if self.heat else ""
        return self.context.render(
            f"network/{template}.c.j2",
            prefix=self.prefix,
            symbol=self.symbol,
            bits=self.bits,
            width=self.width,
            hot=section,
            function="TINYSEC_INLINE" if self.inline else f"{section}TINYSEC_NOINLINE",
            **values,
        )


@dataclass(frozen=True)
class Piece:
    code: Code
    description: str
    functions: tuple[str, ...] = ()  # beside the site's own symbol
    macs: int = 0
    sums: int = 0  # how many it writes to s->sums
    spare_sums: int = 0  # and to s->spare
    outputs: int = 0  # and to s->hidden
    may_fail: bool = False  # it calls a library, and sets s->failed if that refuses
