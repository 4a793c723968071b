import gzip
import io

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from tinysec.data import delimited
from tinysec.data.tables import read_chunks, read_labelled, rows_for
from tinysec.frontend.importers import import_model
from tinysec.support.errors import TinysecError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = pd.DataFrame(
    {
        "gain dB": [1.5, -0.25, 1e-7, 3.0, 0.125],
        "range": [2000.25, 1234.5, 10000.125, 3.0, 1234567.0],
        "pulse µs": [1234.0, 9.0, 4.0, 4.0, 7.0],
    }
)
TRUTH = [0, 1, 0, 1, 1]
FRAME = X.assign(label=np.array(["clear", "jam"])[TRUTH])
NAMED = import_model(LogisticRegression().fit(X, FRAME.label))
NAMELESS = import_model(LogisticRegression().fit(X.values, FRAME.label))


def csv(frame=FRAME, index=False, **options):
    return frame.to_csv(index=index, lineterminator="\n", **options)


def with_line(position, line, text=None):
    lines = (text or csv()).splitlines()
    return "\n".join([*lines[:position], line, *lines[position:]]) + "\n"


def grouped(marks):
    def spell(value):
        return f"{value:,}".removesuffix(".0").translate(str.maketrans(",.", marks))

    return X.map(spell).assign(label=FRAME.label)


VARIANTS = {
    "clean": csv(),
    "bom and crlf": "\ufeff" + csv().replace("\n", "\r\n"),
    "cr": csv().replace("\n", "\r"),
    "semicolons": csv(sep=";"),
    "decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "tabs with decimal commas": csv(sep="\t", decimal=","),
    "aligned": FRAME.to_string(index=False, header=False, float_format="%.9f"),
    "thousands commas": csv(grouped(",.")),
    "thousands points": csv(grouped(".,"), sep=";"),
    "thousands spaces": csv(grouped("\xa0,"), sep=";"),
    "all quoted and spaced": csv(quoting=1).replace(",", ", "),
    "title": "Scan 7, site 2\n\n" + csv(),
    "padded title": "Scan of 2024,,,\n,,,\n" + csv(),
    "padded details": "Site,north,,\n2024,7,,\n" + csv(),
    "comments": "# rate: 100\n# by: a, b, c, d\n" + csv(),
    "header as a comment": "# " + csv(),
    "sep line": "sep=;\n" + csv(sep=";"),
    "group names": "Radio,,Radar,\n" + csv(),
    "units": with_line(1, "dB,m,-,-"),
    "empty rows": with_line(3, "\n,,,\n  ") + ",,,\n\n",
    "total": csv() + "Total,5,6,\n",
    "trailing separator": csv().replace("\n", ",\n"),
    "trailing separator in the rows": csv().replace("\n", ",\n").replace(",\n", "\n", 1),
    "index": csv(index=True),
    "index without a name": csv(index=True, index_label=False),
    "shuffled index": csv(FRAME.set_axis([7, 3, 9, 1, 4]), index=True),
    "counter and remarks": csv(FRAME.assign(note="a; b").rename_axis("n"), index=True),
    "other case": csv(FRAME.rename(columns=lambda name: name.title() + " ")),
    "Windows-1252": csv().encode("cp1252"),
    "UTF-16": csv(sep="\t").encode("utf-16"),
    "gzip": gzip.compress(csv().encode("cp1252")),
    "joined gzip": gzip.compress(csv(FRAME[:2]).encode()) + gzip.compress(csv(FRAME[2:]).encode()),
    "joined": csv(FRAME[:2]) + csv(FRAME[2:]),
    "joined with marks, titles and units": "".join(
        f"\ufeffScan {n},,,\n\n" + with_line(1, "[dB],[km],[µs],", csv(part))
        for n, part in [(9, FRAME[:1]), (10, FRAME[1:])]
    ),
    "stray separators": csv().replace("clear\n", "clear,\n"),
    "stray separators on most lines": csv().replace("jam\n", "jam,,\n"),
    "line breaks in cells": csv(FRAME.assign(**{"a\nnote": 'one, "two"\n\nthree'})),
    "many comments": "# detail\n" * 300 + csv(),
    "a column named #": csv(FRAME.rename_axis("#"), index=True),
    "no header": csv(header=False),
    "no header, with index": csv(header=False, index=True),
    "no header, decimal commas": csv(header=False, sep=";", decimal=","),
}


@pytest.fixture
def save(tmp_path):
    def write(text):
        (path := tmp_path / "data.csv").write_bytes(
            text.encode() if isinstance(text, str) else text
        )
        return path

    return write


@pytest.mark.parametrize("model", [NAMED, NAMELESS], ids=["named", "nameless"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_result(variant, model, save):
    rows = rows_for(model, save(VARIANTS[variant]))
    np.testing.assert_array_equal(rows.x, X)
    assert list(rows.truth) == TRUTH


def test_columns_are_matched_by_name(save):
    shuffled = FRAME.assign(extra=1.5).iloc[:, ::-1]
    np.testing.assert_array_equal(rows_for(NAMED, save(csv(shuffled))).x, X)
    np.testing.assert_array_equal(rows_for(NAMED, shuffled).x, X)


def test_numbered_headers_are_not_rows(save):
    np.testing.assert_array_equal(rows_for(NAMELESS, save(csv(pd.DataFrame(X.values)))).x, X)
    bins = X.set_axis(["2400", "2405", "2410"], axis=1)
    model = import_model(LogisticRegression().fit(bins, TRUTH))
    np.testing.assert_array_equal(rows_for(model, save(csv(bins.iloc[:, ::-1]))).x, X)


def test_the_label_is_told_from_its_twin(save):
    path = save(csv(X.assign(label=[0, 3, 1, 3, 3], bin_label=TRUTH)))
    rows = rows_for(import_model(LogisticRegression().fit(X.values, np.array(TRUTH) == 1)), path)
    np.testing.assert_array_equal(rows.x, X)
    assert list(rows.truth) == TRUTH


def test_dropped_features_may_be_text_or_absent(save):
    frame = FRAME.assign(site="north")
    keep = ColumnTransformer([("keep", "passthrough", ["range"])])
    model = import_model(make_pipeline(keep, LogisticRegression()).fit(frame, TRUTH))
    for table in (frame, frame[["range"]]):
        np.testing.assert_array_equal(rows_for(model, save(csv(table))).x[:, 1], X["range"])


def test_missing_cells_are_nan(save):
    rows = rows_for(NAMELESS, save("nan,NA,1\n2,,3\n-inf,n/a,True\n"))
    np.testing.assert_array_equal(
        rows.x, [[np.nan, np.nan, 1], [2, np.nan, 3], [-np.inf, np.nan, 1]]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (csv().splitlines()[0], "no rows"),
        (csv(FRAME.drop(columns="range")), "lacks 1 of the model's features: 'range'"),
        (with_line(3, "1,#DIV/0!,2,jam"), "data row 3, 'range': '#DIV/0!' is not a number"),
        (csv(FRAME.assign(range="9.5 km")), "'9.5 km' is not a number"),
        ("gain dB;range;pulse µs\n1,5;1.040;2.5\n", "'1.040' has an unclear decimal mark"),
        (with_line(3, "1,2"), "line 4 .*: 2 cells where the table has 4"),
        ('gain dB,range,pulse µs\n1,"1,234",2\n', "unclear decimal mark"),
        (csv(FRAME.assign(Range=0).rename(columns={"range": "RANGE"})), "2 different columns"),
        ("1.5,2,3,4.5,5.5\n" * 3, "takes 3 features.* has 5 columns"),
        (csv().encode() + bytes(9), "damaged or not text|not all UTF-8"),
        (b"PAR1 cut short", "Cannot read"),
        (gzip.compress(csv().encode())[:-12], "damaged gzip"),
        (b"RIFF....WAVEfmt ", "is a recording"),
        (with_line(2, '1,2,3,"jam'), "line 3 .*quote is not closed"),
        (with_line(4, '1,2,3,jam"', with_line(2, '1,2,3,"jam')), "line 3 .*quote is not closed"),
        (with_line(1, "NO LOCK,NO LOCK,NO LOCK,jam"), "data row 1.*'NO LOCK' is not a number"),
        (with_line(1, "1,2"), "line 2 .*2 cells"),
        (csv(X[:1]) + csv(), "line 3 .*4 cells where the table has 3"),
        ("gain dB,range,pulse µs\n1,2,3,4,5\n6,7,8,9,1\n", "line 2 .*5 cells"),
    ],
)
def test_a_faulty_table_names_the_cause(text, cause, save):
    with pytest.raises(TinysecError, match=cause):
        rows_for(NAMED, save(text))


def test_a_label_is_not_taken_for_a_missing_feature(save):
    model = import_model(LogisticRegression().fit(X.values, TRUTH))
    with pytest.raises(TinysecError, match="only 2 beside its label"):
        rows_for(model, save(csv(X.iloc[:, 1:].assign(label=TRUTH))))


def test_binary_formats(tmp_path):
    np.save(tmp_path / "a.npy", X.values)
    np.savez(tmp_path / "a.npz", X=X.values, y=FRAME.label.to_numpy(str), group=np.arange(5))
    FRAME.set_axis([7, 3, 9, 1, 4]).to_parquet(tmp_path / "a.parquet")
    for name, truth in [("a.npy", None), ("a.npz", TRUTH), ("a.parquet", TRUTH)]:
        for model in (NAMED, NAMELESS):
            rows = rows_for(model, tmp_path / name)
            np.testing.assert_array_equal(rows.x, X)
            np.testing.assert_array_equal(rows.truth, truth)
    assert list(read_labelled(tmp_path / "a.npz").groups) == [0, 1, 2, 3, 4]
    np.savez(tmp_path / "b.npz", X=X.values, y=FRAME.label.to_numpy(object))
    assert list(rows_for(NAMED, tmp_path / "b.npz").truth) == TRUTH
    np.savez(tmp_path / "c.npz", X=X.values, y=np.array([print] * 5))
    with pytest.raises(TinysecError, match="Python objects"):
        rows_for(NAMED, tmp_path / "c.npz")


@pytest.mark.parametrize("model", [NAMED, NAMELESS], ids=["named", "nameless"])
def test_several_files_are_joined(model, tmp_path):
    files = [tmp_path / name for name in ("a.csv", "b.csv", "c.npy")]
    FRAME[:2].assign(group=[7, 8]).to_csv(files[0], index=False)
    FRAME[2:4].assign(group=[8, 9]).iloc[:, ::-1].to_csv(files[1], index=False)
    np.save(files[2], X[4:])
    rows = rows_for(model, files)
    np.testing.assert_array_equal(rows.x, X)
    assert (list(rows.truth), rows.names) == ([*TRUTH[:4], -1], tuple(X))
    assert list(pd.factorize(rows.groups)[0]) == [0, 1, 1, 2, 3]
    FRAME.rename(columns={"range": "distance"}).to_csv(files[1], index=False)
    with pytest.raises(TinysecError, match=r"b\.csv lacks 1 of the model's features: 'range'"):
        rows_for(model, files)


@pytest.mark.parametrize("kind", ["npy", "npz", "parquet"])
def test_a_damaged_file_is_read_or_refused(kind, save):
    whole, rng, refused = io.BytesIO(), np.random.default_rng(0), 0
    {
        "npy": lambda: np.save(whole, X.values),
        "npz": lambda: np.savez_compressed(whole, X=X.values, y=TRUTH),
        "parquet": lambda: FRAME.to_parquet(whole),
    }[kind]()
    for start in rng.integers(0, whole.tell(), 60):
        data = bytearray(whole.getvalue())
        data[start : start + rng.choice([1, 9, 9999])] = rng.bytes(rng.choice([1, 9]))
        for read in (
            lambda path: rows_for(NAMED, path),
            lambda path: list(read_chunks(path, [*X])),
        ):
            try:
                read(save(bytes(data)))
            except TinysecError:
                refused += 1
    assert refused > 40


def test_cells_of_other_types(tmp_path):
    odd = FRAME.assign(taps=[[1, 2]] * 5, blob=b"\xff")
    odd.to_parquet(path := tmp_path / "a.parquet")
    assert read_labelled(path, "label").left_out == ("taps", "blob")
    odd.assign(label=["jam", None, "jam", "clear", "clear"]).to_parquet(path)
    with pytest.raises(TinysecError, match="data row 2: 'label' is empty"):
        read_labelled(path, "label")
    np.savez(path := tmp_path / "a.npz", X=X.values, y=np.array(["jam", None] * 2 + ["a"]))
    with pytest.raises(TinysecError, match="data row 2 has no label"):
        read_labelled(path)
    with pytest.raises(TinysecError, match="arrays in its cells"):
        rows_for(NAMED, np.zeros(3, [("taps", "f4", 2)]))


def test_a_second_array_in_a_file_is_not_lost(save):
    whole = io.BytesIO()
    np.save(whole, X.values)
    with pytest.raises(TinysecError, match="after its first array"):
        rows_for(NAMED, save(whole.getvalue() * 2))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["°C", "µs", "ä", "Störung", "m² €"])
def test_a_lone_letter_is_decoded(word, encoding, save):
    assert read_labelled(save(f"{word},y\n1,a\n".encode(encoding)), "y").names == (word,)
    late = "x,y\n" + "1,a\n" * 70_000 + f"2,{word}\n"
    assert read_labelled(save(late.encode(encoding)), "y").y[-1] == word


def test_values_keep_every_digit(save):
    frame = pd.DataFrame(np.random.default_rng(0).normal(8.4e9, 9, (50, 3)), columns=X.columns)
    for source in (frame, frame.values, frame.map(repr), save(csv(frame))):
        np.testing.assert_array_equal(rows_for(NAMED, source).x, frame)


def test_a_label_has_one_spelling(save):
    path = save("x,y\n1,störung\n2,Sto\u0308rung\n5,störung\n3,a\n4,A\n")
    assert list(read_labelled(path, "y").y) == ["störung"] * 3 + ["a", "A"]


def test_a_column_number_makes_no_header(save):
    assert list(read_labelled(save("1,0.5\n0,2.5\n1,3.5\n"), "1").y) == [1, 0, 1]


def test_training_leaves_out_time_stamps_and_counters(save):
    rng, n = np.random.default_rng(0), np.arange(200)
    stamps = {
        "k": n + 7,
        "seq": n % 120,
        "id": rng.permutation(n) * 3,
        "time (s)": n / 10,
        "t": rng.permutation(n) / 4,
        "received": 1.7e12 + rng.uniform(1, 900, 200).cumsum(),
        "rx_time": 1.7e9 + rng.uniform(0, 9e4, 200),
    }
    features = {
        "rise_time": np.sort(rng.uniform(0, 1, 200)),
        "time": rng.exponential(1, 200),
        "range_km": 500 + 2.5 * n,
        "carrier_hz": 1.5e9 + 1000 * n,
        "channel_index": n % 13,
        "count": rng.poisson(n),
    }
    path = save(csv(pd.DataFrame({**stamps, **features, "y": n % 2})))
    data = read_labelled(path, "y")
    assert (data.names, data.left_out) == (tuple(features), tuple(stamps))
    assert read_labelled(path, "y", keep=["T"]).names == ("t", *features)


def test_labels_may_come_as_an_array():
    assert list(rows_for(NAMED, X, FRAME.label).truth) == TRUTH
    with pytest.raises(TinysecError, match="4 labels for 5 rows"):
        rows_for(NAMED, X, FRAME.label[:4])


def test_training_rows(save):
    path = save(csv(FRAME.assign(site="north", run=[1, 1, 2, 2, 3], leak=TRUTH), index=True))
    data = read_labelled(path, "LABEL", drop=["leak"], group="run")
    np.testing.assert_array_equal(data.x, X)
    assert (data.names, list(data.y)) == (tuple(X), list(FRAME.label))
    assert list(data.groups) == [1, 1, 2, 2, 3]
    with pytest.raises(TinysecError, match="no column 'kind'"):
        read_labelled(path, "kind")


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize("columns", [["rss"], ["rss", "sjnr"]])
def test_a_stream_keeps_every_sample_however_it_is_cut(columns, options, save, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 64)
    monkeypatch.setattr(delimited, "_HEAD_ROWS", 12)
    frame = pd.DataFrame(np.random.default_rng(0).normal(-80, 9, (99, 2)), columns=["rss", "sjnr"])
    frame.iloc[[0, 17, 18, 98]] = np.nan
    chunks = list(read_chunks(save(csv(frame[columns], **options)), ["rss", "sjnr"]))
    assert len(chunks) > 9
    np.testing.assert_array_equal(
        np.concatenate(chunks), frame[columns].reindex(columns=frame.columns)
    )


@pytest.mark.parametrize(
    ("text", "samples"),
    [
        ("rss\n1\n\n2\n3\n\n\n", [1, np.nan, 2, 3]),
        ("rss\n\n1\n\n2\n\n", [1, 2]),
        ("rss,t\n#N/A,0\n2,1\n", [np.nan, 2]),
        ("rss\n-80,5\n-81,25\n", [-80.5, -81.25]),
    ],
)
def test_missing_samples_keep_their_place(text, samples, save):
    np.testing.assert_array_equal(next(read_chunks(save(text), ["rss"]))[:, 0], samples)


@pytest.mark.parametrize("header", ["", "rss,sjnr\n"])
def test_a_faulty_first_row_is_neither_comment_nor_header(header, save):
    with pytest.raises(TinysecError, match=r"data row 1.*#DIV/0!"):
        next(read_chunks(save(header + "#DIV/0!,2\n1,2\n3,4\n5,6\n"), ["rss", "sjnr"]))


@pytest.mark.parametrize("seed", range(15))
def test_random_tables_are_split_at_the_right_mark(seed, save):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 30), rng.integers(1, 5)
    values = (rng.normal(seed % 3, 1, shape) * 10.0 ** rng.integers(0, 4)).round(seed % 5)
    frame = pd.DataFrame(values.astype(int if seed % 5 == 0 else float)).add_prefix("f")
    for sep, decimal in [",.", ";.", ";,", "\t.", " ."]:
        for index in (False, sep != " "):
            if seed % 5 == 3 and decimal == "," and shape[1] == 1 and not index:
                continue  # a lone column of 1,234 is ambiguous
            path = save(csv(frame, index, sep=sep, decimal=decimal))
            np.testing.assert_array_equal(next(read_chunks(path, list(frame))), frame)


def test_the_real_tables_work_as_they_are(shared_data):
    path = shared_data / "spectral_scan" / "test.csv"
    frame = pd.read_csv(path)
    features = frame.drop(columns=["label", "bin_label"])
    for target in ("label", "bin_label"):
        rows = rows_for(
            import_model(LogisticRegression().fit(features.values, frame[target])), path
        )
        np.testing.assert_allclose(rows.x, features, rtol=1e-12)
        np.testing.assert_array_equal(rows.truth, frame[target])
    data = read_labelled(shared_data / "opssat_ad" / "dataset.csv", "anomaly", ["segment", "train"])
    assert data.x.shape == (2123, 19)
