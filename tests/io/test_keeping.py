"""What is not filled comes out as it went in."""

import csv
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy.io import arff

from metricprop import InputError
from metricprop.labelling.files import ReadOptions, as_objects, open_table, output_rows, write_table

pytestmark = pytest.mark.filterwarnings("ignore::metricprop.DataWarning")


def opened(content, name="in.csv", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return open_table(name, ReadOptions(**options), expected=["kind"])


def filled(table, name="out.csv", label="yew"):
    """Fill each empty label, add a column of ones, and return the output's bytes."""
    kinds = [cell or label for cell in as_objects(table.cells["kind"])]
    columns = {"kind": np.array(kinds, object), "n": np.array([1] * len(kinds), object)}
    write_table(table, columns, name)
    return Path(name).read_bytes()


# What is between < and > is only in the output.
FILES = {
    "titles": '# probe 7\n\n"Spring, north"\nx,kind,z<,n>\n1,fir,a<,1>\n2,<yew>,b<,1>\n',
    "line ends": "x,kind<,n>\r\n1,fir<,1>\n2,<yew,1>\r\n3,fir<,1>",
    "quoting": '"x";"kind"<;n>\n"1";"fir"<;1>\n "2" ;<yew;1>\n"3";"a\r\n""b"""<;1>\n',
    "padding": 'z,kind<,n>\n"north, ",fir<,1>\n   B7 ,<yew,1>\n',
    "loose quotes": 'z\tkind<\tn>\n"Old" mill\tfir<\t1>\n5" nail\t<yew\t1>\n',
    "empty records": "x,kind<,n>\n1,fir<,1>\n,<,>\n\n2,<yew,1>\n,<,>\n\n",
    "declared separator": "sep=:\nx:kind<:n>\n1:fir<:1>\n2:<yew:1>\n",
    "closing separators": "x,kind<,n>,\n1,fir<,1>,\n2,<yew,1>,\n",
    "row names": "x,kind<,n>\nr1,5,fir<,1>\nr2,6,<yew,1>\n",
    "short row": "x,z,kind<,n>\n1,a,fir<,1>\n2,b<,yew,1>\n3,c,fir<,1>\n",
    "two header rows": "id,kind,Soil,<,>\n,Answer,wet,dry<,n>\n4,fir,a,b<,1>\n9,<yew>,c,d<,1>\n",
}


@pytest.mark.parametrize("name", FILES)
def test_a_text_file_changes_only_where_it_is_filled(name):
    parts = FILES[name].replace(">", "<").split("<")
    assert filled(opened("".join(parts[::2]))).decode() == "".join(parts)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_the_encoding_is_kept(encoding):
    table = opened("café,kind\n1,épicéa\n2,\n".encode(encoding))
    assert filled(table) == "café,kind,n\n1,épicéa,1\n2,yew,1\n".encode(encoding)


def test_a_stray_byte_changes_no_other_and_a_label_must_fit_the_encoding():
    mixed = "z,kind\nZoë,fir\n".encode() + b"\xe5s,\n"
    with pytest.raises(InputError, match="UTF-8 text, such as 'ë'"):
        opened(mixed)
    table = opened(mixed, encoding="cp1252")
    assert filled(table) == "z,kind,n\nZoë,fir,1\n".encode() + b"\xe5s,yew,1\n"
    with pytest.raises(InputError, match="cp1252, has no 'Ж'"):
        filled(table, label="Ж")


@settings(max_examples=60)
@given(
    rows=st.lists(st.tuples(*[st.text('a ,"\n\r', max_size=5)] * 2), min_size=1, max_size=4),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_fields_are_those_that_the_csv_module_wrote(rows, quoting):
    rows = [[*row, "k"] for row in rows]
    csv.writer(text := io.StringIO(), quoting=quoting).writerows([["a", "b", "kind"], *rows])
    table = opened(text.getvalue(), quotes=True)
    assert [list(row) for row in zip(*map(as_objects, table.columns), strict=True)] == rows


@pytest.mark.parametrize("name", ["o.tsv", "o.xlsx", "o.parquet"])
def test_an_empty_record_is_a_row_in_every_format(name):
    filled(opened("x,kind\n1,fir\n,\n\n2,\n,\n3,\n"), name)
    read = {"o.xlsx": pd.read_excel, "o.parquet": pd.read_parquet}.get(name, pd.read_table)
    np.testing.assert_array_equal(read(name)["x"], [1, np.nan, 2, np.nan, 3])


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.xlsx", None])
def test_output_rows_are_those_of_a_spreadsheet(name):
    table = opened('Title\n\nx,z,kind\np,"a\nb",fir\n,,\n\nq,c,\nr,d,fir\n')
    write_table(table, {}, name or (stream := io.BytesIO()))
    if name == "o.xlsx":
        rows = list(openpyxl.load_workbook(name).active.values)
    else:
        text = Path(name).read_text() if name else stream.getvalue().decode()
        rows = list(csv.reader(io.StringIO(text), delimiter="\t" if name == "o.tsv" else ","))
    assert [rows[n - 1][0] for n in output_rows(table, name)[table.rows]] == ["p", "q", "r"]


def test_a_file_without_a_header_gets_one():
    table = opened("5 fir\n6  oak\n", sep="space", header_row=0)
    write_table(table, {"n": np.array([None, "a b"], object)}, "o.txt")
    assert Path("o.txt").read_text() == '1 2 n\n5 fir ""\n6  oak "a b"\n'
    assert output_rows(table, "o.txt").tolist() == [2, 3]


def test_arff_changes_only_where_it_is_filled():
    text = (
        "% Größen\r\n@RELATION 'my trees'\r\n@attribute x REAL\r\n@attribute d date 'dd.MM.yy'\r\n"
        "@attribute kind {fir,\r\n yew}\r\n|@attribute n numeric\r\n|\r\n@data\r\n"
        "1.50,31.01.24,fir|,1|,{2} % heavy\r\n% aside\r\n2, ?, GAP|, 1|\r\n{0 0,2 GAP|,3 1|}\r\n"
    )
    parts = text.split("|")
    table = opened("".join(parts[::2]).replace("GAP", "?").encode("cp1252"), "in.arff")
    assert filled(table, "o.arff").decode("cp1252") == "".join(parts).replace("GAP", "yew")


def test_a_new_class_is_declared_in_arff():
    filled(opened("@relation r\n@attribute kind {fir}\n@data\nfir\n?\n", "in.arff"), "o.arff")
    assert arff.loadarff("o.arff")[0]["kind"].tolist() == [b"fir", b"yew"]


def test_gaps_are_missing_values_in_arff_and_a_class_is_not():
    rows = "1.5,wet,EU\nNA,NA,NA\n-,?,?\n-999,dry,EU\n2,wet,NA\n3,dry,EU\n" * 3
    table = opened("x,soil,kind\n" + rows, missing=["-999"])
    write_table(replace(table, gaps={"kind": {"?"}}), {}, "o.arff")
    data, about = arff.loadarff("o.arff")
    np.testing.assert_array_equal(data["x"][:5], [1.5, np.nan, np.nan, np.nan, 2])
    assert (about["soil"][1], about["kind"][1]) == (("dry", "wet"), ("EU", "NA"))
