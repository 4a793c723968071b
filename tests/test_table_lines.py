"""Each data line of a text table becomes a row or an error."""

import numpy as np
import pytest

from tinysec.data import delimited
from tinysec.data.table import read_table
from tinysec.support.errors import TinysecError

NAMES = ["rss", "sjnr", "gain"]
NOTES = ["ok", "ok", "", '5" dish', '"a, b; c"', '"two\nlines"', "#4", "total loss"]

# Each takes a row's cells, and spoils them.
FAULTS = [
    lambda cells: ["NO LOCK"] * len(cells),
    lambda cells: ["NO LOCK"],
    lambda cells: [cells[0], *["ERR"] * (len(cells) - 1)],
    lambda cells: ["ERR", *cells[1:]],
    lambda cells: ["--"] * len(cells),
    lambda cells: ["nan"] * len(cells),
    lambda cells: ["#N/A"] * len(cells),
    lambda cells: ["####", *cells[1:]],
    lambda cells: ["", *cells[1:]],
    lambda cells: cells[1:],
    lambda cells: cells[:-1],
    lambda cells: [*cells, "7"],
    lambda cells: [*cells[:-1], '"dish moved'],
    lambda cells: [*cells[:-1], 'moved"'],
    lambda cells: ['"' + cells[0], *cells[1:]],
    lambda cells: [cells[0] + '"', *cells[1:]],
]


def random_log(rng, faulty):
    """The text, the names in its header, and the rows that it holds."""

    def pick(options):
        return options[rng.integers(len(options))]

    separator, names = pick(",;\t"), NAMES[: rng.integers(2, 4)]
    rows = [
        [f"{value:.2f}" for value in rng.normal(0, 9, len(names))] for _ in range(pick([9, 60]))
    ]
    if (place := pick([None, 0, len(names)])) is not None:
        names.insert(place, "note")
        for number, row in enumerate(rows):
            row.insert(place, pick(NOTES) if number % 3 == 2 else "ok")
    top = []
    if header := rng.random() < 0.8:
        top += pick([[], ["Pass 7"], ["Pass 7", ""], ["# rate: 10"]])
        top += [separator.join(names)]
        top += pick([[], [], [separator.join("" if n == "note" else "dB" for n in names)]])
    fault = pick(FAULTS)
    for start in [pick([0, 0, 1, len(rows) - 1, rng.integers(len(rows))])] * faulty:
        for number in range(start, len(rows))[: pick([1, 2, 3])]:
            rows[number] = pick([fault, fault, pick(FAULTS)])(
                [cell.replace("\n", " ") for cell in rows[number]]
            )
    lines, strays = list(top), pick([0, 0, 0.2, 0.8])
    for row in rows:
        lines += [separator.join(row) + separator * (rng.random() < strays)]
        if rng.random() < 0.06:
            lines += pick([[""], ["# it's 5\" wide"], [line.replace("7", "12") for line in top]])
    return "\n".join(lines) + pick(["", "\n", "\n\n"]), names if header else [], rows


@pytest.mark.parametrize("faulty", [False, True], ids=["sound", "faulty"])
@pytest.mark.parametrize("seed", range(4))
def test_no_line_is_lost(seed, faulty, tmp_path, monkeypatch):
    path = tmp_path / "log.csv"
    for case in range(60):
        rng = np.random.default_rng([seed, case])
        monkeypatch.setattr(delimited, "_BLOCK", int(rng.choice([1, 70, 9999])))
        monkeypatch.setattr(delimited, "_HEAD_ROWS", 20)
        text, names, rows = random_log(rng, faulty)
        path.write_text(text)
        try:
            table = read_table(path, names[: rng.choice([0, 9])])
        except TinysecError:
            assert faulty, text
            continue
        assert len(table.columns[0]) == len(rows), text
        if not faulty:
            given = [[cell.strip('"') for cell in column] for column in zip(*rows, strict=True)]
            assert [column.to_pylist() for column in table.columns[: len(given)]] == given, text


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("kind,a\njam,1\nclear,2\ntotal loss,3\n", 3),
        ("kind,a\nsum,1\nclear,2\nsum,3\n", 3),
        ("kind,a\njam,1\nclear,2\nSum,3\n", 2),
        ("id,a\n#A1,1\n#B2,2\nC3,3\n", 3),
        ("0,1\n0.5,2\n1,2.5\n", 3),
        ("1,\n2,3\nlost,lock\n4,5\n6,7\n", 5),
        ("12:00:01,NO LOCK\n12:00:02,3\n12:00:03,4\n", 3),
        ("0,1,2,3\n4,4,1,1\n0,1,2,3\n", 2),
        ("0,1\n0.5,2.0\n0,1\n1.5,2.5\n", 2),
        ("rss\nNO LOCK\n1\n2\n", 3),
        ("rss,sjnr\n" + "NO LOCK,NO LOCK\n" * 300 + "1,2\n", 301),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_row_is_not_taken_for_something_else(text, rows, tmp_path):
    (path := tmp_path / "log.csv").write_text(text)
    assert len(read_table(path).columns[0]) == rows
