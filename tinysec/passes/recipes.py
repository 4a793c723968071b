"""The number formats that the compiler tries, fastest first."""

from dataclasses import dataclass

from tinysec.support.errors import TinysecError
from tinysec.support.options import Options


@dataclass(frozen=True)
class Recipe:
    name: str
    bits: int  # of the activations
    lanes: bool = False  # large layers keep 8 bits a weight
    residual: bool = False  # and 4 more, read only for close calls
    planes: int = 0  # of int8 weights for CMSIS-NN; 0 for our kernels
    trim: bool = False  # outliers do not set the range; they take the out-of-range path
    shared: bool = False  # features of similar range share one step, which converts faster
    free: bool = False  # nothing sets the range: every row takes that path, and is scaled to fit
    weight_bits: int = 0  # of every weight, if fewer than the activations have
    bounded: bool = False  # weights are so small that no input takes a sum past 32 bits

    @property
    def is_coarse(self) -> bool:
        """Whether weights are rounded to well under 16 bits."""
        return self.lanes or self.planes == 1 or self.weight_bits > 0

    @property
    def has_short_sums(self) -> bool:
        """Whether a small network tries 32-bit sums first."""
        return self.bits == 16 and not (self.lanes or self.planes)


INT16 = Recipe("int16", 16)
INT32 = Recipe("int32", 32, trim=True)
RECIPES = {
    "tinysec": (
        Recipe("int8", 16, lanes=True),
        Recipe("int8+4", 16, lanes=True, residual=True),
        Recipe("int16", 16, shared=True, bounded=True),
        Recipe("int16", 16, bounded=True),
        Recipe("int16", 16, shared=True),
        INT16,
        Recipe("int16-trim", 16, trim=True),
        INT32,
        Recipe("int32-free", 32, free=True),
    ),
    "cmsis-nn": (
        Recipe("s8", 8, planes=1),
        Recipe("s16", 16, planes=1),
        Recipe("s16x2", 16, planes=2),
        Recipe("s16x2-trim", 16, planes=2, trim=True),
    ),
}

# For the least flash, narrowest first.
SMALLEST = (
    *(Recipe(f"int{bits}", 16, weight_bits=bits) for bits in (8, 10, 12, 14)),
    INT16,
    *(recipe for recipe in RECIPES["tinysec"] if recipe.trim or recipe.free),
)


def is_for_size(options: Options) -> bool:
    """CMSIS-NN's kernels are Arm's, and stay as they are."""
    return options.optimize == "size" and options.backend == "tinysec"


def candidates(options: Options) -> tuple[Recipe, ...]:
    recipes = SMALLEST if is_for_size(options) else RECIPES[options.backend]
    if options.recipe is None:
        return recipes
    if forced := tuple(recipe for recipe in recipes if recipe.name == options.recipe):
        return forced
    goal = " with --optimize size" if is_for_size(options) else ""
    raise TinysecError(
        f"The {options.backend} backend has no recipe {options.recipe!r}{goal}. "
        f"Use one of {', '.join(recipe.name for recipe in recipes)}."
    )
