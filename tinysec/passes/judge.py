"""Judge an integer network against the float one, on synthetic rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tinysec.ir import Array, Graph, Op
from tinysec.ir.decide import link_scores
from tinysec.ir.dense import CmsisDense, Dense, Distance
from tinysec.ir.inputs import Block
from tinysec.ir.program import Step
from tinysec.passes.fold import Network
from tinysec.passes.gate import by_chance, shortfall
from tinysec.passes.quantize import Quantized
from tinysec.passes.synthetic import DATA, FITTED, MIXED, SHUFFLED, SyntheticRows

# Disagreements are rare, so the errors are magnified until they can be counted: one that is 16
# times larger changes about 16 times as many answers.
_MAGNIFIED = 16
# How many times less often than the gate allows each set of rows should disagree. The sets lie
# ever further from real rows, but a recipe whose next step is cheap gets the full margin.
_OUT_OF_RANGE = "rows 30 dB out of range"
_MARGINS = {DATA: 10, MIXED: 5, SHUFFLED: 2.5, FITTED: 2.5, _OUT_OF_RANGE: 3}
_FULL_MARGINS = _MARGINS | {MIXED: 10, SHUFFLED: 10}
_CHANCE = 4  # so few magnified errors say nothing about a short file or a small class
_MOST_ROWS = 2048
_CLOSE_CALLS = 0.98  # the share of coarse errors that refinement must catch


@dataclass(frozen=True)
class Judge:
    network: Network
    synthetic: SyntheticRows
    labels: Sequence[str]

    @cached_property
    def rows(self) -> dict[str, Array]:
        sets = self.synthetic.ordinary | {_OUT_OF_RANGE: self.synthetic.out_of_range}
        return {name: rows[:: -(-len(rows) // _MOST_ROWS)] for name, rows in sets.items()}

    @cached_property
    def exact(self) -> dict[str, Array]:
        return {name: list(self.network.trace(rows))[-1][1] for name, rows in self.rows.items()}


def _run(quantized: Quantized, rows: Array, fine: bool) -> Block:
    block = Graph((quantized.inputs,)).evaluate(rows)._replace(fine=fine)
    result: Block = Graph(quantized.layer_ops).evaluate(block)
    return result


@dataclass(frozen=True)
class Trial:
    judge: Judge
    quantized: Quantized
    _blocks: dict[str, Block] = field(default_factory=dict)

    def _block(self, name: str) -> Block:
        """Each set is run when it is first needed, since most recipes that fail do so early."""
        if name not in self._blocks:
            self._blocks[name] = _run(self.quantized, self.judge.rows[name], fine=True)
        return self._blocks[name]

    def _scores(self, name: str) -> Array:
        return self._block(name).real(self.quantized.layers[-1].scale)

    def classes(self, rows: Array) -> Array:
        """For gathered features, from the float ops that follow the layers."""
        sums = _run(self.quantized, rows, fine=True).real(self.quantized.layers[-1].scale)
        return np.asarray(self.judge.network.rest.evaluate(sums).index)

    def fault(self, min_agreement: float, margin: bool, out_of_range: bool) -> str | None:
        """Why new rows may fail the gate. Without ``margin``, only why they are expected to."""
        decide = self.judge.network.rest
        recipe = self.quantized.recipe
        margins = _FULL_MARGINS if recipe.is_coarse or recipe.shared or recipe.bounded else _MARGINS
        for name, exact in self.judge.exact.items():
            if name == _OUT_OF_RANGE and not out_of_range:
                continue
            # Rows that were guessed from the weights alone only show gross errors.
            with_margin = margin and (name != FITTED or self.judge.synthetic.informed)
            factor = _MAGNIFIED if with_margin else 1
            magnified = exact + factor * (self._scores(name) - exact)
            expected, actual = (decide.evaluate(scores).index for scores in (exact, magnified))
            least = max(1 - (1 - min_agreement) * (factor / margins[name] if with_margin else 1), 0)
            # Only the user's rows have the classes in their real shares.
            labels = self.judge.labels if name == DATA else None
            free = _CHANCE if with_margin else by_chance(exact, least) if name == FITTED else 1
            if reason := shortfall(expected, actual, labels, least, free):
                return f"on {name if self.judge.synthetic.measured else 'synthetic rows'}, {reason}"
        return None

    def score_error(self) -> float:
        """The mean, on the user's rows or on rows like the model's own, whichever is larger."""
        errors = (self._scores(name) - self.judge.exact[name] for name in (DATA, FITTED))
        return max(float(np.abs(error).mean()) for error in errors)

    def probability_errors(self, link: Op) -> list[Array]:
        """Each row's largest, for each ordinary set."""

        def linked(scores: Array) -> Array:
            return np.asarray(link.evaluate(link_scores(self.judge.network.rest.first, scores)))

        return [
            np.abs(linked(self._scores(name)) - linked(self.judge.exact[name])).max(axis=1)
            for name in self.judge.synthetic.ordinary
        ]

    def out_of_range_probability_error(self) -> float:
        """As it would be had each out-of-range row been a near tie."""
        return float(
            np.abs(self._scores(_OUT_OF_RANGE) - self.judge.exact[_OUT_OF_RANGE]).max() / 2
        )

    @cached_property
    def close_lead(self) -> int:
        """The lead below which the residual weights may well change the answer."""
        decide, leads = self.quantized.decide(self.judge.network.rest.first), []
        for name in (DATA, MIXED, SHUFFLED):
            coarse = decide.evaluate(_run(self.quantized, self.judge.rows[name], fine=False))
            fine = decide.evaluate(self._block(name))
            error = np.abs(decide.lead(coarse) - decide.lead(fine))[coarse.index == fine.index]
            leads.append(np.quantile(np.append(error, 0), _CLOSE_CALLS))
        return int(max(leads)) + 1

    def steps(self) -> tuple[Step, ...]:
        """The error that has built up by each step, on the first set of rows."""
        rows = self.judge.rows[DATA][: _MOST_ROWS // 8]
        inputs = self.quantized.inputs
        block = Graph((inputs,)).evaluate(rows)._replace(fine=True)
        exact = np.ldexp(rows.astype(np.float64) - inputs.offset, -inputs.step)
        steps = [Step("input", f"int{inputs.bits}", _share(block.real(1.0), exact))]
        traced = zip(self.quantized.layers, self.judge.network.trace(rows), strict=True)
        for i, (layer, (sums, _)) in enumerate(traced, 1):
            block = layer.product.evaluate(block)
            error = _share(block.real(layer.scale), sums)
            steps.append(replace(_describe(layer.product, i), error=error))
            block = Graph(layer.then).evaluate(block)
        return tuple(steps)


def _share(actual: Array, exact: Array) -> float:
    size = np.linalg.norm(exact)
    return float(np.linalg.norm(actual - exact) / size) if 0 < size < np.inf else 0.0


def _describe(product: Op, number: int) -> Step:
    if isinstance(product, Distance):
        return replace(_describe(product.dense, number), name=f"distances {number}")
    if isinstance(product, CmsisDense):
        planes = "+".join("int8" for _ in product.planes)
        return Step(f"dense {number}", f"int{product.planes[0].bits} x {planes}")
    assert isinstance(product, Dense)
    residual = "" if product.residual is None else "+int4"
    return Step(f"dense {number}", f"int{product.bits} x int{product.weight_bits}{residual}")
