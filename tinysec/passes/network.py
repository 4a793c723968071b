"""Lower a linear model, an SVM or an MLP: the fastest recipe that is right on new rows too."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tinysec.ir import INVALID, Array, Graph, Model, Op
from tinysec.ir.activations import Project, Refine
from tinysec.ir.decide import Link
from tinysec.ir.dense import SUM_LIMIT, mostly_empty
from tinysec.ir.graph import as_float32, linked
from tinysec.ir.inputs import Quantize, ScaleToFit
from tinysec.ir.program import Gaussian, Program, real_scores
from tinysec.passes.fold import LAYER_OPS, Linear, Network, fold
from tinysec.passes.gate import PROBABILITY_ERROR, probability_shortfall, shortfall
from tinysec.passes.judge import Judge, Trial
from tinysec.passes.least_flash import for_least_flash
from tinysec.passes.likeness import unlike_columns
from tinysec.passes.quantize import Quantized, lane_stages, quantize
from tinysec.passes.ranges import ValueRange, input_format, is_small, measure, plain_weights
from tinysec.passes.recipes import INT16, INT32, Recipe, candidates, is_for_size
from tinysec.passes.request import Lower, Request
from tinysec.passes.synthetic import DATA, SyntheticRows, synthesize
from tinysec.support.errors import TinysecError

_PROBABILITY_MARGIN = 2
# Losses put a model's margins at about 1, so an error of this size changes few answers on any rows.
_SCORE_ERROR = 0.01
_CHEAP_COPY = 32 * 1024  # bytes of wider weights that probabilities of out-of-range rows are worth
_PLAIN_COPY = 4 * 1024  # so few of them are left to plain loops
_SAMPLE_ROWS = 2048
_KERNEL_ROWS = 192  # of each set of synthetic rows
_CODE_BYTES = 16 * 1024
_WIDE_BYTES = 32 * 1024  # in flash, 8-bit weights pay for their longer kernels only beyond this
_BOUNDED_INPUTS = 1024  # with more, 32-bit sums leave too few bits to each weight


def lower_layers(model: Model, rows: Array | None, request: Request, lower: Lower) -> Program:
    layers, rest = model.graph.span(*LAYER_OPS)
    if rest.scoring.ops:
        return _lower_projection(model, layers, rows, request, lower)
    link = model.link
    relative = link is None or (isinstance(link, Link) and link.function == "softmax")
    network = fold(model.graph, model.n_features, relative)
    search, trial = _choose(model, rows, request, network, _Search.choose, checkable=True)
    program = search.program(trial, search.graph(trial))
    return program if link is None else search.with_probabilities(program, trial)


def _lower_projection(
    model: Model, layers: Graph, rows: Array | None, request: Request, lower: Lower
) -> Program:
    """Layers that feed trees. They are 32 bits wide, since thresholds lie close together."""
    network = fold(model.graph, model.n_features, relative=False)
    # Trees have no margins by which to judge an error, so only the model can vouch for the data.
    known = bool(model.fitted and model.fitted.known[network.gather.columns].all())
    search, trial = _choose(model, rows, request, network, _Search.widest, checkable=known)
    quantized = trial.quantized
    scale = np.log2(quantized.layers[-1].scale).astype(np.int32)
    front = (quantized.inputs, *quantized.layer_ops)
    projected = None
    if search.synthetic.measured:
        block = Graph(front).evaluate(search.judge.rows[DATA])
        projected = Project(scale, Graph(())).features(block)
    trees = lower(
        replace(model.after(layers), fitted=None),
        projected,
        replace(request, fast_bytes=max(request.fast_bytes - quantized.stored_bytes, 0)),
    )
    program = search.program(trial, Graph((network.gather, *front, Project(scale, trees.graph))))
    return replace(program, steps=program.steps + trees.steps, notes=trees.notes)


class _Inaccurate(TinysecError):
    def __init__(self, message: str, nearest: Trial) -> None:
        super().__init__(message)
        self.nearest = nearest


def _choose(
    model: Model,
    rows: Array | None,
    request: Request,
    network: Network,
    method: Callable[[_Search], Trial],
    checkable: bool,
) -> tuple[_Search, Trial]:
    """Ranges come from the data, or from the model alone. The data goes first if it is alike.

    ``checkable`` says whether wrong data would show.
    """
    rows = None if rows is None else as_float32(rows)
    sources = [None] if rows is None else [rows, None]
    if rows is not None and (not checkable or len(unlike_columns(model, rows))):
        sources.reverse()
    failures = []
    for calibration in sources:
        search = _Search(model, rows, calibration, request, network)
        try:
            return search, method(search)
        except _Inaccurate as failure:
            failures.append((search, failure))
    search, first = failures[0]
    if request.options.enforce:
        raise TinysecError(str(first))
    return search, first.nearest


class _Search:
    """``calibration`` gives the ranges. A recipe has to pass on ``rows`` whatever they are."""

    def __init__(
        self,
        model: Model,
        rows: Array | None,
        calibration: Array | None,
        request: Request,
        network: Network,
    ):
        self.model, self.rows, self.request, self.network = model, rows, request, network
        # A quick path adds to the flash and to the worst case, which are what budgets limit.
        self.for_size = is_for_size(request.options)
        self.quick = not (any(request.options.budgets) or self.for_size)
        first, *others = network.stages
        one_score = not others and isinstance(first, Linear) and len(first.bias) == 1
        self.has_one_score = self.quick and one_score and not request.in_stream
        in_flash, plain = request.options.placement == "flash", plain_weights(network)
        self.may_bound = bool(in_flash and plain) and not any(
            mostly_empty(weights) or weights.shape[1] > _BOUNDED_INPUTS for weights in plain
        )
        with np.errstate(all="ignore"):
            self.synthetic: SyntheticRows = synthesize(network, model.fitted, calibration)
            self.ranges: list[ValueRange] = measure(
                network, self.synthetic, self.quick and not in_flash and is_small(network)
            )
        self.judge = Judge(network, self.synthetic, model.labels)
        self.room = request.room_bytes - _CODE_BYTES
        forced = request.options.recipe is not None
        wide_bytes = _WIDE_BYTES if in_flash and plain and not self.for_size else request.fast_bytes
        self.lanes = lane_stages(network, 0 if forced else wide_bytes)

    def quantize(self, recipe: Recipe) -> Quantized:
        try:
            with np.errstate(over="raise", invalid="raise"):
                return quantize(self.network, self.ranges, self._inputs(recipe), recipe, self.lanes)
        except (OverflowError, FloatingPointError) as error:
            raise TinysecError(
                f"The model's values span more than 64-bit sums can hold ({error}). "
                "Put a scaler before the classifier, and fit it again."
            ) from error

    def _inputs(self, recipe: Recipe) -> Quantize:
        if self.request.grid is None or recipe.bits != 16:
            inputs = input_format(self.network, self.ranges[0], recipe)
            return for_least_flash(inputs) if self.for_size else inputs
        count, (offset, step) = len(self.network.gather.columns), self.request.grid
        kind = ScaleToFit if self.for_size else Quantize
        return kind(np.full(count, offset, np.float32), np.full(count, step, np.int32), 16)

    def _trials(self) -> Iterator[Trial]:
        """Of the recipes that fit the board. Without data there is no proof, so the widest."""
        options = self.request.options
        recipes = [r for r in candidates(options) if self.lanes or not r.lanes or options.recipe]
        recipes = [r for r in recipes if self.may_bound or not r.bounded]
        if self.has_one_score:
            # A shared step leaves some weights tiny, which widens a float sum's error bound.
            recipes = [r for r in recipes if not (r.shared or r.bounded)]
        if not self.synthetic.measured:
            recipes = [r for r in reversed(recipes) if r.bits == 32 or not r.trim or options.recipe]
            recipes.sort(key=lambda recipe: recipe != INT32)
        sizes = []
        for recipe in recipes:
            quantized = self.quantize(recipe)
            sizes.append(quantized.stored_bytes)
            if quantized.stored_bytes <= self.room:
                yield Trial(self.judge, quantized)
                if not self.synthetic.measured and recipe != INT32:
                    return
        if min(sizes) > self.room:
            raise TinysecError(
                f"The model does not fit the board: its narrowest weights need {min(sizes):,} "
                f"bytes of flash, and {self.room:,} are left beside the code. Use a smaller "
                "model, or let --max-flash shrink this one."
            )

    def widest(self) -> Trial:
        """For layers that feed trees, which are judged by the float trees behind them."""
        trial, least = Trial(self.judge, self.quantize(INT32)), self.request.options.min_agreement
        fault = self.synthetic.measured and trial.fault(least, margin=False, out_of_range=False)
        if self.rows is not None and not fault:
            rows = self._sample()
            gathered = self.network.gather.evaluate(rows)
            usable = np.isfinite(gathered).all(axis=1)
            expected = np.where(usable, self.model.evaluate(rows).index, INVALID)
            fault = shortfall(expected, trial.classes(gathered), self.model.labels, least)
        if fault:
            raise _Inaccurate(self._refusal(trial, fault), trial)
        return trial

    def choose(self) -> Trial:
        least = self.request.options.min_agreement
        tried = []
        for trial in self._trials():
            tried.append(trial)
            if trial.fault(least, margin=True, out_of_range=True) or self._fault_on_data(trial):
                continue
            if self._trusts_the_data(trial):
                continue
            if self._is_precise(trial) or self._wider_copy(trial):
                return trial
        # None has the whole margin. Take the most precise one that is still expected to pass.
        tried.sort(key=lambda trial: trial.steps()[-1].error or 0)
        faults = [
            self._fault_on_data(trial)
            or self._expected_fault(trial)
            or self._probability_fault(trial)
            for trial in tried
        ]
        if None in faults:
            return tried[faults.index(None)]
        raise _Inaccurate(self._refusal(tried[0], str(faults[0])), tried[0])

    def _trusts_the_data(self, trial: Trial) -> bool:
        """Whether only the data vouches for the recipe, and the model cannot vouch for the data."""
        recipe = trial.quantized.recipe
        if (
            self.synthetic.informed
            or not self.synthetic.measured
            or recipe.bits == 32
            or (recipe.is_coarse and not self.for_size)
        ):
            return False
        return trial.score_error() > _SCORE_ERROR

    def _expected_fault(self, trial: Trial) -> str | None:
        options = self.request.options
        if options.recipe is not None:
            return None
        # Guessed rows may miss what makes a model ill-conditioned, but 32 bits have room to spare.
        has_examples = self.model.fitted and len(self.model.fitted.examples)
        wary = not (self.synthetic.measured or has_examples) and trial.quantized.recipe.bits == 32
        return trial.fault(options.min_agreement, margin=wary, out_of_range=False)

    def _sample(self) -> Array:
        assert self.rows is not None
        return self.rows[:: -(-len(self.rows) // _SAMPLE_ROWS)]

    def _fault_on_data(self, trial: Trial) -> str | None:
        """On a sample; the compiler checks every row of the program that is chosen."""
        if self.rows is None:
            return None
        rows = self._sample()
        expected, actual = self.model.evaluate(rows).index, self.graph(trial).evaluate(rows).index
        return shortfall(expected, actual, self.model.labels, self.request.options.min_agreement)

    def _refusal(self, trial: Trial, fault: str) -> str:
        errors = ", ".join(f"{step.name} {step.error:.2g}" for step in trial.steps())
        recipe = trial.quantized.recipe
        if recipe.planes:
            cause, remedy = "CMSIS-NN has nothing wider that fits", "Use --backend tinysec"
        elif recipe.bits == 32:
            cause, remedy = "nothing is wider", "Its terms cancel: scale or regularise it more"
        else:
            cause, remedy = "wider weights do not fit the board", "Use a smaller model"
        return (
            f"The model cannot be compiled accurately enough: in {recipe.name}, {fault}, and "
            f"{cause}. Relative error after each step: {errors}. {remedy}, or accept the loss "
            "with a lower --min-agreement."
        )

    def graph(self, trial: Trial) -> Graph:
        quantized = trial.quantized
        decide = quantized.decide(self.network.rest.first)
        body: tuple[Op, ...] = (*quantized.layer_ops, decide)
        if quantized.recipe.residual and self.lanes:
            lead = trial.close_lead if self.synthetic.measured else 2 * SUM_LIMIT
            body = (Refine(Graph(quantized.layer_ops), decide, lead),)
        return Graph((self.network.gather, quantized.inputs, *body))

    def program(self, trial: Trial, graph: Graph) -> Program:
        rows = self.judge.rows[DATA].astype(np.float64)
        centre, spread, out_of_range = np.zeros((3, self.model.n_features))
        # Of two columns from one feature, the later write wins: let that be the wider one.
        order = np.argsort(rows.std(axis=0), kind="stable")
        columns, inputs = self.network.gather.columns[order], trial.quantized.inputs
        centre[columns], spread[columns] = rows.mean(axis=0)[order], rows.std(axis=0)[order]
        out_of_range[columns] = np.ldexp(1.0, inputs.step + inputs.bits + 8)[order]
        return Program(
            graph=graph,
            sampler=Gaussian(centre, spread),
            format=trial.quantized.recipe.name,
            steps=trial.steps(),
            slow_rows=np.array([centre + out_of_range, centre - out_of_range], np.float32),
            samples=self.synthetic.sample(_KERNEL_ROWS),
        )

    def _is_precise(self, trial: Trial, out_of_range: bool = False) -> bool:
        if (link := self.model.link) is None:
            return True
        allowed = PROBABILITY_ERROR / _PROBABILITY_MARGIN
        if out_of_range:
            return trial.out_of_range_probability_error() <= allowed
        return all(errors.max() <= allowed for errors in trial.probability_errors(link))

    def _misses_probabilities(self, trial: Trial) -> str | None:
        if (link := self.model.link) is None:
            return None
        least = self.request.options.min_agreement
        errors = trial.probability_errors(link)
        if self.rows is not None and not self.synthetic.measured:
            rows = self._sample()
            actual = linked(link, real_scores(self.graph(trial), rows))
            errors.append(np.abs(actual - self.model.probabilities(rows)).max(axis=1))
        return next(filter(None, (probability_shortfall(each, least) for each in errors)), None)

    def _probability_fault(self, trial: Trial) -> str | None:
        if self.request.options.recipe is not None:
            return None
        return self._misses_probabilities(self._for_probabilities(trial))

    def _wider_copy(self, trial: Trial) -> Quantized | None:
        """Weights that only NAME_predict_proba reads, where it needs them and they are cheap."""
        recipe, size = trial.quantized.recipe, trial.quantized.stored_bytes
        if recipe.planes or recipe.bits == 32 or self._is_precise(trial, out_of_range=True):
            return None
        limit = min(self.room - size, _CHEAP_COPY if self._is_precise(trial) else self.room)
        if size > limit or (recipe.lanes and not recipe.residual):
            return None
        copy = self.quantize(INT16 if recipe.is_coarse else INT32)
        return copy if copy.stored_bytes <= limit else None

    def _for_probabilities(self, trial: Trial) -> Trial:
        """The trial itself, its cheap wider copy, or the narrowest copy that passes the gate."""
        copy = self._wider_copy(trial)
        chosen = trial if copy is None else Trial(self.judge, copy)
        for recipe in (INT16, INT32) if trial.quantized.recipe.bits < 32 else ():
            if not self._misses_probabilities(chosen):
                break
            copy = self.quantize(recipe)
            if copy.stored_bytes + trial.quantized.stored_bytes <= self.room:
                chosen = Trial(self.judge, copy)
        return chosen

    def with_probabilities(self, program: Program, trial: Trial) -> Program:
        copy = self._for_probabilities(trial)
        if copy is trial:
            return program
        wider = copy.quantized
        in_flash = self.request.options.placement == "flash"
        if in_flash and wider.recipe.bits == 32 and wider.stored_bytes <= _PLAIN_COPY:
            # At 32 bits this rounds alike, and it takes the kernels with the least code.
            inputs = ScaleToFit(wider.inputs.offset, wider.inputs.step, 32)
            copy = Trial(self.judge, replace(wider, inputs=inputs))
        return replace(program, precise=self.graph(copy))
