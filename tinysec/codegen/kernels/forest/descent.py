"""The instructions that take a lane one level down its tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tinysec.codegen.asm.thumb import load, load_at, offset
from tinysec.codegen.kernels.forest.frame import GIVE_UP
from tinysec.codegen.kernels.forest.nodes import NAN_KEYS, NodeTables
from tinysec.codegen.kernels.forest.plan import WalkPlan
from tinysec.codegen.kernels.forest.subtrees import LINKED_OFFSETS, PACKED_HEADER
from tinysec.ir import Array

_BIAS = 2 * NAN_KEYS + 1  # added to a float's bits, shifted left, it carries for NaN alone
_SET_BIAS = f"mvn $bias, #{~_BIAS & 0xFFFF_FFFF}"
HEAP_BASES = ("$bias", "$heap_thresholds", "$heap_features")
SUBTREE_BASES = ("$bias", "$subtrees", "$features", "$links", "$thresholds")


@dataclass(frozen=True)
class Descent:
    """In the subtrees, lane ``n`` is at the node ``$i{n}``. A ``tag`` tells temporaries apart."""

    plan: WalkPlan
    nodes: NodeTables
    floats: bool  # whether the row holds floats, which become keys at each step
    feature: str  # the array that indexes the row

    def heap_bases(self) -> Iterator[str]:
        if self.floats:
            yield _SET_BIAS
        yield from offset("$heap_thresholds", "$block", self.nodes.origins["threshold"])
        if self.plan.levels > 1:
            yield from offset("$heap_features", "$block", self.nodes.origins[self.feature])

    def through_heap(self, lanes: Sequence[int], result: str) -> Iterator[str]:
        """Leaves what each lane finds on the frontier in ``{result}{lane}``."""
        plan, widths, origins = self.plan, self.nodes.widths, self.nodes.origins
        zero, frontier = f"$zero{lanes[0]}", f"$frontier{lanes[0]}"
        # A DSP instruction issues first in its cycle, which fixes how the later ones pair up.
        yield f"uqsub16 {zero}, $x, $x"
        for lane in lanes:
            yield from self._root(lane)
            yield f"adc $heap{lane}, {zero}, #{2 * (plan.lanes + lane)}"
        for level in range(1, plan.levels):
            for lane in lanes:
                node, tag = f"$heap{lane}", f"{lane}_{level}"
                yield from self._split(tag, node, "$heap_features", "$heap_thresholds")
                yield f"adc {node}, {node}, {node}"
        yield from offset(frontier, "$heap_thresholds", origins["frontier"] - origins["threshold"])
        sign = "s" if plan.subtree_depth and plan.linked else ""
        for lane in lanes:
            yield load(f"{result}{lane}", frontier, f"$heap{lane}", widths["frontier"], sign=sign)

    def _root(self, lane: int) -> Iterator[str]:
        nodes, tag = self.nodes, f"{lane}_root"

        def field(value: str, name: str) -> list[str]:
            width, origin = nodes.widths[name], nodes.origins[name] - nodes.origins["threshold"]
            distance = origin + (self.plan.lanes + lane) * width
            return load_at(value + tag, "$heap_thresholds", distance, width)

        if len(self.plan.groups) == 1:  # then the feature is a constant
            yield from load_at(f"$x{tag}", "$x", 4 * int(nodes.first_block[self.feature][lane]))
        else:
            yield from (*field("$f", self.feature), load(f"$x{tag}", "$x", f"$f{tag}", 4))
        yield from self._compare(tag, field("$t", "threshold"))

    def subtree_bases(self) -> Iterator[str]:
        if self.plan.linked:
            yield f"add $features, $subtrees, #{LINKED_OFFSETS[self.feature]}"
            yield f"add $links, $subtrees, #{LINKED_OFFSETS['link']}"
        else:
            yield from packed_base("$features", self.feature)
            yield from packed_base("$thresholds", "threshold")

    def linked(self, lane: int, tag: str) -> Iterator[str]:
        node, value = f"$i{lane}", load(f"$x{tag}", "$x", f"$f{tag}", 4)
        feature = load(f"$f{tag}", "$features", node, 2, 4)
        threshold = load(f"$t{tag}", "$subtrees", node, 4)
        if self.floats:
            yield from (feature, value, *self._compare(tag, [threshold]))
        else:  # loads outnumber the rest, so two that lie in different banks share a cycle
            yield from (f"{feature} || {threshold}", value, *self._compare(tag, []))
        yield from (f"adc {node}, {node}, {node}", load(node, "$links", node, 2, sign="s"))

    def packed_side(self, lane: int, tag: str) -> Iterator[str]:
        """Leaves ``$side{tag}``, the index of a skip or of a leaf code."""
        node, side = f"$i{lane}", f"$side{tag}"
        yield from self._split(tag, node, "$features", "$thresholds")
        yield load(side, "$subtrees", node, self.nodes.widths["shape"])
        yield f"adc {side}, {side}, {side}"

    def packed(self, lane: int, tag: str) -> Iterator[str]:
        yield from self.packed_side(lane, tag)
        yield load(f"$skip{tag}", "$subtrees", f"$side{tag}", self.nodes.widths["skip"])
        yield f"add $i{lane}, $i{lane}, $skip{tag}"

    def _split(self, tag: str, node: str, features: str, thresholds: str) -> Iterator[str]:
        widths = self.nodes.widths
        yield load(f"$f{tag}", features, node, widths[self.feature])
        yield load(f"$x{tag}", "$x", f"$f{tag}", 4)
        yield from self._compare(tag, [load(f"$t{tag}", thresholds, node, widths["threshold"])])

    def _compare(self, tag: str, load_threshold: list[str]) -> Iterator[str]:
        """Sets the carry to go left."""
        value, key = f"$x{tag}", f"$key{tag}"
        if self.floats:
            yield from (f"adds {key}, $bias, {value}, lsl #1", f"bcs {GIVE_UP}")
            yield f"eor {key}, {key}, {value}, asr #31"
            if self.plan.narrow:
                yield f"ror {key}, {key}, #1"
            value = key if self.plan.narrow else f"{key}, ror #1"
        yield from load_threshold
        yield f"cmp $t{tag}, {value}, lsr #16" if self.plan.narrow else f"cmp $t{tag}, {value}"


def packed_base(base: str, array: str) -> list[str]:
    return [
        f"ldr {base}, [$subtrees, #{4 * PACKED_HEADER[array]}]",
        f"add {base}, {base}, $subtrees",
    ]


def conversion(columns: Array) -> Iterator[str]:
    """Turns those columns of a row of floats into keys at ``$keys``. ``$missing`` counts NaN."""
    yield from (_SET_BIAS, "mov $missing, #0")
    for slot, column in enumerate(columns.tolist()):
        bits, key = f"$bits{slot}", f"$key{slot}"
        yield from load_at(bits, "$x", 4 * column)
        yield from (f"adds {key}, $bias, {bits}, lsl #1", "adc $missing, $missing, #0")
        yield from (f"eor {key}, {key}, {bits}, asr #31", f"ror {key}, {key}, #1")
        yield f"str {key}, [$keys, #{4 * slot}]"
