"""A folded network in the integers of one recipe, with proof that no sum can overflow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinysec.ir import Array, Op
from tinysec.ir.activations import POWER_BITS, Clamp, Decide, Lookup, Narrow, Raise
from tinysec.ir.decide import Argmax, Vote
from tinysec.ir.dense import (
    LANE_GROUP,
    RESIDUAL_SHIFT,
    SUM_LIMIT,
    CmsisDense,
    Dense,
    Distance,
    Plane,
    lane_weights,
    mostly_empty,
)
from tinysec.ir.fixed import largest
from tinysec.ir.inputs import Quantize, ScaleToFit
from tinysec.ir.real import Activation, Clip, Power
from tinysec.passes.fold import Distances, Linear, Network
from tinysec.passes.ranges import ValueRange, hidden_steps
from tinysec.passes.recipes import Recipe
from tinysec.passes.tables import Curve, decay_curve, tanh_curve

_PLANE_SHIFT = 8
_LANE_LIMIT = 127 * 256  # the largest weight that is in reach whatever its neighbours are
_SHORT_LIMIT = 0.99 * 2**31  # rounding takes the rest
_FEWEST_LANE_WEIGHTS = 512
_SMALLEST_SCALE = 1e-290


@dataclass(frozen=True, eq=False)
class QuantizedLayer:
    product: Dense | CmsisDense | Distance
    scale: Array  # what one unit of each sum is worth
    then: tuple[Op, ...] = ()


@dataclass(frozen=True, eq=False)
class Quantized:
    recipe: Recipe
    inputs: Quantize
    layers: tuple[QuantizedLayer, ...]

    @property
    def layer_ops(self) -> tuple[Op, ...]:
        return tuple(op for layer in self.layers for op in (layer.product, *layer.then))

    def decide(self, rule: Op) -> Decide:
        assert isinstance(rule, Argmax | Vote)
        return Decide(rule, float(self.layers[-1].scale[0]))

    @property
    def stored_bytes(self) -> int:
        return 8 * len(self.inputs.step) + sum(layer.product.stored_bytes for layer in self.layers)


def lane_stages(network: Network, fast_bytes: int) -> set[int]:
    """The largest stages, until the weights fit in fast memory. There, 16 bits cost no time."""
    matrices = [s.weights if isinstance(s, Linear) else s.centres for s in network.stages]
    sizes = [0 if mostly_empty(matrix) else matrix.size for matrix in matrices]
    total = 2 * sum(sizes) + 8 * len(network.gather.columns) + 16 * sum(map(len, matrices))
    chosen = set()
    for i in np.argsort(sizes, kind="stable")[::-1].tolist():
        wide_enough = matrices[i].shape[1] >= LANE_GROUP and len(matrices[i]) > 1
        if total > fast_bytes and sizes[i] >= _FEWEST_LANE_WEIGHTS and wide_enough:
            chosen.add(i)
            total -= sizes[i]
    return chosen


def quantize(
    network: Network,
    ranges: Sequence[ValueRange],
    inputs: Quantize,
    recipe: Recipe,
    lanes: set[int],
) -> Quantized:
    step, origin = 2.0**inputs.step, inputs.offset.astype(np.float64)
    decision = network.rest.first
    # break_ties adds up a score for each class.
    limit = SUM_LIMIT // (decision.classes if isinstance(decision, Vote) else 1)
    layers = []
    for i, stage in enumerate(network.stages):
        linear = stage.around(origin) if isinstance(stage, Distances) else stage
        bias = linear.bias if isinstance(stage, Distances) else stage.sums(origin)
        builder = _Builder(
            weights=linear.weights * step,
            bias=bias,
            typical=(ranges[i].typical - origin) / step,
            reach=ranges[i].usual_reach / step,
            recipe=recipe,
            lanes=recipe.lanes and i in lanes,
            limit=limit,
            short_tables=isinstance(inputs, ScaleToFit),
            sums=ranges[i + 1].sums if recipe.has_short_sums else None,
        )
        if isinstance(stage, Distances):
            layer, step = builder.distances(stage.metric * step)
        elif i == len(network.stages) - 1:
            layer = builder.scores(stage.tail, compared=isinstance(decision, Argmax | Vote))
        else:
            finest = hidden_steps(ranges[i + 1], network.stages[i + 1], recipe)
            layer, step = builder.hidden(stage.tail, finest)
        if layer.product.bound >= limit:
            raise OverflowError(f"a sum of layer {i} could reach {layer.product.bound}")
        layers.append(layer)
        origin = np.zeros_like(step)
    return Quantized(recipe, inputs, tuple(layers))


def _power_above(value: Array | float) -> Array:
    return np.asarray(np.ceil(np.log2(np.maximum(value, _SMALLEST_SCALE))), np.int64)


@dataclass(frozen=True, eq=False)
class _Builder:
    """Builds one layer. Its weights are per step of the inputs, and ``typical`` is in steps."""

    weights: Array
    bias: Array
    typical: Array
    reach: Array
    recipe: Recipe
    lanes: bool
    limit: int
    short_tables: bool
    sums: ValueRange | None  # given where they should fit 32 bits

    def finest_scale(self) -> Array:
        """For each row, the least worth of a unit of its sum at which everything fits."""
        if self.recipe.planes:
            top = largest(8) << _PLANE_SHIFT
        else:
            top = (
                _LANE_LIMIT if self.lanes else largest(self.recipe.weight_bits or self.recipe.bits)
            )
        size = np.abs(self.weights)
        share = self.limit / 2.5  # for the products, and for the bias; rounding takes the rest
        products = size.sum(axis=1) * 2.0 ** (self.recipe.bits - 1) / share
        scale = np.max([size.max(axis=1) / top, products, np.abs(self.bias) / share], axis=0)
        if self.recipe.bounded:
            largest_sum = size.sum(axis=1) * 2.0**15 + np.abs(self.bias)
            # Rounding may add half to each weight, and as much again to the bias.
            scale = np.maximum(scale, largest_sum / (_SHORT_LIMIT - size.shape[1] * 2.0**15))
        if self.sums is not None:
            # A partial sum can exceed the whole, where terms cancel.
            partial = np.abs(self.bias) + np.linalg.norm(size * self.reach, axis=1)
            whole = self.sums.finest_step(self.recipe) * largest(self.recipe.bits)
            scale = np.maximum(scale, np.maximum(partial, whole) / _SHORT_LIMIT)
        return np.asarray(scale.clip(min=_SMALLEST_SCALE))

    def product(self, scale: Array, rounding: int = 0) -> Dense | CmsisDense:
        target = self.weights / scale[:, None]
        if self.recipe.planes:
            planes = self._planes(target)
            actual = sum(plane.weights.astype(np.int64) << plane.place for plane in planes)
            return CmsisDense(planes, self._bias(target - actual, scale, rounding))
        bits = self.recipe.bits
        weights, residual = np.rint(target).astype(f"int{bits}"), None
        if self.lanes:
            whole = target.shape[1] // LANE_GROUP * LANE_GROUP
            weights[:, :whole] = lane_weights(target[:, :whole], 8)
            if self.recipe.residual:
                residual = lane_weights((target - weights)[:, :whole] * 2**RESIDUAL_SHIFT, 4)
        # With a residual, the bias must be right for the sum of both.
        error = (target - weights) * (residual is None)
        bias = self._bias(error, scale, rounding)
        return Dense(
            weights, bias, bits, 8 if self.lanes else self.recipe.weight_bits or bits, residual
        )

    def _bias(self, weight_error: Array, scale: Array, rounding: int) -> Array:
        """Takes up the weights' rounding error at the typical input."""
        top = largest(self.recipe.bits)
        typical = self.typical.clip(-top, top) * (not self.recipe.free)
        correction = weight_error @ typical * self.bias.any()
        return np.asarray(np.rint(self.bias / scale + correction), np.int64) + rounding

    def _planes(self, target: Array) -> tuple[Plane, ...]:
        planes = []
        bits = self.recipe.bits
        for place in (_PLANE_SHIFT, 0)[: self.recipe.planes]:
            weights = np.rint(target / 2**place).clip(-127, 127)
            target = target - weights * 2**place
            # Start where typical rows fill the outputs. Others saturate, and are run again.
            spread = np.abs(weights @ self.typical) + np.sqrt(weights**2 @ self.reach**2)
            shift = int(_power_above(spread.max() / largest(bits)))
            # Arm's s16 rounding passes through an int32, which must hold any sum.
            safe = int(_power_above(np.abs(weights).sum(axis=1).max() * 2.0**bits)) - 30
            planes.append(Plane(weights.astype(np.int8), bits, max(shift, safe, 1), place))
        return tuple(planes)

    def scores(self, tail: Op | None, compared: bool) -> QuantizedLayer:
        scale = self.finest_scale()
        # Trees get floats, which a power of two makes by setting their exponents.
        scale = np.full_like(scale, scale.max()) if compared else 2.0 ** _power_above(scale)
        return QuantizedLayer(self.product(scale), scale, self._clamp(tail, scale, 0))

    def hidden(self, tail: Op | None, output_step: Array) -> tuple[QuantizedLayer, Array]:
        """The layer, and the step of each of its outputs."""
        bits, finest = self.recipe.bits, self.finest_scale()
        if isinstance(tail, Power):
            return self._power(tail.degree, output_step, finest)
        if isinstance(tail, Activation) and tail.function == "tanh":
            lookup, scale, step = self._lookup(tanh_curve(bits, self.short_tables), finest)
            return QuantizedLayer(self.product(scale), scale, (lookup,)), step
        # One shift serves all rows: too small costs weight bits, too large activation bits.
        wanted = _power_above(output_step / finest).clip(0, 2 * bits - 1)
        coarse = self.lanes or self.recipe.planes == 1 or self.recipe.weight_bits
        live = wanted[output_step > 0] if output_step.any() else wanted
        shift = int(np.quantile(live, 0.95 if coarse else 0.5, method="higher"))
        scale = np.maximum(finest, output_step / 2.0**shift)
        half = 1 << shift >> 1
        narrow = Narrow(shift, bits, relu=isinstance(tail, Activation))
        then = (*self._clamp(tail, scale, half), narrow)
        return QuantizedLayer(self.product(scale, half), scale, then), scale * 2.0**shift

    def distances(self, lengths: Array) -> tuple[QuantizedLayer, Array]:
        bits = self.recipe.bits
        unit = max(np.linalg.norm(lengths) * 2.0**bits / np.sqrt(self.limit), _SMALLEST_SCALE**0.5)
        lookup, scale, step = self._lookup(
            decay_curve(bits, self.short_tables), self.finest_scale()
        )
        shift = int(np.floor(np.log2(scale[0] / unit**2)))
        metric = np.rint(lengths * 2.0**bits / np.sqrt(scale[0] / 2.0**shift)).astype(np.int32)
        return QuantizedLayer(
            Distance(self.product(scale), metric, bits, shift), scale, (lookup,)
        ), step

    def _lookup(self, curve: Curve, finest: Array) -> tuple[Lookup, Array, Array]:
        shift = min(-int(_power_above(finest.max() / curve.input_step)), 28)
        lookup = Lookup(curve.table, curve.fraction_bits, shift, self.recipe.bits, curve.odd)
        scale = np.full_like(finest, curve.input_step / 2.0**shift)
        return lookup, scale, np.full_like(finest, curve.output_step)

    def _power(
        self, degree: int, output_step: Array, finest: Array
    ) -> tuple[QuantizedLayer, Array]:
        # A row is scaled as a whole before the power, so its sums should be of one size.
        size = output_step.clip(min=output_step.max() * 2.0**-20 + _SMALLEST_SCALE) ** (1 / degree)
        scale = size * (finest / size).max()
        worth = degree * np.log2(scale)  # in logarithms, since the power may leave float64
        shift = int(degree * np.log2(size[0]) - worth[0]) + 1
        shift = max(shift, -POWER_BITS)
        then = (Raise(degree), Narrow(shift, self.recipe.bits, relu=False))
        return QuantizedLayer(self.product(scale), scale, then), np.exp2(worth + shift)

    def _clamp(self, tail: Op | None, scale: Array, rounding: int) -> tuple[Op, ...]:
        if not isinstance(tail, Clip):
            return ()
        bounds = np.array([tail.low, tail.high]) / scale
        exact = np.rint(bounds.clip(-2.0 * SUM_LIMIT, 2.0 * SUM_LIMIT)).astype(np.int64) + rounding
        unbounded = np.sign(exact) * np.iinfo(np.int64).max
        return (Clamp(*np.where(np.isinf(bounds), unbounded, exact)),)
