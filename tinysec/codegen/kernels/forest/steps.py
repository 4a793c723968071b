"""The instructions that take a lane one level down its tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tinysec.codegen.asm.thumb import load, load_at, offset
from tinysec.codegen.kernels.forest.plan import Plan
from tinysec.codegen.kernels.forest.tables import NAN_KEYS, Tables
from tinysec.codegen.kernels.forest.tails import LINKED_PLACES, PACKED_HEADER
from tinysec.ir import Array

_BIAS = 2 * NAN_KEYS + 1  # added to a float's bits, shifted left, it carries for NaN alone
_SET_BIAS = f"mvn $bias, #{~_BIAS & 0xFFFF_FFFF}"
_MOST_EVEN_IMMEDIATE = 512
TOP_BASES = ("$bias", "$top_thresholds", "$top_features")
TAIL_BASES = ("$bias", "$tail", "$features", "$links", "$thresholds")


@dataclass(frozen=True)
class Steps:
    """In a tail, lane ``n`` is at the node ``$i{n}``. A NaN jumps to label 9."""

    plan: Plan
    tables: Tables
    floats: bool  # whether the trees read floats, not keys
    feature: str  # the array that indexes the row

    def bias(self) -> list[str]:
        return [_SET_BIAS] * self.floats

    def top_bases(self) -> Iterator[str]:
        yield from self.bias()
        yield from offset("$top_thresholds", "$block", self.tables.top["threshold"])
        yield from self._top_features("$block", 0)

    def top_bases_again(self) -> list[str]:
        """From ``$top_thresholds``, after something that needed the other registers."""
        return [*self.bias(), *self._top_features("$top_thresholds", self.tables.top["threshold"])]

    def _top_features(self, base: str, place: int) -> list[str]:
        distance = self.tables.top[self.feature] - place
        return offset("$top_features", base, distance) * (self.plan.top > 1)

    def top(self, voters: Sequence[int], result: str) -> Iterator[str]:
        """Leaves each voter's exit, or its joint's code, in ``{result}{voter}``."""
        plan, tables = self.plan, self.tables
        by_voter = plan.voter_lanes[list(voters)]
        lanes = by_voter.ravel().tolist()
        zero, exits = f"$zero{lanes[0]}", f"$exits{lanes[0]}"
        # With few lanes, the time goes to waiting, and two loads that wait together make it worse.
        together = plan.in_records and len(lanes) > 3
        yield f"uqsub16 {zero}, $x, $x"  # which must be first in its cycle, as the order assumes
        origin = 2 * plan.lanes * (4 * plan.lanes > _MOST_EVEN_IMMEDIATE)
        yield from [f"addw {zero}, {zero}, #{origin}"] * bool(origin)
        for lane in lanes:
            yield from self._root(lane)
            yield f"adc $heap{lane}, {zero}, #{2 * (plan.lanes + lane) - origin}"
        for level in range(1, plan.top):
            for lane in lanes:
                node, tag = f"$heap{lane}", f"{lane}_{level}"
                feature, threshold = [
                    load(f"{value}{tag}", base, node, tables.widths[name], tables.strides[name])
                    for value, base, name in [
                        ("$f", "$top_features", self.feature),
                        ("$t", "$top_thresholds", "threshold"),
                    ]
                ]
                yield from self._split(tag, feature, threshold, together)
                yield f"adc {node}, {node}, {node}"
        for first, *others in by_voter.tolist():
            yield from (
                f"add $heap{first}, $heap{n}, $heap{first}, lsl #{plan.top}" for n in others
            )
        array = "joint" if plan.joined > 1 else "exit"
        yield from offset(exits, "$top_thresholds", tables.top[array] - tables.top["threshold"])
        layout = tables.widths[array], tables.strides[array]
        sign = "s" * (bool(plan.tail) and plan.linked)
        yield from (load(f"{result}{n}", exits, f"$heap{n}", *layout, sign) for n in voters)

    def _root(self, lane: int) -> Iterator[str]:
        tables, tag = self.tables, f"{lane}_root"

        def field(value: str, name: str) -> list[str]:
            place = tables.top[name] + (self.plan.lanes + lane) * tables.strides[name]
            place -= tables.top["threshold"]
            return load_at(value + tag, "$top_thresholds", place, tables.widths[name])

        if len(self.plan.groups) == 1:
            yield from load_at(f"$x{tag}", "$x", 4 * int(tables.first_block[self.feature][lane]))
            yield from self._compare(tag, field("$t", "threshold"))
        else:
            *far, feature = field("$f", self.feature)
            (threshold,) = field("$t", "threshold")
            yield from (*far, *self._split(tag, feature, threshold, self.plan.in_records))

    def tail_bases(self) -> Iterator[str]:
        if self.plan.linked:
            yield f"add $features, $tail, #{LINKED_PLACES[self.feature]}"
            yield f"add $links, $tail, #{LINKED_PLACES['link']}"
        else:
            yield from self.packed_base("$features", self.feature)
            yield from self.packed_base("$thresholds", "threshold")

    @staticmethod
    def packed_base(base: str, array: str) -> Iterator[str]:
        yield from (
            f"ldr {base}, [$tail, #{4 * PACKED_HEADER[array]}]",
            f"add {base}, {base}, $tail",
        )

    def linked(self, lane: int, tag: str) -> Iterator[str]:
        node = f"$i{lane}"
        loads = load(f"$f{tag}", "$features", node, 2, 4), load(f"$t{tag}", "$tail", node, 4)
        yield from self._split(tag, *loads, in_one_record=True)
        yield from (f"adc {node}, {node}, {node}", load(node, "$links", node, 2, sign="s"))

    def packed_side(self, lane: int, tag: str) -> Iterator[str]:
        """Leaves ``$side{tag}``, which finds a skip or a code."""
        node, side, widths = f"$i{lane}", f"$side{tag}", self.tables.widths
        feature = load(f"$f{tag}", "$features", node, widths[self.feature])
        yield from self._split(
            tag, feature, load(f"$t{tag}", "$thresholds", node, widths["threshold"])
        )
        yield from (load(side, "$tail", node, widths["shape"]), f"adc {side}, {side}, {side}")

    def packed(self, lane: int, tag: str, verb: str = "sub") -> Iterator[str]:
        yield from self.packed_side(lane, tag)
        yield load(f"$skip{tag}", "$tail", f"$side{tag}", self.tables.widths["skip"], sign="s")
        yield f"{verb} $i{lane}, $i{lane}, $skip{tag}"

    def tail(self, lane: int, tag: str) -> Iterator[str]:
        return (self.linked if self.plan.linked else self.packed)(lane, tag)

    def _split(
        self, tag: str, feature: str, threshold: str, in_one_record: bool = False
    ) -> Iterator[str]:
        """Loads outnumber the rest in a step on keys, so two of them have to share a cycle."""
        together = in_one_record and not self.floats
        yield f"{feature} || {threshold}" if together else feature
        yield load(f"$x{tag}", "$x", f"$f{tag}", 4)
        yield from self._compare(tag, [] if together else [threshold])

    def _compare(self, tag: str, load_threshold: list[str]) -> Iterator[str]:
        """Sets the carry to go left."""
        key, shift = f"$x{tag}", ", lsr #16" * self.plan.narrow
        if self.floats:
            yield from (f"adds $key{tag}, $bias, {key}, lsl #1", "bcs 9f")
            yield f"eor $key{tag}, $key{tag}, {key}, asr #31"
            yield from [f"ror $key{tag}, $key{tag}, #1"] * self.plan.narrow
            key, shift = f"$key{tag}", shift or ", ror #1"
        yield from load_threshold
        yield f"cmp $t{tag}, {key}{shift}"


def conversion(columns: Array) -> Iterator[str]:
    """Turns those columns of a row of floats into keys at ``$keys``. Clears Z if one is NaN."""
    yield from (_SET_BIAS, "mov $missing, #0")
    for slot, column in enumerate(columns.tolist()):
        bits, key = f"$bits{slot}", f"$key{slot}"
        yield from load_at(bits, "$x", 4 * column)
        yield from (f"adds {key}, $bias, {bits}, lsl #1", "adc $missing, $missing, #0")
        yield from (f"eor {key}, {key}, {bits}, asr #31", f"ror {key}, {key}, #1")
        yield f"str {key}, [$keys, #{4 * slot}]"
    yield "cmp $missing, #0"
