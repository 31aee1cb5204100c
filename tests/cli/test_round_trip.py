"""Read, fill, write, read: with other libraries at both ends, nothing but the gaps has changed."""

import csv
import datetime
import decimal
import itertools
import re
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from scipy.io import arff

from metricprop.labelling.files import ReadOptions, as_objects, open_table

ROWS = 8
FORMATS = "csv", "tsv", "arff", "xlsx", "parquet"
PIECES = [*"aé碧 '\"\\,;|\t\n\r%{}?=@&<", "```", "_x0100_", "_x0010_", "NA", "007"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=4).map(lambda pieces: f"w{''.join(pieces)}z")


def column(values):
    return st.lists(st.none() | values, min_size=ROWS, max_size=ROWS)


TABLES = st.fixed_dictionaries(
    {
        "key": column(st.integers(-(2**63), 2**63 - 1)),
        "amount": column(st.floats(-1e12, 1e12).filter(lambda x: abs(x) > 1e-90)),
        "code": column(st.sampled_from(["007", "0012", "00"])),
        "text": column(TEXT),
        "x": st.just([row % 2 * 9 + row / 8 for row in range(ROWS)]),
        "kind": st.sampled_from([("ash", "élm"), ("1.1", "1.10"), ("01", "1"), ("2.50", "3")]),
    }
)


def save(table, path):
    rows = list(zip(*table.values(), strict=True))
    if path.suffix == ".parquet":
        pq.write_table(pa.table(table), path)
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in [list(table), *rows]:
            book.active.append([str(v) if isinstance(v, int) else v for v in row])
        book.save(path)
    elif path.suffix == ".arff":
        numeric = "key", "amount", "x"
        lines = [f"@attribute {n} {'numeric' if n in numeric else 'string'}" for n in table]
        body = [",".join("?" if v is None else repr(v) for v in row) for row in rows]
        path.write_text("\n".join(["@relation r", *lines, "@data", *body]), "utf-8")
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, "excel-tab" if path.suffix == ".tsv" else "excel").writerows(
                [table, *rows]
            )


def load(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pydict()
    if path.suffix == ".arff":  # SciPy reads no strings
        return {n: as_objects(c) for n, c in open_table(path, ReadOptions()).cells.items()}
    if path.suffix == ".xlsx":
        rows = list(openpyxl.load_workbook(path).active.values)
    else:
        with path.open(newline="", encoding="utf-8") as file:
            rows = list(csv.reader(file, "excel-tab" if path.suffix == ".tsv" else "excel"))
    return {name: [v if v != "" else None for v in own] for name, *own in zip(*rows, strict=True)}


def exact(values, kind):
    return [None if value is None else kind(value) for value in values]


@pytest.mark.parametrize(("first", "second"), itertools.product(FORMATS, FORMATS))
@settings(
    max_examples=8, derandomize=True, deadline=None, database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)  # fmt: skip
@given(table=TABLES)
def test_any_table_between_any_formats(run, first, second, table):
    truth, source, output = [*table["kind"]] * (ROWS // 2), Path(f"in.{first}"), Path(f"o.{second}")
    save({**table, "kind": truth[:6] + [None] * 2}, source)
    method = "--recipe euclidean --set predictor__n_neighbors=1"
    run(f"label {source} -t kind --drop key,amount,code,text -o {output} {method}")
    before, after = load(source), load(output)
    added = "confidence", "filled", "filled_with", "checksum"
    assert list(after) == [*table, *(f"kind_{name}" for name in added)]
    assert exact(after["key"], int) == table["key"]
    assert exact(after["amount"], float) == exact(before["amount"], float)
    assert (after["code"], after["text"], after["kind"]) == (table["code"], table["text"], truth)


def small(**more):
    x = [row % 2 * 9 + row / 20 for row in range(20)]
    return {"x": x, "kind": ["ash", "elm"] * 6 + [None] * 8, **more}


def test_parquet_keeps_its_types_and_its_metadata(run):
    twice = {
        "key": ([None, 2**63 - 1], pa.int64()),
        "unsigned": ([2**64 - 1, None], pa.uint64()),
        "note": (["", None], pa.string()),
        "map": ([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
        "list": ([[2**62 + 1, None], None], pa.list_(pa.int64())),
        "struct": ([{"a": None}, None], pa.struct([("a", pa.int32())])),
        "money": ([decimal.Decimal("1" * 28 + ".10"), None], pa.decimal128(30, 2)),
        "moment": ([1, None], pa.timestamp("ns", "Asia/Tokyo")),
        "day": ([datetime.date(1, 1, 1), None], pa.date32()),
        "blob": ([b"\xff", b""], pa.binary()),
        "single": ([0.1, None], pa.float32()),
    }
    stored = pa.table(small(**{name: pa.array(v * 10, kind) for name, (v, kind) in twice.items()}))
    stored = stored.set_column(1, "kind", stored["kind"].dictionary_encode())
    pq.write_table(stored.replace_schema_metadata({"origin": "survey"}), "in.parquet")
    pq.write_table(stored.drop_columns("blob"), "plain.parquet")
    assert "'blob' holds bytes" in run("label in.parquet -t kind -o o.csv", status=1).err
    for output in ("o.parquet", "o.csv", "o.xlsx", "o.arff"):
        source = "in.parquet" if output == "o.parquet" else "plain.parquet"
        drop = twice.keys() & pq.read_schema(source).names
        run(f"label {source} -t kind --drop {','.join(drop)} -o {output}")
        assert exact(load(Path(output))["key"], int) == twice["key"][0] * 10
    before, after = pq.read_table("in.parquet"), pq.read_table("o.parquet")
    assert after.select(list(twice)).equals(before.select(list(twice)), check_metadata=True)
    assert after["kind"].type == before["kind"].type
    assert after["kind"].to_pylist() == ["ash", "elm"] * 10
    assert load(Path("o.csv"))["single"][0] == "0.1"
    assert load(Path("o.xlsx"))["money"][0] == "1" * 28 + ".10"


def test_a_frame_comes_back_with_its_index_and_its_types(run):
    frame = pd.DataFrame(small(n=pd.array([1, None] * 10, "Int8")), [f"r{i}" for i in range(20)])
    frame.to_parquet("in.parquet")
    run("label in.parquet -t kind -o o.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("o.parquet")[["x", "n"]], frame[["x", "n"]])


def test_arff_keeps_its_declarations(run):
    rows = [f"{x},{kind or '?'},b,a" for x, kind in zip(*small().values(), strict=True)]
    head = "x numeric", "kind {elm,ash,oak}", "level {c,b,a}", "name string"
    lines = ["@relation r", *(f"@attribute {line}" for line in head), "@data", *rows]
    Path("in.arff").write_text("\n".join(lines))
    run("label in.arff -t kind -o o.arff")
    assert re.findall("@attribute (.*)", Path("o.arff").read_text())[:4] == list(head)
    Path("o.arff").write_text(Path("o.arff").read_text().replace("name string", "name {a}"))
    assert arff.loadarff("o.arff")[0]["kind"].tolist() == [b"ash", b"elm"] * 10


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1.50", "2"], [1.5, 2]),
        (["0.00012345678901234567", "1e-05"], [0.00012345678901234567, 1e-5]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["123456789012345.12345", "1"], ["123456789012345.12345", "1"]),
    ],
)
def test_text_becomes_numbers_only_if_none_is_changed_or_merged(run, texts, expected):
    pd.DataFrame(small(v=texts * 10)).to_csv("in.csv", index=False)
    run("label in.csv -t kind -o o.parquet")
    assert load(Path("o.parquet"))["v"] == expected * 10


def test_a_filled_value_has_the_unit_of_the_given_ones(run):
    prices = [f"${row + 0.5:.2f}" if row % 4 else None for row in range(20)]
    pd.DataFrame({"x": range(20), "price": prices}).to_csv("in.csv", index=False)
    run("label in.csv -t price --task regression -o o.csv")
    filled = load(Path("o.csv"))["price"][4::4]
    assert all(text.startswith("$") for text in filled)
    assert [float(text[1:]) for text in filled] == pytest.approx([4.5, 8.5, 12.5, 16.5], abs=1)
