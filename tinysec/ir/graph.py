"""The IR: typed chains of immutable ops, each of which evaluates a batch of rows in numpy."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from itertools import takewhile
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinysec.ir.types import RESULTS, Format, Type
lazy from tinysec.ir.fitted import Fitted

type Array = NDArray[Any]


_BATCH_ROWS = {Format.FLOAT: 1024, Format.IQ: 256, Format.READINGS: 1 << 18}
INVALID = -1  # the class index of a row that has no answer


class Answers(NamedTuple):
    """What a whole graph gives: float scores from a model, int64 scores from a program."""

    index: Array  # type: ignore[assignment]  # [rows]; shadows tuple.index on purpose
    scores: Array  # [rows, scores]


class Record:
    """Base of the frozen dataclasses that are printed and stored field by field.

    A field holds an array, a number, text, None, another record, or a tuple of these.
    One with ``repr=False`` is neither printed nor stored.
    """

    registry: ClassVar[dict[str, type[Record]]] = {}

    def __init_subclass__(cls) -> None:
        if Record.registry.setdefault(cls.__name__, cls).__module__ != cls.__module__:
            raise TypeError(f"two IR records are named {cls.__name__}")

    def items(self) -> Iterator[tuple[str, Any]]:
        for item in fields(self):  # type: ignore[arg-type]
            if item.repr:
                yield item.name, getattr(self, item.name)

    def __str__(self) -> str:
        shown = (f"{name}={_brief(value)}" for name, value in self.items() if value is not None)
        return f"{type(self).__name__}({', '.join(shown)})"


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_brief, value))})" if len(value) <= 4 else f"{len(value)} items"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


class Op(Record):
    """By default it takes floats, and gives as many."""

    stateful: ClassVar[bool] = False  # whether a row's result depends on the rows before it

    @property
    def formats(self) -> tuple[Format, Format]:
        """Of what it takes, and of what it gives."""
        return Format.FLOAT, Format.FLOAT

    def widths(self, given: int) -> tuple[int, int]:
        """Of what it takes, and of what it gives, when it is offered so many columns."""
        return given, given

    def evaluate(self, x: Any) -> Any:
        raise NotImplementedError

    def resume(self, x: Any, state: Any) -> tuple[Any, Any]:
        """The result for a stream's next rows, and the state after them. It starts as None."""
        return self.evaluate(x), None


def lookup[T](registry: Mapping[type[Op], T], op: Op) -> T:
    """The entry for the op's class, or for its nearest base class that has one."""
    return next(registry[kind] for kind in type(op).__mro__ if kind in registry)


class SignalOp(Op):
    """Turns samples into features, or features into others. These ops come first in a graph."""


@dataclass(frozen=True, eq=False)
class Graph(Op):
    ops: tuple[Op, ...]

    @property
    def formats(self) -> tuple[Format, Format]:
        return self.first.formats[0], self.last.formats[1]

    def widths(self, given: int) -> tuple[int, int]:
        return given, self.types(given)[-1].width if self.ops else given

    def types(self, width: int) -> list[Type]:
        """The input's, then each op's result's. Raises TypeError if an op cannot take its input."""
        types = [Type(self.formats[0], width)]
        for op in self.ops:
            takes, gives = map(Type, op.formats, op.widths(types[-1].width), strict=True)
            if takes != types[-1]:
                raise TypeError(f"{type(op).__name__} takes {takes}, and is given {types[-1]}")
            types.append(gives)
        return types

    @property
    def first(self) -> Op:
        return self.ops[0]

    @property
    def last(self) -> Op:
        return self.ops[-1]

    def find[T: Op](self, kind: type[T]) -> T | None:
        return next((op for op in self.ops if isinstance(op, kind)), None)

    def one[T: Op](self, kind: type[T]) -> T:
        [found] = (op for op in self.ops if isinstance(op, kind))
        return found

    def span(self, *kinds: type[Op]) -> tuple[Graph, Graph]:
        """The leading ops of those kinds, and the others."""
        leading = tuple(takewhile(lambda op: isinstance(op, kinds), self.ops))
        return Graph(leading), Graph(self.ops[len(leading) :])

    def split(self, *formats: Format) -> tuple[Graph, Graph]:
        """Cut before the first op that gives one of those formats."""
        leading = tuple(takewhile(lambda op: op.formats[1] not in formats, self.ops))
        return Graph(leading), Graph(self.ops[len(leading) :])

    @property
    def scoring(self) -> Graph:
        """All but the op that turns scores into the result."""
        return self.split(*RESULTS)[0]

    def __add__(self, other: Graph) -> Graph:
        return Graph(self.ops + other.ops)

    def evaluate(self, x: Any) -> Any:
        with np.errstate(all="ignore"):  # NaN and infinity are ordinary inputs
            for op in self.ops:
                x = op.evaluate(x)
        return x

    def __str__(self) -> str:
        return "\n".join(f"{i}: {op}" for i, op in enumerate(self.ops))

    def listing(self, width: int) -> str:
        given, *results = self.types(width)
        lines = (f"{result} = {op}" for op, result in zip(self.ops, results, strict=True))
        return "\n".join([f"{given} = the row", *lines])


@dataclass(frozen=True, eq=False)
class Model(Record):
    """A fitted model in floating point. Its graph takes float64 rows and gives ``Answers``."""

    graph: Graph
    n_features: int
    classes: Array  # numbers, booleans or text; never objects
    description: str  # the steps' class names, such as "StandardScaler > SVC(rbf)"
    feature_names: tuple[str, ...] | None = None
    link: Op | None = None  # scores to probabilities, where the model has predict_proba
    # Of the features or, behind signal transformers, of what those give.
    fitted: Fitted | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.result.format not in RESULTS:
            raise TypeError(f"the graph gives {self.result}, which is no result")

    @property
    def input(self) -> Type:
        return Type(self.graph.formats[0], self.n_features)

    @property
    def result(self) -> Type:
        return self.graph.types(self.n_features)[-1]

    @property
    def reads_signals(self) -> bool:
        return isinstance(self.graph.first, SignalOp)

    @property
    def stateful(self) -> bool:
        return any(op.stateful for op in self.graph.ops)

    @property
    def labels(self) -> list[str]:
        return [str(label) for label in self.classes]

    def after(self, front: Graph) -> Model:
        """The model of what the first ops give."""
        rest, width = Graph(self.graph.ops[len(front.ops) :]), front.widths(self.n_features)[1]
        return replace(self, graph=rest, n_features=width, feature_names=None)

    def evaluate(self, rows: Array) -> Answers:
        return in_batches(self.graph, rows, np.float64)

    def probabilities(self, rows: Array) -> Array:
        """NaN for a row that has no answer."""
        assert self.link
        return linked(self.link, self.evaluate(rows))


def linked(link: Op, answers: Answers) -> Array:
    answered = answers.index[:, None] != INVALID
    with np.errstate(all="ignore"):
        return np.where(answered, link.evaluate(np.where(answered, answers.scores, 0)), np.nan)


def in_batches(graph: Graph, rows: Array, dtype: type) -> Answers:
    """Bounds the memory that layers take. The rows are one stream."""
    size = _BATCH_ROWS[graph.formats[0]]
    running = Running(graph.ops)
    with np.errstate(all="ignore"):  # a signalling NaN, or a value too large for float32
        batches: Iterator[Array] = (
            np.asarray(rows[at : at + size], dtype) for at in range(0, len(rows) or 1, size)
        )
        return Answers(*map(np.concatenate, zip(*map(running, batches), strict=True)))


class Running:
    """Evaluates ops on one stream, a batch of rows at a time."""

    def __init__(self, ops: Iterable[Op]) -> None:
        self._ops = tuple(ops)
        self._states: list[Any] = [None] * len(self._ops)

    def __call__(self, x: Any) -> Any:
        with np.errstate(all="ignore"):
            for number, op in enumerate(self._ops):
                x, self._states[number] = op.resume(x, self._states[number])
        return x


def as_float32(rows: Array) -> Array:
    """As the C gets them: a value that is too large becomes infinite."""
    with np.errstate(over="ignore"):
        return np.asarray(rows, np.float32)
