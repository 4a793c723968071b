"""Two blocks of rows in one pass over the inputs. Only 32-bit sums leave enough registers for that.

It reads the blocks' own streams. After each turn, the sums' upper halves move to memory; the sticky
Q flag tells if a sum overflowed before that, and the blocks then run as usual.
"""

from collections.abc import Iterator, Sequence

from tinysec.codegen.kernels.assembly import add_constant
from tinysec.codegen.kernels.blocks import BlockShape, input_prefetch, weight_prefetch
from tinysec.ir.dense import ONE_PASS_TURN

_PARTS, _INPUTS, _STREAMS = "r0", "r1", ("r2", "r3")
_WEIGHT_WORDS, _INPUT_WORDS = ("r10", "r11"), ("r12", "lr")
_TURN = ONE_PASS_TURN // 4  # periods


def one_pass_assembly(shapes: Sequence[BlockShape]) -> list[str]:
    """``uint32_t f(int32_t *parts, const int16_t *inputs, first, second)`` returns the flags.

    ``parts`` has each row's lower half, then its upper half, which must start at zero.
    """
    sums = [f"r{4 + row}" for row in range(sum(shape.rows for shape in shapes))]
    turns, left = divmod(shapes[0].periods, _TURN)
    end = _INPUT_WORDS[0]
    return [
        *add_constant(end, _INPUTS, 8 * _TURN * turns),
        "push.w {r4-r12, lr}",
        *(f"mov.w {total}, #0" for total in sums),
        f"msr APSR_nzcvq, {sums[0]}",
        ".balign 8",
        "1:",
        *_turn(shapes, _TURN, sums),
        f"ldr.w {end}, [sp, #32]",
        f"cmp.w {_INPUTS}, {end}",
        "bne.w 1b",
        *(_turn(shapes, left, sums) if left else ()),
        *(f"str.w {total}, [{_PARTS}, #{8 * row}]" for row, total in enumerate(sums)),
        "mrs r0, APSR",
        "pop.w {r4-r12, pc}",
    ]


def _turn(shapes: Sequence[BlockShape], periods: int, sums: list[str]) -> Iterator[str]:
    """As in a block, each multiply shares its cycle with the load for the next but one."""
    owners = [
        stream for stream, shape in zip(_STREAMS, shapes, strict=True) for _ in range(shape.rows)
    ]
    weights = [f"ldr {_WEIGHT_WORDS[i % 2]}, [{stream}], #4" for i, stream in enumerate(owners * 2)]
    inputs = [f"ldr {word}, [{_INPUTS}], #4" for word in _INPUT_WORDS]
    ahead = [inputs[0], *weights[:2], inputs[1]]
    yield from ahead
    for period in range(periods):
        # Requests are spread out and out of step, so that a fill buffer is seldom idle.
        requests = {
            0: weight_prefetch(shapes[0], period, _STREAMS[0]),
            3: input_prefetch(shapes[0], period),
            6: weight_prefetch(shapes[1], period + 1, _STREAMS[1]),
        }
        loads = weights[2:] + ahead * (period < periods - 1)
        for i, total in enumerate(sums * 2):
            yield from requests.get(i, ())
            yield f"smlad {total}, {_WEIGHT_WORDS[i % 2]}, {_INPUT_WORDS[i // len(sums)]}, {total}"
            yield from loads[i : i + 1]
        yield from loads[len(weights) :]
    spare = (*_INPUT_WORDS, *_WEIGHT_WORDS) * 2
    uppers = [f"{spare[row]}, [{_PARTS}, #{8 * row + 4}]" for row in range(len(sums))]
    yield from (f"ldr.w {upper}" for upper in uppers[:3])
    for row, total in enumerate(sums):
        yield f"add.w {spare[row]}, {spare[row]}, {total}, asr #16"
        yield f"uxth.w {total}, {total}"
        yield f"str.w {uppers[row]}"
        yield from (f"ldr.w {upper}" for upper in uppers[row + 3 : row + 4])
