"""A file as people save it gives the values of a clean one, or a message with the remedy."""

import datetime
import decimal
import gzip
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest

from metricprop import DataWarning, InputError
from metricprop.labelling.files import read_table
from metricprop.labelling.files._formats import open_table
from metricprop.labelling.files._table import ReadOptions

CLEAN = """size,count,city,open,seen
1.5,1200,Zürich,true,2024-01-31
-2.25,3,"Bonn, West",false,2024-02-01
,45,Zürich,true,
"""
ROWS = [
    [1.5, 1200, "Zürich", True, datetime.datetime(2024, 1, 31)],
    [-2.25, 3, "Bonn, West", False, datetime.datetime(2024, 2, 1)],
    [None, 45, "Zürich", True, None],
]
NAMES = ["size", "count", "city", "open", "seen"]
GERMAN = """size;count;city;open;seen
1,5;1.200;Zürich;TRUE;31.01.2024
-2,25;3;Bonn, West;FALSE;01.02.2024
#N/A;45;Zürich;TRUE;-
"""


def separated(sep):
    return CLEAN.replace(",", sep).replace(f"Bonn{sep}", "Bonn,")


def indexed(name):
    first, *rest = CLEAN.splitlines(keepends=True)
    return name + first + "".join(f"{i},{line}" for i, line in enumerate(rest))


def rows(frame):
    return [[None if pd.isna(v) else v for v in row] for row in frame.itertuples(index=False)]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "t.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.fixture
def column(read):
    def column(*texts, **options):
        frame = read("x\tk\n" + "".join(f"{text}\tk\n" for text in texts), **options)
        return [row[0] for row in rows(frame)]

    return column


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, content in sheets.items():
            sheet = book.create_sheet(name)
            for row in content:
                sheet.append(row)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return workbook


SILENT = {
    "clean": CLEAN,
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "bars": separated("|"),
    "spaces after commas": separated(", "),
    "padding": separated(" ; ").replace('"', ""),
    "german": GERMAN,
    "sep line": "sep=:\n" + separated(":"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": separated("\t").encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n  \n,,,,\n"),
    "empty margins": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "pandas index": indexed(","),
    "pandas index saved twice": indexed("Unnamed: 0,"),
    "R row names": indexed(""),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "code fence": f"```csv\n{CLEAN}```\n",
}
REPORTED = {
    "windows-1252": (CLEAN.encode("cp1252"), "Windows-1252"),
    "title": ("Survey, spring\n\n" + CLEAN, "Row 3 was read as the header"),
    "padded title": ("Survey;;;;\n;;;;\n" + GERMAN, "Row 3 was read as the header"),
    "export details": ("Made,2024-03-01\nRows,3\n" + CLEAN, "Row 3 was read as the header"),
    "group names": ("Measures,,Place,Other,\n" + CLEAN, "Row 2 was read as the header"),
    "totals": (CLEAN + "Total,1248,,,\n", "Row 5 looks like a row of totals"),
    "short row": (CLEAN.replace("true,\n", "true\n"), "fewer fields .* row 4"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SILENT)
def test_same_values_without_a_word(read, name):
    frame = read(SILENT[name])
    assert (list(frame), rows(frame)) == (NAMES, ROWS)


@pytest.mark.parametrize("name", REPORTED)
def test_same_values_with_a_warning(read, name):
    content, message = REPORTED[name]
    with pytest.warns(DataWarning, match=message):
        frame = read(content)
    assert (list(frame), rows(frame)) == (NAMES, ROWS)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1,234.5", "12"], [1234.5, 12]),
        (["1.234,5", "12"], [1234.5, 12]),
        (["1\u202f234,5", "0,125"], [1234.5, 0.125]),
        (["1'234.5", "1,000,000"], [1234.5, 1e6]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["(12.5)", "3-", "\u22124", "+5", "\uff16", "1.5E+03"], [-12.5, -3, -4, 5, 6, 1500]),
        (["$1,200.50", "-$3", "$-4"], [1200.5, -3, -4]),
        (["12 %", "3.5%"], [12, 3.5]),
        (["1", "NA", "?", "n/a", "-", "None", "NULL", "#DIV/0!", "."], [1, *[None] * 8]),
        (["0.1", "0.30000000000000004", "-inf"], [0.1, 0.1 + 0.2, -np.inf]),
        (["none", "soft", "-", "N/A", "?"], ["none", "soft", "-", None, None]),
        (["640k", "1.5M", "12"], [640e3, 1.5e6, 12]),
        (["$640k", "$2m"], [640e3, 2e6]),
        (["5 m", "7 m", "250 cm"], [5, 7, 2.5]),
        (["1.5 kg", "2KG", "500 g"], [1.5, 2, 0.5]),
        (["2h 30m", "1h", "3h", "45m"], [2.5, 1, 3, 0.75]),
        (["59:30", "1:00:30"], [pd.Timedelta(seconds=3570), pd.Timedelta(seconds=3630)]),
        (["12:30 AM", "1:00 pm"], [pd.Timedelta(minutes=30), pd.Timedelta(hours=13)]),
        (["1", "2", "3", "4", "<1"], ["1", "2", "3", "4", "<1"]),
        (["$1", "$2", "$3", "€4"], ["$1", "$2", "$3", "€4"]),
        (["1st", "2nd", "3rd"], ["1st", "2nd", "3rd"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["9:30", "14:00:05"], [pd.Timedelta(minutes=570), pd.Timedelta(seconds=50405)]),
        (["May", "June"], ["May", "June"]),
    ],
)
def test_spellings_of_values(column, texts, values):
    assert column(*texts) == values


@pytest.mark.parametrize(
    "texts",
    [
        ("2024/01/31", "2024/2/1"),
        ("31/01/2024", "01/02/2024"),
        ("1/31/24", "2/1/24"),
        ("31 Jan 2024", "1-Feb-24"),
        ("January 31, 2024", "Thu, 1 Feb 2024"),
        ("Wed Jan 31 00:00:00 PDT 2024", "45323"),
        ("1/31/2024 12:00 AM", "2024-02-01"),
    ],
)
def test_spellings_of_dates(column, texts):
    assert column(*texts) == [pd.Timestamp(2024, 1, 31), pd.Timestamp(2024, 2, 1)]


def test_an_ambiguous_date_names_the_argument_that_settles_it(column):
    with pytest.raises(InputError, match=r"Row 3, column 'x': '01/02/2024'.*`day_first=True`"):
        column("03/03/2024", "01/02/2024")
    assert column("01/02/2024", day_first=True) == [pd.Timestamp(2024, 2, 1)]
    assert column("01/02/2024", day_first=False) == [pd.Timestamp(2024, 1, 2)]


def test_an_ambiguous_number_names_the_argument_that_settles_it(column, read):
    with pytest.raises(InputError, match=r"Row 3, column 'x': '1,234'.*`decimal='.'`"):
        column("7", "1,234")
    with pytest.raises(InputError, match="`decimal=','`"):
        read("x;y\n1.234;a\n")
    assert column("1,234", decimal=",") == [1.234]
    assert column("1,234", decimal=".") == [1234]
    assert rows(read("x\ty\n1,234\t0.5\n")) == [[1234, 0.5]]


def test_a_word_among_numbers_is_kept_unless_a_flag_removes_it(column):
    texts = [*map(str, range(20)), "about 5"]
    assert column(*texts) == texts
    assert column(*texts, missing=["about 5"]) == [*range(20), None]
    assert column(*texts, skip_rows=[22]) == [*range(20)]


def test_a_time_keeps_its_offset(column):
    [time] = column("2024-01-31T09:00:00+05:30")
    assert (time.hour, time) == (9, pd.Timestamp("2024-01-31 03:30Z"))
    several = ["2024-01-31T09:00+01:00", "2024-07-31T09:00+02:00"]
    assert column(*several) == several


def test_all_ambiguous_columns_are_named_at_once(read):
    with pytest.raises(InputError, match=r"(?s)column 'a'.*day_first.*column 'b'.*decimal"):
        read("a\tb\n01/02/2024\t1,234\n03/04/2024\t5\n")


def test_a_number_can_mark_a_gap(column):
    assert column("1", "-999", missing=["-999"]) == [1, None]


def test_options_override_what_is_found(read):
    assert rows(read("a b\n1  2\n", sep="space")) == [[1, 2]]
    assert rows(read("name\nЛиш\n".encode("cp1251"), encoding="cp1251")) == [["Лиш"]]
    assert rows(read("a,b\nc,d\n1,2\n", header_row=2)) == [[1, 2]]
    assert read("1,2\n3,4\n", header_row=0).to_dict("list") == {"1": [1, 3], "2": [2, 4]}


def test_a_header_with_a_gap_is_still_the_header(read):
    assert list(read("a,,c\n1,2,x\n3,4,y\n")) == ["a", "Unnamed: 1", "c"]
    with pytest.warns(DataWarning, match="Column 2 has no name"):
        assert list(read("a,,c\n1,,x\n3,see above,y\n5,,z\n")) == ["a", "c"]


def test_names_match_in_any_case_unless_that_is_ambiguous(tmp_path):
    (tmp_path / "t.csv").write_text(" Kind ,x,X,y,y,y.1\n1,2,3,4,5,6\n")
    table = open_table(tmp_path / "t.csv", ReadOptions())
    assert list(table.cells) == ["Kind", "x", "X", "y", "y.2", "y.1"]
    assert [table.find(name) for name in ("KIND", "x", "X")] == ["Kind", "x", "X"]
    with pytest.raises(InputError, match="2 columns are named 'y'"):
        table.find("y")
    with pytest.raises(InputError, match="Did you mean 'Kind'"):
        table.find("Kin")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,b\n", {}, "no rows below the header"),
        ("a,b\n1,x\n2,y,z\n3,w\n", {}, "Row 3 has 3 fields, but the table has 2"),
        ('a,b\n1,"x\n2,y\n', {}, "Row 2 opens a quote"),
        ('a,b\n1,"' + "x" * 200_000 + "\n", {}, "never closes"),
        (CLEAN.encode("utf-16-le"), {}, "`encoding='utf-16-le'`"),
        (CLEAN, {"encoding": "ascii"}, "not ascii text"),
        (CLEAN, {"encoding": "klingon"}, "no encoding 'klingon'"),
        (CLEAN, {"sep": "::"}, "`sep` must be one character"),
        (CLEAN, {"decimal": ";"}, "`decimal` must be"),
        (CLEAN, {"header_row": 9}, "`header_row` is 9"),
        (CLEAN, {"skip_rows": [9]}, "`skip_rows` is 9"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {}, "cannot be unpacked"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", {}, "Save it as .xlsx"),
        (b"PK\x03\x04 cut short", {}, "cannot be unpacked"),
        (b"PK\x03\x04 [Content_Types].xml", {}, "not an xlsx workbook, or is damaged"),
        (b"PAR1\0 cut short", {}, "Parquet file is damaged"),
    ],
    ids=lambda value: str(value)[:20].encode("ascii", "ignore").hex()[:12],
)
def test_a_fault_is_named(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_a_long_cell_is_read(read):
    assert rows(read('a,b\n1,"' + "x" * 200_000 + '"\n')) == [[1, "x" * 200_000]]


def test_a_path_that_is_no_file(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match="Cannot read"):
            read_table(path)


def test_a_workbook_gives_the_values_of_the_text_file(workbook):
    frame = read_table(workbook(Data=[[], [None, *NAMES], *([None, *row] for row in ROWS)]))
    assert (list(frame), rows(frame)) == (NAMES, ROWS)


def test_numbers_stored_as_text_do_not_change_those_stored_as_numbers(workbook):
    path = workbook(Data=[["x", "y"], [1.234, "0,5"], ["1.234", "2,5"], ["#DIV/0!", 3]])
    assert rows(read_table(path)) == [[1.234, 0.5], [1234, 2.5], [None, 3]]


def test_the_sheet_with_the_table_is_found_or_named(workbook):
    path = workbook(Notes=[["Read me"], ["first"]], Data=[NAMES, *ROWS])
    with pytest.warns(DataWarning, match="sheet 'Data' was read"):
        assert rows(read_table(path)) == ROWS
    assert rows(read_table(path, sheet="notes")) == [["first"]]
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        read_table(path, sheet="Dat")


def test_parquet_types_and_a_saved_index(tmp_path):
    frame = pd.DataFrame(ROWS, columns=NAMES, index=[7, 3, 5])
    frame["count"] = frame["count"].map(decimal.Decimal)
    frame["seen"] = frame["seen"].dt.date
    frame.to_parquet(tmp_path / "t.parquet")
    found = read_table(tmp_path / "t.parquet")
    assert (list(found), rows(found)) == (NAMES, ROWS)


def test_read_table_takes_the_flags_as_parameters(tmp_path):
    text = "Trees\nid|größe|seen\n07|1,5|01/02/2024\n08|-999|03/02/2024\nsum|1,5|\n"
    (path := tmp_path / "trees.csv").write_bytes(text.encode("cp1252"))
    table = read_table(
        path, sep="|", encoding="cp1252", decimal=",", day_first=True, header_row=2, skip_rows=[5],
        missing=-999, categorical="id",
    )  # fmt: skip
    assert table.index.tolist() == [0, 1]
    assert table["id"].tolist() == ["07", "08"]
    np.testing.assert_array_equal(table["größe"], [1.5, np.nan])
    assert table["seen"].tolist() == [pd.Timestamp(2024, 2, 1), pd.Timestamp(2024, 2, 3)]


@pytest.mark.parametrize("gap", ["-999", "-999.0", "-9.99e2"])
def test_a_number_marks_a_gap_however_it_is_written(column, tmp_path, gap):
    assert column("1.5", "-999.0", "-999", "-999.00", missing=gap) == [1.5, None, None, None]
    assert column("1,5", "-999,0", missing=gap) == [1.5, None]
    assert column("a", "-999.0", "b", missing=gap) == ["a", None, "b"]
    stored = {"f": np.float32([1, -999]), "i": [1, -999], "c": pd.Categorical(["1", "-999"])}
    pd.DataFrame(stored).to_parquet(tmp_path / "t.parquet")
    assert rows(read_table(tmp_path / "t.parquet", missing=gap)) == [[1, 1, "1"], [None] * 3]


def test_na_among_words_is_a_gap_with_a_warning_or_a_category_by_a_flag(column):
    with pytest.warns(DataWarning, match="'NA' was read as missing in 'x'"):
        assert column("EU", "NA") == ["EU", None]
    assert column("EU", "NA", "") == ["EU", "NA", None]
    assert column("EU", "NA", "?", categorical="x") == ["EU", "NA", None]
    assert column("EU", "NA", categorical="x", missing="NA") == ["EU", None]
    assert column("1", "NA", categorical="x") == ["1", None]


@pytest.mark.parametrize("form", ["16-Mar-{}", "16/03/{}", "Mar 16, {}", "16.03.{} 10:00"])
def test_years_of_two_digits_keep_their_order(column, form):
    def years(*short, **options):
        return [day.year for day in column(*map(form.format, short), **options)]

    assert years(59, 72, 98) == [1959, 1972, 1998]
    assert years(20, 45, 65) == [2020, 2045, 2065]
    with pytest.raises(InputError, match=r"two centuries.*`last_year`"):
        years(20, 65)
    assert years(98, 12) == [1998, 2012]
    assert years(20, 45, last_year=1999) == [1920, 1945]


def test_a_wide_table_is_read_as_pandas_reads_it(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 5000))).add_prefix("g")
    frame = frame.mask(frame > 2).assign(g7="up", g2500="down")
    for sep, decimal_mark in (",", "."), (";", ","):
        frame.to_csv(tmp_path / "t.csv", sep=sep, decimal=decimal_mark, index=False)
        pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv"), frame, check_dtype=False)
