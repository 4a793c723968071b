"""Trees as code. Where splits are lopsided or trees are few, a predicted branch beats a table."""

from collections.abc import Iterator

import numpy as np

from tinysec.codegen.asm.thumb import constant, load_at
from tinysec.codegen.kernels.forest.frame import walk_assembler
from tinysec.codegen.kernels.forest.plan import MISPREDICT_CYCLES, SPLIT_CYCLES, Plan
from tinysec.codegen.kernels.forest.tables import stored_keys
from tinysec.codegen.kernels.forest.tally import Tally
from tinysec.codegen.kernels.forest.verdict import Verdict
from tinysec.codegen.kernels.forest.votes import Votes
from tinysec.ir import Array
from tinysec.ir.forest_keys import SIGN, KeyedTrees
from tinysec.targets.cores import Core

_UNDECIDED = -1
_BYTES_TO_HALVES = (
    "rev $counts, $counts",
    "uxtb16 $evens, $counts",
    "uxtb16 $odds, $counts, ror #8",
    "pkhbt $sum0, $evens, $odds, lsl #16",
    "pkhtb $sum1, $odds, $evens, asr #16",
)
_JUMP_CYCLES = 2  # out of a leaf that is too rare for the branch predictor to know


def walk_as_code(
    core: Core, plan: Plan, votes: Votes, classes: Array, places: Array, floats: bool
) -> list[str]:
    """With the registers of the walk in lanes. ``classes`` are each leaf's own answer."""
    asm = walk_assembler(core, votes="r3")
    tally, roots = Tally(plan, votes, asm), plan.groups[0].tolist()
    verdict = Verdict(tally)

    def walk(branches: _Branches, root: int, target: str) -> None:
        asm.reserve(target, "$value", "$threshold")
        likeliest, others = branches.tree(root, target)
        asm.add(*likeliest)
        asm.add_aside(*others)

    if len(roots) == 1:
        asm.homes = {"$x": "r1", "$class": "r2"}
        walk(_Branches(plan.forest, classes, places, floats), roots[0], "$class")
    elif counts_in_bytes(plan, votes):
        unit = 0xFF // len(roots)  # so the top bit of a count proves a majority
        one_vote = (unit << 24 - 8 * classes.astype(np.int64)) * plan.values.any(axis=1)
        branches = _Branches(plan.forest, one_vote, places, floats)
        asm.homes = {"$x": "r1"}
        walk(branches, roots[0], "$counts")
        for walked, root in enumerate(roots[1:], 2):
            walk(branches, root, "$vote")
            asm.add("add $counts, $counts, $vote")
            asm.add(*["ands $vote, $counts, #0x80808080", "bne 7f"] * (walked * unit >= 0x80))
        asm.add_aside("7:", "clz r2, $vote", "lsr r2, r2, #3", "b 8f")
        verdict.decide(_BYTES_TO_HALVES)
    else:
        branches, looks = (
            _Branches(plan.forest, votes.codes, places, floats),
            verdict.straight_looks(),
        )
        block = list(tally.start())
        for lane, root in enumerate(roots):
            if lane in looks:
                verdict.decide_or_go_on(block, len(roots) - lane, [])
            asm.schedule([] if lane in looks else block, tally.held)
            walk(branches, root, f"$code{lane}")
            block = tally.add([], [lane], ())
        verdict.decide(block)
    return tally.frame.around(asm)


def counts_in_bytes(plan: Plan, votes: Votes) -> bool:
    """Whether one word holds the whole vote: pure leaves, and a byte for each class."""
    return plan.as_code and votes.form == "rows" and votes.doubt == 0 and votes.classes <= 4


def _set(target: str, value: int, condition: str = "") -> str:
    """``value`` has 16 bits, or is one byte shifted."""
    return f"{'movw' if value <= 0xFFFF else 'mov'}{condition} {target}, #{value}"


class _Branches:
    """Uses ``$value`` and ``$threshold``. It jumps to label 9 if a NaN would go the wrong way."""

    def __init__(self, forest: KeyedTrees, results: Array, places: Array, floats: bool) -> None:
        """``results`` are by row of shares. ``places`` say where each column is in the row."""
        self.forest, self.places, self.floats = forest, places, floats
        self.thresholds = stored_keys(forest.threshold)
        # The result that all leaves below a node give, and whether the node starts a chain:
        # splits that each have a result on one side, and are cheaper to try than to branch on.
        self.result = np.where(forest.leaf < 0, _UNDECIDED, results[forest.leaf])
        self.is_chain = forest.leaf >= 0
        cycles = np.zeros(len(forest.leaf))
        for node in np.flatnonzero(forest.leaf < 0)[::-1]:
            likely, other = children = self._children(node)
            if self.result[likely] == self.result[other] != _UNDECIDED:
                self.result[node], self.is_chain[node] = self.result[likely], True
                continue
            rare = min(forest.left_odds[node], 1 - forest.left_odds[node])
            astray = cycles[other] + MISPREDICT_CYCLES + _JUMP_CYCLES
            branching, trying = (1 - rare) * cycles[likely] + rare * astray, cycles[children].sum()
            can_try = self.is_chain[children].all() and self.result[children].max() != _UNDECIDED
            self.is_chain[node] = can_try and trying <= branching
            cycles[node] = SPLIT_CYCLES + (trying if self.is_chain[node] else branching)

    def tree(self, root: int, target: str) -> tuple[list[str], list[str]]:
        """The likeliest path, which falls through with its result in ``target``, and the others."""
        paths: list[list[str]] = []
        waiting, done, after = [root], set[int](), f".Lafter{root}_%="
        while waiting:
            if (node := waiting.pop()) not in done:
                paths.append(list(self._path(node, target, after, waiting, done)))
                paths[-1] += [f"b {after}"] * (node != root and paths[-1][-1][:2] != "b ")
        return [*paths[0], f"{after}:"], [line for path in paths[1:] for line in path]

    def _path(
        self, node: int, target: str, after: str, waiting: list[int], done: set[int]
    ) -> Iterator[str]:
        while node not in done:
            done.add(node)
            yield f".Lnode{node}_%=:"
            if self.is_chain[node]:
                yield from self._chain(node, target)
                return
            likely, other = self._children(node)
            test, condition = self._test(node, other)
            if self.result[other] == _UNDECIDED:
                yield from (*test, f"b{condition} .Lnode{other}_%=")
                waiting.append(other)
            else:
                yield from (test[0], _set(target, self.result[other]), *test[1:])
                yield f"b{condition} {after}"
            node = likely
        yield f"b .Lnode{node}_%="

    def _children(self, node: int) -> list[int]:
        """The likelier one first."""
        children = [int(self.forest.left[node]), int(self.forest.right[node])]
        return children if self.forest.left_odds[node] >= 0.5 else children[::-1]

    def _chain(self, node: int, target: str) -> list[str]:
        """The lowest split comes first, so that those above it overrule it."""
        lines: list[str] = []
        while self.result[node] == _UNDECIDED:
            onward, decided = sorted(self._children(node), key=lambda child: self.result[child])
            test, condition = self._test(node, decided)
            choice = _set(target, self.result[decided], condition)
            lines, node = [*test, f"it {condition}", choice, *lines], onward
        return [_set(target, self.result[node]), *lines]

    def _test(self, node: int, child: int) -> tuple[list[str], str]:
        """A comparison, and the condition under which it leads to ``child``."""
        forest = self.forest
        lines = load_at("$value", "$x", 4 * int(self.places[forest.feature[node]]))
        if not self.floats:
            left, right = "ls", "hi"
            lines += constant("$threshold", int(self.thresholds[node]))
        else:
            # The bits of a float sort as signed numbers above zero, and backwards below it.
            # Either way, a NaN goes to the side of its sign.
            key = int(forest.threshold[node])
            left, right = ("le", "gt") if key >= SIGN else ("hs", "lo")
            lines += constant("$threshold", key ^ (SIGN if key >= SIGN else 0xFFFF_FFFF))
            if forest.missing_left[node]:
                lines += ["cmp $value, #0x7F800000", "bgt 9f"]
            else:
                lines += ["cmn $value, #0x00800000", "bhi 9f"]
        return [*lines, "cmp $value, $threshold"], left if child == forest.left[node] else right
