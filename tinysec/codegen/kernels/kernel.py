"""A kernel is one way to compute one kind of op. A registry chooses among an op's kernels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tinysec.codegen.kernels.code import Code, Constant, Context
from tinysec.ir import Op


@dataclass(frozen=True)
class Kernel[O: Op, C: Context]:
    """Every kernel that supports an op gives the bits that the op's ``evaluate`` gives."""

    name: str
    op: type[O]
    code: Callable[[O, C], Code]  # the assembly and its portable C
    pack: Callable[[O, C], tuple[Constant, ...]] = lambda op, context: ()  # in reading order
    supports: Callable[[O, C], bool] = lambda op, context: True
    cost: Callable[[O, C], float] = lambda op, context: 0  # ranks kernels, and is never reported

    def generate(self, op: O, context: C) -> Code:
        return Code(self.pack(op, context)) + self.code(op, context)


class Registry[C: Context]:
    """Kernels that share a calling convention, by the type of their op."""

    def __init__(self, *kernels: Kernel[Any, C]) -> None:
        self._by_op: dict[type[Op], list[Kernel[Any, C]]] = {}
        for kernel in kernels:
            self._by_op.setdefault(kernel.op, []).append(kernel)

    def __iter__(self) -> Iterator[Kernel[Any, C]]:
        return (kernel for kernels in self._by_op.values() for kernel in kernels)

    def choose(self, op: Op, context: C) -> Kernel[Any, C] | None:
        """The cheapest that supports the op, and the first of those that cost the same."""
        able = [kernel for kernel in self._by_op.get(type(op), ()) if kernel.supports(op, context)]
        return min(able, key=lambda kernel: kernel.cost(op, context), default=None)

    def generate(self, op: Op, context: C) -> Code:
        if not (kernel := self.choose(op, context)):
            raise LookupError(f"no kernel supports {op}")
        return kernel.generate(op, context)
