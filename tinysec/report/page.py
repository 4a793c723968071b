"""The HTML shell of every page: one file, no scripts, nothing fetched. All text is escaped."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

lazy import matplotlib.figure
lazy from cycler import cycler

from tinysec import __version__
from tinysec.support import assets

# Okabe and Ito's colours, which stay apart under colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333")
_PIXELS_PER_INCH = 100
_SHARPNESS = 1.5  # image pixels for each CSS pixel


@dataclass(frozen=True)
class Cell:
    """A table cell with a smaller second line, such as an interval or a published value."""

    text: str
    note: str = ""
    strong: bool = False


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]  # each value is a Cell, or is shown as str()
    caption: str = ""
    text_columns: Sequence[int] = (0,)  # set left and wrapped; the others are numbers

    @property
    def cells(self) -> list[list[Cell]]:
        return [[v if isinstance(v, Cell) else Cell(str(v)) for v in row] for row in self.rows]


@dataclass(frozen=True)
class Figure:
    png: bytes
    caption: str
    width: int  # CSS pixels

    @classmethod
    def of(cls, figure: matplotlib.figure.Figure, caption: str) -> Figure:
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=_PIXELS_PER_INCH * _SHARPNESS)
        return cls(image.getvalue(), caption, round(figure.get_figwidth() * _PIXELS_PER_INCH))

    @property
    def uri(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


@dataclass(frozen=True)
class Facts:
    """Headline figures, as a row of cards."""

    values: Mapping[str, str | Cell]  # by label


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]


@dataclass(frozen=True)
class Note:
    """A caveat, set apart from the text."""

    text: str


@dataclass(frozen=True)
class Listing:
    text: str


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Element]


type Element = str | Table | Figure | Facts | Bullets | Note | Listing | Section


@contextmanager
def plotting(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (8, 3.6), **subplots: Any
) -> Iterator[tuple[matplotlib.figure.Figure, Any]]:
    """Yield a figure and its axes in the pages' style. ``size`` is in inches; 10 fills a page."""
    style: Any = {
        "axes.prop_cycle": cycler(color=PALETTE),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 10,
        "font.size": 9,
        "legend.frameon": False,
    }
    with matplotlib.rc_context(style):
        figure = matplotlib.figure.Figure(figsize=size, layout="constrained")
        yield figure, figure.subplots(rows, columns, **subplots)


def render(title: str, blocks: Sequence[Element]) -> str:
    """A whole page. A plain string is a paragraph; sections nest, and head the contents."""
    return assets.render("report/page.html.j2", title=title, blocks=blocks, version=__version__)
