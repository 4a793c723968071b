"""A model lowered to integers, and rows to try it on when the user has none."""

from dataclasses import dataclass, field

import numpy as np

from tinysec.ir.activations import Decide, Project, Refine
from tinysec.ir.decide import link_scores
from tinysec.ir.graph import INVALID, Answers, Array, Graph, Op, Record, in_batches
from tinysec.ir.inputs import Block
from tinysec.ir.types import Format


@dataclass(frozen=True, eq=False)
class Gaussian(Op):
    """Takes a count, and gives that many seeded rows."""

    centre: Array
    spread: Array

    def evaluate(self, x: int) -> Array:
        noise = np.random.default_rng(0).standard_normal((x, len(self.centre)))
        return np.asarray(self.centre + self.spread * noise, np.float32)


@dataclass(frozen=True, eq=False)
class Step(Record):
    """One step's number format, and its RMS error as a share of the float step's RMS value."""

    name: str
    format: str
    error: float | None = None


@dataclass(frozen=True, eq=False)
class Program(Record):
    """``graph`` gives, bit for bit, what the generated C gives."""

    graph: Graph
    sampler: Op  # a count to synthetic rows
    format: str  # a short name for the arithmetic, such as "int16"
    steps: tuple[Step, ...] = ()
    notes: tuple[str, ...] = ()  # what the user should be told
    precise: Graph | None = None  # gives the scores for probabilities, where graph's are too coarse
    slow_rows: Array | None = None  # between them, these enter every rare path of the code
    # Ordinary rows after the graph's Gather, to choose kernels by. They are never stored.
    samples: Array | None = field(default=None, repr=False)

    def evaluate(self, rows: Array) -> Answers:
        return in_batches(self.graph, rows, np.float32)


@dataclass(frozen=True, eq=False)
class Subprogram(Op):
    """The classifier's own program, as the last op of the whole one."""

    program: Program

    @property
    def formats(self) -> tuple[Format, Format]:
        return self.program.graph.formats

    def widths(self, given: int) -> tuple[int, int]:
        return self.program.graph.widths(given)

    def evaluate(self, x: Array) -> Answers:
        index, scores = self.program.evaluate(x)
        # NaN in the first feature marks a bad patch, even for trees that have a rule for NaN.
        return Answers(np.where(np.isnan(x[:, 0]), INVALID, index), scores)


def real_scores(graph: Graph, rows: Array) -> Answers:
    """The scores behind an integer graph's probabilities, in the float model's units."""
    return in_batches(_scoring(graph), rows, np.float32)


def _scoring(graph: Graph) -> Graph:
    match graph.last:
        case Subprogram(program):
            return graph.scoring + _scoring(program.precise or program.graph)
        case Project(scale, then):
            last: Op = Project(scale, _scoring(then))
        case Refine(layers, decide):
            last = _RealScores(layers, decide)
        case Decide() as decide:
            last = _RealScores(Graph(()), decide)
        case _:
            last = _Votes()
    return graph.scoring + Graph((last,))


@dataclass(frozen=True, eq=False)
class _RealScores(Op):
    layers: Graph
    decide: Decide

    def evaluate(self, x: Block) -> Answers:
        sums = self.layers.evaluate(x._replace(fine=True))
        scores = link_scores(self.decide.rule, sums.real(self.decide.scale))
        return Answers(np.where(sums.valid, 0, INVALID), scores)


@dataclass(frozen=True, eq=False)
class _Votes(Op):
    def evaluate(self, x: Array) -> Answers:
        return Answers(np.zeros(len(x), int), x.astype(np.float64))
