"""Generated Thumb-2 as the body of a C function."""

import re
from collections.abc import Iterable, Iterator

LINE_BYTES = 32
IN_FLASH = "TINYSEC_IN_FLASH"  # true where nothing is placed in DTCM, the row included


def asm_text(lines: Iterable[str]) -> str:
    """As C string literals, between which lines for the preprocessor stay as they are."""
    return "\n".join(line if line[0] == "#" else f'        "{line}\\n"' for line in lines)


def prefetch_lines(base: str, offset: int, span: int, condition: str) -> list[str]:
    """Asks for the one or two cache lines that come three lines after ``offset``, in one cycle.

    Two lines would not do, since a stream seldom starts on a line's first byte.
    """
    first, second = (f"pld [{base}, #{offset + i * LINE_BYTES}]" for i in (3, 4))
    lines = [first, second if span > LINE_BYTES else "nop.w"]
    return [f"#if {condition}", *lines, "#endif"] if condition else []


def asm_statements(lines: Iterable[str]) -> str:
    """A basic ``__asm__`` statement, which is all that a naked function may hold."""
    return f"    __asm__(\n{asm_text(lines)});"


def prefetching(lines: Iterable[str], base: str, span: int, condition: str) -> Iterator[str]:
    """A basic block, with a prefetch before its first load from each ``span`` bytes at ``base``."""
    seen = set()
    for line in lines:
        if load := re.match(rf"v?ldr.*\[{re.escape(base)}, #(\d+)]", line):
            start = int(load[1]) // span * span
            if start not in seen:
                yield from prefetch_lines(base, start, span, condition)
            seen.add(start)
        elif line.startswith(f"addw {base},"):
            seen.clear()
        yield line
