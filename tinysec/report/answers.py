"""How a program's answers compare with the model's, or with the labels."""

from collections.abc import Sequence

import numpy as np

from tinysec.ir import Array
from tinysec.report.page import Cell, Table

_LISTED = 12


def confusion(given: Array, answers: Array, classes: int) -> Array:
    """Rows are the given classes and columns the answers. A last row and column count the -1s."""
    counts = np.zeros((classes + 1, classes + 1), np.int64)
    np.add.at(counts, (given, np.where((answers >= 0) & (answers < classes), answers, -1)), 1)
    return counts


def confusion_table(
    given: Array, answers: Array, labels: Sequence[str], side: str, caption: str, widest: int
) -> Table:
    """The matrix or, with more classes than ``widest``, a list of the commonest mistakes."""
    counts, names = confusion(given, answers, len(labels)), [*labels, "(no answer)"]
    if len(labels) > widest:
        mistakes = counts - np.diag(counts.diagonal())
        commonest = np.argsort(-mistakes, axis=None, kind="stable")[:_LISTED]
        pairs = (divmod(int(flat), len(names)) for flat in commonest)
        listed = [(names[a], names[b], f"{mistakes[a, b]:,}") for a, b in pairs if mistakes[a, b]]
        same = ("any", "the same", f"{counts.trace():,}")
        return Table((side, "the C", "rows"), [same, *listed], caption, (0, 1))
    shown = names if counts[-1].any() or counts[:, -1].any() else labels
    rows = [
        [name, *(Cell(f"{count:,}", strong=count > 0) for count in row[: len(shown)])]
        for name, row in zip(shown, counts.tolist(), strict=False)
    ]
    return Table((f"{side} \\ C", *shown), rows, caption)
