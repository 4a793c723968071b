"""The longest path through a surveyed function, with cold caches and nominal parameters.

A linear program chooses how often each edge is crossed (implicit path enumeration). Flow is
conserved at each instruction, each loop is bounded, and every branch that the input decides may go
either way, whether or not a run took it.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

from tinysec.targets.boards import CACHE_LINE
from tinysec.timing.graph import EXIT, UnboundedError
from tinysec.timing.isa import NO_REGISTER, SP, Access, Flow
from tinysec.timing.profile import WorstCase
from tinysec.timing.survey import Survey

_UNSEEN_STALL = 1  # cycles allowed to an instruction that no run has reached, beyond its own

# A weighted sum of the program's variables. Edge 0 is crossed once, so it carries constants.
Sum = list[tuple[int, float]]


def _total(edges: Iterable[int], weight: float = 1) -> Sum:
    return [(edge, weight) for edge in edges]


class _Program:
    def __init__(self, edges: int):
        self._costs = [0.0] * edges
        self._edges = edges
        self._equalities: list[Sum] = []
        self._limits: list[Sum] = [[]]

    def variable(self) -> Sum:
        self._costs.append(0)
        return [(len(self._costs) - 1, 1)]

    def charge(self, amount: Sum, cycles: float) -> None:
        for variable, weight in amount:
            self._costs[variable] += weight * cycles

    def equal(self, left: Sum, right: Sum) -> None:
        self._equalities.append(left + [(variable, -weight) for variable, weight in right])

    def at_most(self, left: Sum, right: Sum) -> None:
        self._limits.append(left + [(variable, -weight) for variable, weight in right])

    def _matrix(self, sums: list[Sum]) -> tuple[Any, Any]:
        cells = [(row, *term) for row, terms in enumerate(sums) for term in terms]
        rows, columns, weights = np.array(cells).reshape(-1, 3).T
        places = rows.astype(int), columns.astype(int)
        return coo_array((weights, places), (len(sums), len(self._costs))), np.zeros(len(sums))

    def maximum(self, possible: set[int]) -> int:
        bounds = np.tile([0, np.inf], (len(self._costs), 1))
        bounds[[edge for edge in range(self._edges) if edge not in possible]] = 0
        bounds[0] = 1
        constraints = *self._matrix(self._limits), *self._matrix(self._equalities)
        solution = linprog(-np.array(self._costs), *constraints, bounds)
        if not solution.success:
            raise UnboundedError(f"No longest path was found: {solution.message}")
        return math.ceil(-float(solution.fun) - 1e-6)


def longest_path(survey: Survey) -> WorstCase:
    graph, possible = survey.graph, survey.possible_edges()
    reached = sorted({graph.edges[edge].target for edge in possible} - {EXIT})
    program = _Program(len(graph.edges))
    for node, (cycles, first_time) in zip(reached, _costs(survey, reached), strict=True):
        runs = _total(survey.arriving[node])
        program.equal(runs, _total(graph.leaving[node]))
        program.charge(runs, cycles)
        if first_time:
            once = program.variable()
            program.charge(once, first_time)
            program.at_most(once, runs)
            program.at_most(once, [(0, 1)])
        if graph.instructions[node].flow != Flow.NEXT:
            _charge_mispredicts(survey, program, node)
    for (frame, _), nodes in survey.sharing.items():
        runs = _total(edge for node in nodes for edge in survey.arriving[node])
        program.at_most(runs, [(graph.frames[frame].entered_by, survey.limits[nodes[0]])])
    guessed = {
        graph.instructions[loop.header].address
        for number, loop in enumerate(survey.loops)
        if possible.intersection(survey.arriving[loop.header])
        and not _bound_loop(survey, program, number)
    }
    return WorstCase(program.maximum(possible), tuple(map(survey.elf.describe, sorted(guessed))))


def _bound_loop(survey: Survey, program: _Program, number: int) -> bool:
    """Returns False if all that limits the loop is what the runs happened to do."""
    graph, loop, seen = survey.graph, survey.loops[number], survey.trips[number]
    is_limited = survey.is_limited(loop)
    inner = [other.nodes for other in survey.loops if other.nodes < loop.nodes]
    if is_limited and loop.nodes.intersection(survey.limits).difference(*inner):
        return True
    leaving = (edge for node in loop.nodes for edge in graph.leaving[node])
    exits = [edge for edge in leaving if graph.edges[edge].target not in loop.nodes]
    early = [edge for edge in exits if survey.nodes.input_decides[graph.edges[edge].source]]
    is_counted = any(survey.edges.has_run[edge] for edge in exits if edge not in early)
    if is_counted or not is_limited:
        trips = seen.mean_trips if is_counted and not early else max(seen.most_trips, 1)
        program.at_most(_total(survey.arriving[loop.header]), _total(survey.entries(loop), trips))
    return is_counted or is_limited


def _costs(survey: Survey, nodes: list[int]) -> Iterator[tuple[float, float]]:
    """The cycles of one run of each node, but for a mispredict, and what its first run adds."""
    names = ("has_run", "first_slots", "later_slots", "input_decides", "slowest_line")
    seen = list(zip(*(survey.nodes[name].tolist() for name in names), strict=True))
    p, taken = survey.scenario.parameters[0], survey.edges.taken
    occupancy, line_fill, miss = p.occupancy, p.line_fill, survey.walker[0].slowest_line
    for node in nodes:
        has_run, first, later, input_decides, line = seen[node]
        it = survey.graph.instructions[node]
        if it.address in survey.sure_hits:
            line = 0
        if has_run:
            # Another input may bring a bank conflict, or shift the pairing by a slot.
            slots = later or first
            yield (slots + input_decides) / 2 + line, max(first - slots, 0) / 2
            continue
        cycles = max(occupancy[it.unit], it.words / 2) + _UNSEEN_STALL
        if it.access != Access.NONE and it.base != SP and not it.has_literal:
            cycles += miss
        starts_line = it.address % CACHE_LINE < it.size or any(taken[survey.arriving[node]])
        cycles += (it.has_literal + starts_line) * line_fill[survey.memory.place(it.address)[1]]
        yield float(cycles), 0


def _charge_mispredicts(survey: Survey, program: _Program, node: int) -> None:
    graph, p, seen = survey.graph, survey.scenario.parameters[0], survey.nodes[node]
    it = graph.instructions[node]
    taken = [edge for edge in graph.leaving[node] if graph.edges[edge].taken]
    passed = [edge for edge in graph.leaving[node] if edge not in taken]
    if it.flow >= Flow.COMPUTED_CALL:
        inside = (edge for edge in taken if graph.edges[edge].target != EXIT)
        program.charge(_total(inside), p.computed_branch_miss)
        if not passed:
            return
    is_conditional = it.tested != NO_REGISTER or graph.is_predicated[node]
    direction = p.loop_mispredict if 0 < it.target <= it.address else p.forward_mispredict
    wrong = program.variable()
    program.charge(wrong, direction if is_conditional else p.btac_miss)
    program.at_most(wrong, _total(graph.leaving[node]))
    # A branch that the input has no say in does what it was seen to do. Any other is wrong at most
    # twice for each time that it goes the rarer way, twice for what earlier calls have taught the
    # predictor, and whenever the BTAC has lost it.
    is_steady = seen.has_run and not (seen.input_decides or seen.is_erratic)
    taught = 2.0 * (is_conditional and not is_steady)
    program.at_most(wrong, [*_total(taken, 2), (0, taught)])
    unknown = (0, float(max(1, taught, seen.most_mispredicts)))
    program.at_most(wrong, [*_total(passed, 1 if is_steady else 2), unknown])
