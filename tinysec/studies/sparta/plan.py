"""What the study runs, and how much of it."""

from dataclasses import dataclass
from typing import NamedTuple

from tinysec.data.simulators.sparta.schedule import PASS_SLOTS

PUBLISHED_MODELS = ("lr", "svm", "rf", "mlp")
# Fitted once, to many passes of both profiles: a defender cannot know which it will meet.
# The others are fitted to one profile, on as many patches as the paper had.
LARGE_MODELS = ("summary", "best")
MODELS = (*PUBLISHED_MODELS, "summary", "best_small", "best")
BOTH = "both"

# Passes are numbered from these, so that no two uses share one.
FIRST_TEST_PASS, FIRST_SMALL_PASS, FIRST_LARGE_PASS = 0, 100_000, 200_000


class Size(NamedTuple):
    """In passes."""

    train: int
    validation: int

    @property
    def train_rows(self) -> int:
        return self.train * PASS_SLOTS


@dataclass(frozen=True)
class SpartaPlan:
    seeds: int = 5
    small: Size = Size(21, 3)  # noqa: RUF009
    large: Size = Size(700, 100)  # noqa: RUF009
    test_passes: int = 120
    stress_passes: int = 4
    severities: tuple[float, ...] = (0, 0.25, 0.5, 0.75, 1)
    sweep: bool = True  # if not, each model takes the middle of its grid
    hidden: tuple[int, ...] = (256, 128)  # of the published MLP
    trees: int = 200


FULL = SpartaPlan()
QUICK = SpartaPlan(seeds=1, test_passes=160, severities=(0, 0.5, 1), sweep=False)


class Run(NamedTuple):
    seed: int
    profile: str  # that it was fitted to
    model: str

    @classmethod
    def of(cls, seed: int, profile: str, model: str) -> Run:
        """The run whose model is tested on ``profile``."""
        return cls(seed, BOTH if model in LARGE_MODELS else profile, model)
