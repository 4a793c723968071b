"""Stop walking once the trees that are left cannot change the winner."""

import math
from collections.abc import Sequence

from tinysec.codegen.asm.thumb import constant
from tinysec.codegen.kernels.forest.accumulator import Accumulator
from tinysec.codegen.kernels.forest.leaf_forms import TESTS_TO_EXIT, argmax_cycles

_SPARSE_LEAF_CYCLES = 4
_CLEAR_GAIN, _CLEAR_BIAS = 1.4, 0.05  # from the mean margin to that of the clearest quarter of rows
_SETTLED = ".Lsettled%="


def groups_after_first_test(sums: Accumulator) -> int:
    """The first test comes where clear rows are settled. 0 if tests cost more than they save."""
    plan, margin = sums.plan, sums.leaves.mean_margin

    def trees_left(margin: float) -> float:
        return plan.trees * margin / (1 + margin)

    saved_groups = trees_left(margin) / plan.lanes
    if sums.leaves.form == "queued" or saved_groups <= TESTS_TO_EXIT * _test_cost(sums):
        return 0
    left = trees_left(min(_CLEAR_GAIN * margin + _CLEAR_BIAS, 1)) + plan.padded_trees - plan.trees
    return max(math.ceil(left / plan.lanes) - 1, 0)


def exit_or_continue(sums: Accumulator, most_left: int, resume: Sequence[str]) -> None:
    """Answers if the margin exceeds the votes that are left, or none are. Otherwise it schedules
    the next test, for when a margin that grows at the same rate would do, and runs ``resume``."""
    plan, asm, frame, unit = sums.plan, sums.asm, sums.frame, sums.leaves.unit
    shift = plan.group_bytes.bit_length() - 1
    block = [f"ldr $end, {frame['end']}", f"ldr $next, {frame['group']}"]
    block += ["sub $left, $end, $next", f"lsr $left, $left, #{shift}"]
    block += [*constant("$per_group", plan.lanes * unit), "mul $swing, $left, $per_group"]
    if padding := plan.padded_trees - plan.trees:
        block += [*constant("$padding", padding * unit), "sub $swing, $swing, $padding"]
    sums.find_winner(block, ["$left", "$per_group", "$swing"])
    asm.reserve("$count", "$stop")
    asm.add("cmp $sure, $swing", f"bgt {_SETTLED}", "cmp $left, #0", f"beq {_SETTLED}")

    # $stop is the number of groups that will be left at the next test.
    cost = _test_cost(sums)
    fewest_between = 2 if cost > 0.7 else 1
    asm.add(f"tests%=_at_most_{most_left}:", f"sub $stop, $left, #{fewest_between}")
    if most_left > 2:  # groups * margin / (margin + the votes so far)
        asm.add(f"movw $count, #{len(plan.groups)}", "usat $sure, #16, $sure")
        asm.add("sub $left, $count, $left", "mul $count, $count, $sure")
        asm.add("mla $left, $left, $per_group, $sure", "udiv $left, $count, $left")
        if cost < 0.5:  # a cheap test is better early than late
            asm.add("add $left, $left, #1")
        asm.add("cmp $stop, $left", "it gt", "movgt $stop, $left")
    if fewest_between > 1:  # near the end, a test costs more than it can save
        asm.add(f"cmp $stop, #{math.ceil(cost)}", "it lt", "movlt $stop, #0")
    asm.add(f"ldr $count, {frame['end']}", f"sub $stop, $count, $stop, lsl #{shift}")
    asm.add(f"str $stop, {frame['stop']}", *resume, f"{_SETTLED}:")
    sums.answer()


def _test_cost(sums: Accumulator) -> float:
    """As a multiple of the time that one group takes."""
    plan, leaves = sums.plan, sums.leaves
    leaf_cycles = leaves.words if leaves.form == "dense" else _SPARSE_LEAF_CYCLES
    return argmax_cycles(plan.classes) / (plan.cycles / len(plan.groups) + plan.lanes * leaf_cycles)
