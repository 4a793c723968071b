"""Measure the range of every feature and unit, and choose the features' offsets and steps."""

from dataclasses import dataclass, replace

import numpy as np

from tinysec.ir import Array
from tinysec.ir.dense import has_short_sums
from tinysec.ir.fixed import largest
from tinysec.ir.inputs import MAX_OFFSET, MAX_STEP, MIN_STEP, Quantize
from tinysec.passes.fold import Distances, Linear, Network, Stage
from tinysec.passes.recipes import Recipe
from tinysec.passes.synthetic import SyntheticRows

# How far past the calibrated range a row stays on the fast path, by the activations' width.
_HEADROOM = {8: 1.1, 16: 2.0, 32: 16.0}
_TRIM_QUANTILE, _TRIM_REACH = 0.95, 6
_SHARED_SPREAD = 2  # the most bits that a feature gives up to share a step
_SAMPLE_ROWS = 2048
_SORTED_VALUES = 2**20  # quantiles need few rows, and wide ones are slow to sort
_LARGEST_OFFSET = 2.0**99


@dataclass(frozen=True, eq=False)
class ValueRange:
    """Of each column of some values."""

    typical: Array
    reach: Array  # the largest distance from zero, or for features from the typical value
    usual_reach: Array  # the same without outliers
    sums: ValueRange | None = None  # in a small network, of the sums behind these outputs

    @classmethod
    def of(cls, sample: Array, distances: Array, reach: Array) -> ValueRange:
        usual = _TRIM_REACH * np.quantile(distances, _TRIM_QUANTILE, axis=0, method="higher")
        typical = np.quantile(sample, 0.5, axis=0, method="lower")
        return cls(typical, reach, np.where(usual > 0, np.minimum(usual, reach), reach))

    @classmethod
    def around_zero(cls, values: Array) -> ValueRange:
        distances = np.abs(values)
        return cls.of(values[: _SAMPLE_ROWS // 8], distances, distances.max(axis=0))

    def finest_step(self, recipe: Recipe) -> Array:
        reach = self.usual_reach if recipe.trim else self.reach
        return np.asarray(reach * (not recipe.free) * _HEADROOM[recipe.bits] / largest(recipe.bits))


def measure(network: Network, synthetic: SyntheticRows, with_sums: bool) -> list[ValueRange]:
    """The features, then each stage's outputs."""
    data, mixed, *_ = synthetic.ordinary.values()
    sample = data[:: -(-len(data) // _SAMPLE_ROWS)].astype(np.float64)
    few = sample[:: -(-sample.size // _SORTED_VALUES)]
    middle = np.quantile(few, 0.5, axis=0, method="lower")
    # Three deviations make up for the extremes that a short file lacks.
    reach = np.max(
        [data.max(axis=0) - middle, middle - data.min(axis=0), 3 * sample.std(axis=0)], 0
    )
    ranges = [ValueRange.of(few, np.abs(few - middle), reach)]
    for sums, outputs in network.trace(np.vstack([sample, mixed[: _SAMPLE_ROWS // 8]])):
        before = ValueRange.around_zero(sums) if with_sums else None
        ranges.append(replace(ValueRange.around_zero(outputs), sums=before))
    return ranges


def plain_weights(network: Network) -> list[Array]:
    """Each stage's, if it has no activation but ReLU. Only then do 32-bit sums pay."""
    weights = [
        stage.weights
        for stage in network.stages
        if isinstance(stage, Linear)
        and (stage.tail is None or getattr(stage.tail, "function", None) == "relu")
    ]
    return weights if len(weights) == len(network.stages) else []


def is_small(network: Network) -> bool:
    """Whether the sums of its ordinary rows are to fit 32 bits."""
    shapes = [weights.shape for weights in plain_weights(network)]
    return bool(shapes) and has_short_sums(shapes)


def least_contribution(stage: Stage, origin: Array, bits: int) -> float:
    """What a step of the strongest input must be worth, or the bias crowds out the weights."""
    if isinstance(stage, Distances):
        return 2.0 ** -(bits + 4)
    return float(np.abs(stage.sums(origin)).max() / 2.0 ** (58 - min(bits, 27)))


def input_format(network: Network, features: ValueRange, recipe: Recipe) -> Quantize:
    first = network.stages[0]
    # With no intercept, a row of zeros is an exact tie, and only zero offsets keep it one.
    at_zero = recipe.free or (isinstance(first, Linear) and not first.bias.any())
    near_zero = at_zero | (np.abs(features.typical) < features.usual_reach / 16)
    typical = features.typical.clip(-_LARGEST_OFFSET, _LARGEST_OFFSET)
    centre = np.where(near_zero, 0, typical).astype(np.float32).astype(np.float64)
    shifted = np.abs(features.typical - centre) * (not recipe.free)
    step = features.finest_step(recipe) + shifted / largest(recipe.bits)
    if recipe.bits < 32:
        step = np.maximum(step, np.abs(centre) / MAX_OFFSET)
    # A feature that hardly moved may move later, so its weights must keep their precision.
    # Steps by influence also make the one shared exponent fair to all features.
    influence = np.maximum(first.influence, np.finfo(np.float64).tiny)
    with np.errstate(all="ignore"):
        power = np.ceil(np.log2(step)).clip(MIN_STEP, MAX_STEP)
        strongest = (influence * 2**power).max() / (1 if recipe.is_coarse else 4)
        worth = max(strongest, least_contribution(first, centre, recipe.bits))
        level = np.floor(np.log2(worth) - np.log2(influence))
    if recipe.shared and np.ptp(power) <= _SHARED_SPREAD:
        level = np.full_like(power, max(power.max(), level.min()))
    power = np.maximum(power, level).clip(MIN_STEP, MAX_STEP).astype(np.int32)
    draft = Quantize(centre.astype(np.float32), power, recipe.bits)
    # The addend is rounded to a float32, which moves the offset a little.
    return draft if recipe.bits == 32 else replace(draft, offset=draft.rounder - draft.addend)


def hidden_steps(outputs: ValueRange, reader: Stage, recipe: Recipe) -> Array:
    """The finest steps for a layer's outputs, which ``reader`` takes."""
    steps = outputs.finest_step(recipe)
    least = least_contribution(reader, np.zeros(len(steps)), recipe.bits)
    strongest = max(reader.influence.max(), np.finfo(np.float32).tiny)
    return np.asarray(np.maximum(steps, least / strongest))
