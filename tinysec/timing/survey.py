"""A function's graph, and what cold runs along it have shown."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinysec.run.elf import Elf
from tinysec.run.trace import Chunk
from tinysec.timing import coverage
from tinysec.timing import graph as graphs
from tinysec.timing.graph import EXIT, Loop
from tinysec.timing.jit import records
from tinysec.timing.memory_map import MemoryMap
from tinysec.timing.replay import Follower, Machine

_LABEL = re.compile(r"_at_most_(\d+)(_\w*)?$")
_TOGETHER = "_together"  # such labels share their limit with those of the same name up to it
_SAME_LINE = "_same_line"  # marks a load from the cache line that the load before it read


class Survey:
    def __init__(self, elf: Elf, function: str, memory: MemoryMap):
        self.elf, self.memory = elf, memory
        self.graph = graph = graphs.build(elf, function)
        self.loops = graphs.loops(graph)
        self.arriving: dict[int, list[int]] = defaultdict(list)
        for number, edge in enumerate(graph.edges):
            self.arriving[edge.target].append(number)
        labels = {s.address: m for s in elf.symbols if (m := _LABEL.search(s.name))}
        self.limits: dict[int, int] = {}
        self.sharing: dict[tuple[int, str | int], list[int]] = defaultdict(list)  # one limit
        for node, it in enumerate(graph.instructions):
            if label := labels.get(it.address):
                name = label.string[: label.end(1)] if label.string.endswith(_TOGETHER) else node
                self.limits[node] = int(label[1])
                self.sharing[graph.frame_of[node], name].append(node)
        self.sure_hits = {s.address for s in elf.symbols if s.name.endswith(_SAME_LINE)}

        self.walker = records(coverage.WALKER, 1)
        self.trips = records(coverage.LOOP, len(self.loops))
        self.trips.header = [loop.header for loop in self.loops]
        self.nodes = records(coverage.NODE, len(graph.instructions))
        self.nodes.first_edge = [edges.start for edges in graph.leaving]
        self.nodes.end_edge = [edges.stop for edges in graph.leaving]
        self.nodes.loop[self.trips.header] = range(1, len(self.loops) + 1)
        for loop in self.loops:
            frames = {graph.frame_of[node] for node in loop.nodes.intersection(self.limits)}
            self.nodes.is_erratic[[n for n in loop.nodes if graph.frame_of[n] in frames]] = True
        self.edges = records(coverage.EDGE, len(graph.edges))
        self.edges.target = [edge.target for edge in graph.edges]
        self.edges.address = [graph.instructions[edge.target].address for edge in graph.edges]
        self.edges.taken = [edge.taken for edge in graph.edges]
        pairs = [(edge, n) for n, loop in enumerate(self.loops) for edge in self.entries(loop)]
        entering, entered = np.array(sorted(pairs), np.int64).reshape(-1, 2).T
        self._entered = entered.copy()
        self.edges.first_entered = np.searchsorted(entering, range(len(graph.edges)), "left")
        self.edges.end_entered = np.searchsorted(entering, range(len(graph.edges)), "right")

        constant = [(memory.place(s.address)[0], s.size) for s in elf.sections if not s.writable]
        self._read_only = np.array([(a, a + size) for a, size in constant], np.int64).reshape(-1, 2)
        self._follower = Follower(elf, [function], memory, {})
        self.scenario = Machine(memory, "nominal", cold=True, explains=True)
        # Evictions are random. Halving the ways approximates the worst sequence of them.
        for ways in (self.scenario.parameters.code_ways, self.scenario.parameters.data_ways):
            ways[:] = (ways + 1) // 2
        self.instructions_seen = 0

    def restart(self) -> None:
        """Forget a call that the last run left unfinished."""
        self._follower.restart()
        self.walker.lost_at = self.instructions_seen = 0
        self.nodes.runs = self.nodes.slots = self.nodes.mispredicts = 0
        self.edges.runs = self.trips.entries = 0

    def feed(self, events: Chunk) -> None:
        for batch in self._follower.batches(events):
            table, line_fill = self._follower.program.table, self.scenario.parameters.line_fill[0]
            self.scenario.replay(batch, table)
            state = self.walker, self.nodes, self.edges, self.trips, self._entered
            coverage.walk(batch, table, self.scenario.lost, line_fill, self._read_only, *state)
            self.instructions_seen += len(batch)

    def entries(self, loop: Loop) -> list[int]:
        arriving = (edge for node in loop.nodes for edge in self.arriving[node])
        return [edge for edge in arriving if self.graph.edges[edge].source not in loop.nodes]

    def is_limited(self, loop: Loop) -> bool:
        """Whether every cycle of the loop passes a TINYSEC_AT_MOST annotation."""
        if self.limits.keys().isdisjoint(loop.nodes):
            return False
        rest = graphs.cycles(self.graph, sorted(loop.nodes - self.limits.keys()))
        return not any(loop.header in cycle for cycle in rest)

    def are_steady(self) -> Any:
        """For each node, whether the runs show all that it can do."""
        return self.nodes.has_run & ~self.nodes.input_decides & ~self.nodes.is_erratic

    def possible_edges(self) -> set[int]:
        """An input-independent branch can take only the edges that the runs took."""
        is_fixed = self.are_steady().tolist()
        has_run = self.edges.has_run.tolist()
        found, pending = set(), [0]
        while pending:
            edge = pending.pop()
            if edge not in found:
                found.add(edge)
                if (node := self.graph.edges[edge].target) != EXIT:
                    leaving = self.graph.leaving[node]
                    pending += (e for e in leaving if has_run[e] or not is_fixed[node])
        return found

    def ways_to_unseen_loops(self) -> Iterator[int]:
        """Edges that no run took, from a branch that one reached, toward a loop with no limit."""
        has_run, possible = self.nodes.has_run.tolist(), self.possible_edges()
        pending = [
            loop.header
            for loop in self.loops
            if not has_run[loop.header] and not self.is_limited(loop)
        ]
        visited = set(pending)
        while pending:
            for edge in possible.intersection(self.arriving[pending.pop()]) - {0}:
                source = self.graph.edges[edge].source
                if has_run[source]:
                    yield edge
                elif source not in visited:
                    visited.add(source)
                    pending.append(source)
