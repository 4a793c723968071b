"""The assembly that walks a forest: several trees at once, with no branch between them."""

from collections.abc import Iterator

import numpy as np

from tinysec.codegen.asm.thumb import load, offset
from tinysec.codegen.kernels.forest.accumulator import Accumulator
from tinysec.codegen.kernels.forest.descent import (
    HEAP_BASES,
    SUBTREE_BASES,
    Descent,
    conversion,
    packed_base,
)
from tinysec.codegen.kernels.forest.early_exit import exit_or_continue, groups_after_first_test
from tinysec.codegen.kernels.forest.frame import RESULT, WalkFrame, walk_assembler
from tinysec.codegen.kernels.forest.leaves import LeafTables
from tinysec.ir import Array
from tinysec.targets.cores import Core

_INTERLEAVED = 4  # lanes of straight-line code that the registers hold at once
_GROUP, _STEP = ".Lgroup%=", ".Lstep%="


def walk_in_lanes(core: Core, descent: Descent, leaves: LeafTables) -> list[str]:
    walk = _Walk(core, descent, leaves)
    if descent.plan.is_straight:
        walk.straight()
    else:
        walk.in_groups()
    return walk.frame.around(walk.asm)


def convert_to_keys(core: Core, columns: Array) -> list[str]:
    """Writes the keys at r12. Its result is the number of NaN among them."""
    asm = walk_assembler(core)
    asm.schedule(conversion(columns), ["$missing"])
    asm.add(f"mov {RESULT}, $missing")
    return WalkFrame().around(asm)


class _Walk:
    """A ``block`` is a list of instructions that are still to be scheduled together."""

    def __init__(self, core: Core, descent: Descent, leaves: LeafTables) -> None:
        self.plan, self.descent, self.asm = descent.plan, descent, walk_assembler(core)
        self.sums = Accumulator(self.plan, leaves, self.asm)
        self.frame, self._at_loop_head = self.sums.frame, dict(self.asm.homes)

    def straight(self) -> None:
        count, block = self.plan.lanes, [*self.sums.start(), *self.descent.heap_bases()]
        for part in np.array_split(np.arange(count), -(-count // _INTERLEAVED)):
            lanes = part.tolist()
            keep = HEAP_BASES if lanes[-1] < count - 1 else ()
            block = self.sums.add([*block, *self.descent.through_heap(lanes, "$code")], lanes, keep)
        self.sums.decide(block)

    def in_groups(self) -> None:
        """The loop runs until the slot "group" reaches "stop", which each exit test moves."""
        plan, frame, asm = self.plan, self.frame, self.asm
        count, after_test = len(plan.groups), groups_after_first_test(self.sums)
        start = [f"str $block, {frame['group']}", *self.sums.start()]
        for slot, groups in [("end", count), ("stop", count - after_test)]:
            start += offset(f"$at{groups}", "$block", groups * plan.group_bytes)
            start.append(f"str $at{groups}, {frame[slot]}")
        asm.schedule([*start, "ldr $next, [$block]"], ["$next"])
        self._enter_next_block()
        asm.add(".balign 8", f"{_GROUP}:", f"groups%=_at_most_{count}:")
        self._group()
        if not after_test:
            self.sums.decide([])
            return
        register = self._at_loop_head["$block"]
        resume = f"ldr {register}, {frame['group']}", f"ldr {register}, [{register}]", f"b {_GROUP}"
        exit_or_continue(self.sums, after_test, resume)

    def _enter_next_block(self) -> None:
        """``$next`` becomes the ``$block`` of the loop's head, where only the row is also live."""
        asm, register = self.asm, self._at_loop_head["$block"]
        if asm.homes["$next"] != register:
            asm.add(f"mov {register}, $next")
        asm.homes = {name: self._at_loop_head[name] for name in ("$x", "$block")}

    def _group(self) -> None:
        plan, asm, frame, lanes = self.plan, self.asm, self.frame, range(self.plan.lanes)
        heap = self.descent.through_heap(lanes, "$i" if plan.subtree_depth else "$code")
        block = [*self.descent.heap_bases(), *heap]
        block = self.sums.add(self._subtrees(block) if plan.subtree_depth else block, lanes, ())
        if len(plan.groups) == 1:
            asm.schedule(block)
            return
        block += [f"ldr $group, {frame['group']}", f"ldr $stop, {frame['stop']}"]
        block += [f"ldr $next, [$group, #{plan.group_bytes}]"]
        block += [f"add $after, $group, #{plan.group_bytes}", f"str $after, {frame['group']}"]
        asm.schedule([*block, "cmp $after, $stop"], ["$next"])
        self._enter_next_block()
        asm.add(f"bne {_GROUP}")

    def _subtrees(self, block: list[str]) -> list[str]:
        """All lanes go on until the last is at its leaf."""
        plan, descent, asm, lanes = self.plan, self.descent, self.asm, range(self.plan.lanes)
        block += [f"ldr $entry, {self.frame['group']}", "ldr $subtrees, [$entry, #4]"]
        block += descent.subtree_bases()
        last = plan.subtree_depth - 1
        for number in range(plan.unrolled):
            packed = descent.packed_side if number == last else descent.packed
            step = descent.linked if plan.linked else packed
            block += (line for lane in lanes for line in step(lane, f"{lane}_step{number}"))
        is_looped = plan.unrolled < plan.subtree_depth
        if is_looped:
            state = [*SUBTREE_BASES, *(f"$i{lane}" for lane in lanes)]
            asm.schedule(block, state)
            most = (plan.depths - plan.levels - plan.unrolled).clip(min=1).sum()
            asm.add(f"{_STEP}:", f"subtrees%=_at_most_{most}:")
            asm.schedule(self._looped_step(), state)
            asm.add(f"bpl {_STEP}" if plan.linked else f"bne {_STEP}")
            block = []
        if plan.linked:
            return block + [load(f"$code{lane}", "$subtrees", f"$i{lane}", 4) for lane in lanes]
        block += packed_base("$codes", "code")
        for lane in lanes:
            side = f"$side{lane}_step{last}"
            if is_looped:
                block.append(f"ldr {side}, {self.frame[f'side{lane}']}")
            block.append(load(f"$code{lane}", "$codes", side, descent.nodes.widths["code"]))
        return block

    def _looped_step(self) -> Iterator[str]:
        """Sets N if all linked nodes are leaves, or Z if no packed node has moved on."""
        lanes, linked = self.plan.lanes, self.plan.linked
        verb, value = ("and", "$i") if linked else ("orr", "$skip")
        for lane in range(lanes):
            if linked:
                yield from self.descent.linked(lane, f"{lane}")
            else:
                yield from self.descent.packed(lane, f"{lane}")
                yield f"str $side{lane}, {self.frame[f'side{lane}']}"
            if lane:
                mnemonic = f"{verb}s" if lane == lanes - 1 else verb
                yield f"{mnemonic} $all, {'$all' if lane > 1 else f'{value}0'}, {value}{lane}"
        if lanes == 1:
            yield f"cmp {value}0, #0"
