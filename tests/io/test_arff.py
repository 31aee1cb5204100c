import random

import numpy as np
import pandas as pd
import pytest

from metricprop import DataWarning, InputError
from metricprop.labelling.files import read_table

HEADER = "@relation r\n@attribute x numeric\n@attribute c {a,b}\n@data\n"
EVERYTHING = """% A comment, with 'quotes
@RELATION "all kinds"
@ATTRIBUTE "petal width" REAL [0,1]
@attribute n integer[1,10]
@attribute colour { red, 'dark blue', "a,b", 'it\\'s', '?', grün }
@attribute remark string
@attribute seen date "yyyy-MM-dd'T'HH:mm"
@data
0.5,1.7,red,plain,2024-01-31T10:30
.25, 2, 'dark blue', 'two\\nlines, 50% {sure}', "2024-02-01T00:00" % a comment
?,?,?,?,?
1e-3\t4\t'it\\'s'\t"\\u00e9"\t?
{0 1, 2 '?', 3 x}
{2 "a,b"}
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", name="t.arff"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_table(tmp_path / name)

    return read


def cells(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_every_kind_of_attribute_and_row(read, encoding, end):
    frame = read(EVERYTHING.replace("\n", end), encoding)
    assert list(frame) == ["petal width", "n", "colour", "remark", "seen"]
    assert cells(frame["petal width"]) == [0.5, 0.25, None, 0.001, 1, 0]
    assert cells(frame["n"]) == [1.7, 2, None, 4, 0, 0]
    assert list(frame["colour"].cat.categories) == ["red", "dark blue", "a,b", "it's", "?", "grün"]
    assert cells(frame["colour"]) == ["red", "dark blue", None, "it's", "?", "a,b"]
    assert cells(frame["remark"]) == ["plain", "two lines, 50% {sure}", None, "é", "x", None]
    assert cells(frame["seen"])[:3] == [
        pd.Timestamp(2024, 1, 31, 10, 30),
        pd.Timestamp(2024, 2, 1),
        None,
    ]


@pytest.mark.parametrize(
    "row", ["1,b", " 1 , b ", "1 b", "1\tb", "1,b,", "1,'b'", "'1',b % why", "{0 1,1 b}"]
)
def test_spellings_of_one_row(read, row):
    assert read(HEADER + row).to_numpy().tolist() == [[1, "b"]]


def test_content_reveals_the_format(read):
    assert list(read("% about\n\n" + HEADER + "1,a", name="t.txt")) == ["x", "c"]


def test_values_may_span_lines_and_hold_bare_spaces(read):
    frame = read("@attribute c {light red,\n blue}\n@attribute x real\n@data\nlight red,1\n")
    assert list(frame["c"].cat.categories) == ["light red", "blue"]
    assert cells(frame["c"]) == ["light red"]


def test_row_weights_are_reported(read):
    with pytest.warns(DataWarning, match="have weights"):
        frame = read(HEADER + "1,b,{3}\n{0 2},{0.5}\n")
    assert frame.to_numpy().tolist() == [[1, "b"], [2, "a"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,a\n1,a,2", "Line 6 has 3 values, but there are 2"),
        (HEADER + "1", "Line 5 has 1 values"),
        (HEADER + "1,a\nx,a", "Line 6: 'x' is not a value of the numeric attribute 'x'"),
        (HEADER + "1,bb", "Line 5: 'bb' .* Did you mean 'b'"),
        (HEADER + "1,'a", "Line 5 opens a quote"),
        (HEADER + "{2 a}", "index '2'; it must be from 0 to 1"),
        (HEADER + "{0 1", "not a sparse row"),
        (HEADER, "no rows after @data"),
        (HEADER.removesuffix("@data\n"), "no @data line"),
        ("", "no @data line"),
        ("x,c\n1,a", "Line 1 should start with @relation"),
        ("@attribute bag relational\n", "Flatten it"),
        ("@attribute petal width real\n", "Quote a name that has spaces"),
        ("@attribute x real\n@attribute x real\n@data\n1,2", "2 attributes are named 'x'"),
        ("@attribute d date 'yyyy ww'\n@data\n", "'ww' is not supported"),
        ("@attribute d date yyyy\n@data\nsoon", "Line 3: 'soon'"),
    ],
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_long_file_keeps_its_categories_and_line_numbers(read, monkeypatch):
    monkeypatch.setattr("metricprop.labelling.files._layout._CELLS_AT_ONCE", 4)
    frame = read(HEADER + "1,a\n2,a\n3,b\n4,b\n5,?\n")
    np.testing.assert_array_equal(frame["c"].cat.codes, [0, 0, 1, 1, -1])
    with pytest.raises(InputError, match="Line 9"):
        read(HEADER + "1,a\n2,a\n3,b\n4,b\n5,c\n")


@pytest.mark.filterwarnings("ignore::metricprop.DataWarning")
def test_fuzzing_ends_in_a_table_or_our_error(read):
    rng = random.Random(0)
    pieces = [*"{}'\"\\%,? \t\n@-.0e\0é²", "@data\n", "date ", "\\ud800", "yyyy", "9" * 30, "{}"]
    outcomes = set()
    for _ in range(400):
        text = list(EVERYTHING)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text))
            text[at : at + rng.choice([0, 1, 1, 8])] = rng.choices(pieces, k=rng.randint(0, 2))
        try:
            outcomes.add(type(read("".join(text))))
        except InputError:
            outcomes.add(InputError)
    assert outcomes == {pd.DataFrame, InputError}


def test_each_row_has_its_own_quoting(tmp_path):
    values = ["plain", "'with space'", '"with, comma"', r"'it\'s'", r'"back\\slash"']
    (tmp_path / "t.arff").write_text(
        f"@relation r\n@attribute c {{{','.join(values)}}}\n@data\n" + "\n".join(values)
    )
    expected = ["plain", "with space", "with, comma", "it's", "back\\slash"]
    assert read_table(tmp_path / "t.arff")["c"].tolist() == expected


def test_a_sparse_row_omits_zeros_not_gaps(tmp_path):
    (tmp_path / "t.arff").write_text(
        "@relation r\n@attribute x real\n@attribute c {u,v}\n@data\n{}\n{0 2, 1 v}\n{0 ?, 1 ?}\n"
    )
    frame = read_table(tmp_path / "t.arff")
    assert frame[:2].to_numpy().tolist() == [[0, "u"], [2, "v"]]
    assert frame.loc[2].isna().all()
