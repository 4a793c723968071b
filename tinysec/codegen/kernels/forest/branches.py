"""A single tree as compares and branches. With no other lane to overlap, they beat a table."""

from collections.abc import Iterator

import numpy as np

from tinysec.codegen.asm.thumb import constant, load_at
from tinysec.codegen.kernels.forest.frame import DONE, GIVE_UP, RESULT, WalkFrame, walk_assembler
from tinysec.codegen.kernels.forest.nodes import stored_keys
from tinysec.ir import Array
from tinysec.ir.forest_keys import SIGN, KeyedTrees
from tinysec.targets.cores import Core

_UNDECIDED = -1
_SPLIT_CYCLES = 3
_JUMP_CYCLES = 2  # out of a leaf that is too rare for the branch predictor to know


def walk_as_branches(
    core: Core, tree: KeyedTrees, classes: Array, indices: Array, floats: bool
) -> list[str]:
    """``classes`` are each leaf's answer. ``indices`` say where each column is in the row."""
    asm = walk_assembler(core)
    asm.homes = {"$x": asm.homes["$x"], "$class": RESULT}
    asm.reserve("$value", "$threshold")
    likeliest, *others = _Branches(core, tree, classes, indices, floats).paths()
    asm.add(*likeliest)
    for path in others:
        asm.add_aside(*path if path[-1].startswith("b ") else [*path, f"b {DONE}"])
    return WalkFrame().around(asm)


class _Branches:
    def __init__(
        self, core: Core, forest: KeyedTrees, classes: Array, indices: Array, floats: bool
    ) -> None:
        self.forest, self.indices, self.floats = forest, indices, floats
        self.thresholds = stored_keys(forest.threshold)
        # The class that all leaves below a node give, and whether the node starts a *chain*:
        # splits that each have a class on one side, and are cheaper predicated than branched on.
        self.result = np.where(forest.leaf < 0, _UNDECIDED, classes[forest.leaf])
        self.is_chain = forest.leaf >= 0
        cycles = np.zeros(len(forest.leaf))
        for node in np.flatnonzero(forest.leaf < 0)[::-1]:
            likely, other = children = self._children(node)
            if self.result[likely] == self.result[other] != _UNDECIDED:
                self.result[node], self.is_chain[node] = self.result[likely], True
                continue
            rare = min(forest.left_odds[node], 1 - forest.left_odds[node])
            taken = cycles[other] + core.nominal("forward_mispredict") + _JUMP_CYCLES
            branched, predicated = (
                (1 - rare) * cycles[likely] + rare * taken,
                cycles[children].sum(),
            )
            can_chain = self.is_chain[children].all() and self.result[children].max() != _UNDECIDED
            self.is_chain[node] = can_chain and predicated <= branched
            cycles[node] = _SPLIT_CYCLES + (predicated if self.is_chain[node] else branched)

    def paths(self) -> Iterator[list[str]]:
        """Runs of code that follow each split's likelier side, the root's first."""
        waiting, done = [0], set[int]()
        while waiting:
            if (node := waiting.pop()) not in done:
                yield list(self._path(node, waiting, done))

    def _path(self, node: int, waiting: list[int], done: set[int]) -> Iterator[str]:
        while node not in done:
            done.add(node)
            yield f".Lnode{node}_%=:"
            if self.is_chain[node]:
                yield from self._chain(node)
                return
            likely, other = self._children(node)
            test, condition = self._test(node, other)
            if self.result[other] == _UNDECIDED:
                yield from (*test, f"b{condition} .Lnode{other}_%=")
                waiting.append(other)
            else:
                yield from (test[0], f"movw $class, #{self.result[other]}", *test[1:])
                yield f"b{condition} {DONE}"
            node = likely
        yield f"b .Lnode{node}_%="

    def _children(self, node: int) -> list[int]:
        """The likelier one first."""
        children = [int(self.forest.left[node]), int(self.forest.right[node])]
        return children if self.forest.left_odds[node] >= 0.5 else children[::-1]

    def _chain(self, node: int) -> list[str]:
        """The lowest split comes first, so that those above it overrule it."""
        lines: list[str] = []
        while self.result[node] == _UNDECIDED:
            onward, decided = sorted(self._children(node), key=lambda child: self.result[child])
            test, condition = self._test(node, decided)
            choice = f"movw{condition} $class, #{self.result[decided]}"
            lines, node = [*test, f"it {condition}", choice, *lines], onward
        return [f"movw $class, #{self.result[node]}", *lines]

    def _test(self, node: int, child: int) -> tuple[list[str], str]:
        """A comparison, and the condition under which it leads to ``child``."""
        forest = self.forest
        lines = load_at("$value", "$x", 4 * int(self.indices[forest.feature[node]]))
        if not self.floats:
            left, right = "ls", "hi"
            lines += constant("$threshold", int(self.thresholds[node]))
        else:
            # The bits of a float sort as signed numbers above zero, and backwards below it.
            # Either way, a NaN goes to the side of its sign, so the wrong sign has to give up.
            key = int(forest.threshold[node])
            left, right = ("le", "gt") if key >= SIGN else ("hs", "lo")
            lines += constant("$threshold", key ^ (SIGN if key >= SIGN else 0xFFFF_FFFF))
            if forest.missing_left[node]:
                lines += ["cmp $value, #0x7F800000", f"bgt {GIVE_UP}"]
            else:
                lines += ["cmn $value, #0x00800000", f"bhi {GIVE_UP}"]
        return [*lines, "cmp $value, $threshold"], left if child == forest.left[node] else right
