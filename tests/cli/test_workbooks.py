"""Spreadsheets as people keep them, read and written."""

import datetime
import re
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.formula import ArrayFormula
from openpyxl.worksheet.table import Table

from metricprop import labelling

pytestmark = pytest.mark.filterwarnings("always::metricprop.DataWarning")

LABEL = "label in.xlsx -t kind -o out.xlsx"
SHEET = "xl/worksheets/sheet1.xml"
TRUTH = ["ash"] * 5 + ["elm"] * 5


def workbook(labels=(*TRUTH, *[None] * 10), top=1, left=1):
    book = openpyxl.Workbook()
    rows = [(9 * (row // 5 % 2) + row / 20, kind) for row, kind in enumerate(labels)]
    for number, row in enumerate([("x", "kind"), *rows], top):
        for column, value in enumerate(row, left):
            book.active.cell(number, column, value)
    return book, book.active


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def rewrite(changes):
    """Give in.xlsx what openpyxl cannot write."""
    parts = members("in.xlsx")
    with zipfile.ZipFile("in.xlsx", "w") as archive:
        for name in parts | changes:
            archive.writestr(name, changes.get(name, str)(parts.get(name, "")))


def written(column, **options):
    sheet = openpyxl.load_workbook("out.xlsx", **options).active
    return [cell.value for cell in sheet[column]]


def test_all_but_the_filled_and_added_cells_is_kept(run):
    book, sheet = workbook(top=3, left=2)
    sheet["A1"], sheet["B3"].font, sheet["B4"].number_format = "Survey", Font(bold=True), "0.000"
    sheet["D3"], sheet["A26"] = "twice", "Source: the field notes"
    for row in range(4, 24):
        sheet[f"D{row}"] = f"=2*B{row}"
    (other := book.create_sheet("Chart")).add_chart(chart := BarChart())
    chart.add_data(Reference(sheet, 2, 4, 2, 23))
    other["A1"] = "=1+1"
    book.save("in.xlsx")
    rewrite({SHEET: lambda xml: re.sub(r"<v ?/>|<v></v>", "<v>7</v>", xml)})
    run(LABEL)
    before, after = members("in.xlsx"), members("out.xlsx")
    assert {name for name in before if before[name] != after[name]} == {SHEET, "xl/workbook.xml"}
    assert written("C")[2:] == ["kind", *TRUTH * 2, None, None, None]
    assert written("D")[3:5] == ["=2*B4", "=2*B5"]
    assert written("D", data_only=True)[3:5] == [7, 7]
    assert written("F")[2:23] == ["kind_filled", *[False] * 10, *[True] * 10]
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert (sheet["A1"].value, sheet["A26"].value) == ("Survey", "Source: the field notes")
    assert (sheet["B3"].font.bold, sheet["B4"].number_format) == (True, "0.000")
    assert openpyxl.load_workbook("out.xlsx", read_only=True).active.max_column == 8
    run("label out.xlsx -t kind -o again.xlsx")
    assert pd.read_excel("again.xlsx").equals(pd.read_excel("out.xlsx"))


def test_a_workbook_that_would_lose_its_macros_or_its_formats_is_refused(run):
    workbook()[0].save("in.xlsx")
    plain, macros = (
        "openxmlformats-officedocument.spreadsheetml.sheet",
        "ms-excel.sheet.macroEnabled",
    )
    rewrite({"[Content_Types].xml": lambda xml: xml.replace(plain, macros)})
    assert "has macros" in run(LABEL, status=1).err
    run("label in.xlsx -t kind -o out.csv")
    assert pd.read_csv("out.csv")["kind"].tolist() == TRUTH * 2
    assert "Give it a header" in run("label in.xlsx -t 2 --header-row 0 -o out.xlsx", status=1).err


def test_cells_without_addresses(run):
    workbook()[0].save("in.xlsx")
    rewrite({SHEET: lambda xml: re.sub(r' r="\w+"', "", xml)})
    run(LABEL)
    assert written("B")[1:] == TRUTH * 2


def test_a_merged_label_counts_for_all_its_rows_and_an_empty_block_is_split(run):
    book, sheet = workbook()
    for block in ("B2:B6", "B7:B11", "B15:B18"):
        sheet.merge_cells(block)
    book.save("in.xlsx")
    said = run(LABEL).err
    assert "Merged cells, such as B" in said
    assert "10 labelled" in said
    assert written("B")[11:] == TRUTH
    merged = openpyxl.load_workbook("out.xlsx").active.merged_cells
    assert sorted(map(str, merged.ranges)) == ["B2:B6", "B7:B11"]
    assert pd.read_csv(run("label in.xlsx -t kind -o o.csv") and "o.csv").kind.tolist() == TRUTH * 2


def test_a_formula_without_a_value_is_no_empty_cell(run):
    book, sheet = workbook()
    sheet["A5"] = "=A4"
    book.save("in.xlsx")
    assert "Row 5, column 'x': a formula has no stored" in run(LABEL, status=1).err
    sheet["B15"] = "=B2"
    book.save("in.xlsx")
    assert "Row 15, column 'kind': a formula" in run(LABEL, status=1).err


def test_formulas_that_give_no_label_make_way_and_leave_no_reference(run):
    workbook((*TRUTH, "SHARED", "COPY", "ASH", *[None] * 7))[0].save("in.xlsx")
    formulas = {
        "SHARED": '<f t="shared" ref="B12:B14" si="0">IF(A12>0.58,"ash","")</f><v></v>',
        "COPY": '<f t="shared" si="0"/><v></v>',
        "ASH": '<f t="shared" si="0"/><v>ash</v>',
    }
    cell = r't="inlineStr"><is><t>([A-Z]+)</t></is>'
    entry = '<Override PartName="/xl/calcChain.xml" ContentType="application/xml"/></Types>'
    rewrite(
        {
            SHEET: lambda xml: re.sub(cell, lambda m: f't="str">{formulas[m[1]]}', xml),
            "xl/calcChain.xml": lambda _: '<calcChain><c r="B12" i="1"/></calcChain>',
            "[Content_Types].xml": lambda xml: xml.replace("</Types>", entry),
        }
    )
    run(LABEL)
    assert written("B", data_only=True)[1:] == TRUTH * 2
    assert written("B")[11:14] == ["ash", "ash", '=IF(A14>0.58,"ash","")']
    assert "calcChain" not in str(members("out.xlsx"))


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#N/A", "#WERT!", "Err:502"])
def test_an_error_is_a_gap_and_never_a_class(run, error):
    book, sheet = workbook()
    sheet["A3"] = sheet["B12"] = error
    book.save("in.xlsx")
    for flags in ([], ["--unlabeled", "-"]):
        assert "10 labelled in 2 classes" in run(LABEL, *flags).err
        assert (written("A")[2], written("B")[11]) == (error, "ash")


def test_hidden_rows_are_named_and_stay_hidden(run):
    book, sheet = workbook()
    sheet.row_dimensions[13].hidden = True
    book.save("in.xlsx")
    assert "Hidden rows were read like the others: 1, first row 13" in run(LABEL).err
    assert openpyxl.load_workbook("out.xlsx").active.row_dimensions[13].hidden
    assert "Skipped 1 row." in run(LABEL, "--skip-row=13").err
    assert written("B")[12] is None


def test_labels_that_a_spreadsheet_made_dates_are_filled_in_as_dates(run):
    days = [datetime.datetime(2024, 1, 2)] * 5 + [datetime.datetime(2024, 3, 4)] * 5
    workbook((*days, *[None] * 10))[0].save("in.xlsx")
    run(LABEL)
    assert written("B")[1:] == days * 2


def test_a_review_speaks_of_the_rows_as_the_workbook_numbers_them(run):
    book, sheet = workbook(top=101)
    book.save("in.xlsx")
    run("review in.xlsx -t kind -o out.xlsx")
    cited = re.findall(r"[Rr]ow (\d+)", " ".join(filter(None, written("G"))))
    assert cited
    assert all(sheet[f"B{row}"].value in TRUTH for row in cited)


@pytest.mark.parametrize("text", ["a_x0010_b", "_x000D_", "_x005F_x0041_", "a\x01\x1b\rb", "\x0b"])
def test_text_that_looks_like_an_escape_or_needs_one(run, text):
    labels = [f"<{text}>"] * 5 + ["elm"] * 5
    frame = pd.DataFrame({"x": [0] * 5 + [9] * 5 + [0], "kind": [*labels, None]})
    frame.to_csv("in.csv", index=False, lineterminator="\r\n")
    run("review in.csv -t kind -o in.xlsx")
    run(LABEL)
    run("label out.xlsx -t kind -o out.csv")
    assert pd.read_csv(Path("out.csv")).kind.tolist() == [*labels, labels[0]]


def test_a_filter_covers_the_added_columns(run):
    book, sheet = workbook(top=2)
    sheet["F1"], sheet.auto_filter.ref = "A title far to the right", "A2:B22"
    book.save("in.xlsx")
    run(LABEL)
    assert openpyxl.load_workbook("out.xlsx").active.auto_filter.ref == "A2:F22"
    assert "!$A$2:$F$22<" in members("out.xlsx")["xl/workbook.xml"]


def test_a_table_grows_or_is_named(run):
    book, sheet = workbook(left=2)
    sheet.add_table(Table(displayName="Stand", ref="B1:C21"))
    book.save("in.xlsx")
    run(LABEL)
    table = openpyxl.load_workbook("out.xlsx").active.tables["Stand"]
    assert (table.ref, table.autoFilter.ref) == ("B1:G21", "B1:G21")
    added = "confidence", "filled", "filled_with", "checksum"
    assert table.column_names == ["x", "kind", *(f"kind_{name}" for name in added)]
    assert len({column.id for column in table.tableColumns}) == 6
    sheet["F3"] = "an aside"
    book.save("in.xlsx")
    assert "table 'Stand' cannot grow" in run(LABEL, status=1).err


def save_computed(book):
    """Save in.xlsx with the value 7 stored for each formula."""
    book.save("in.xlsx")
    sheets = [name for name in members("in.xlsx") if name.startswith("xl/worksheets/sheet")]
    rewrite(dict.fromkeys(sheets, lambda xml: re.sub(r"<v ?/>|<v></v>", "<v>7</v>", xml)))


def test_just_the_values_that_depend_on_a_filled_cell_are_removed(run):
    stale = [
        "=A2+1", "=COUNTA('My data'!B:B)", "='My data'!$B$15", "=COUNTA(Labels)",
        "=COUNTA(Stand[kind])", "=COUNTA(Stand[[x]:[kind]])", '=INDIRECT("B"&15)',
        "=SUM('My data'!15:15)", "=COUNTA('My data'!D2:D9)", "=C2",
    ]  # fmt: skip
    fresh = [
        "=SUM('My data'!A:A)", "='My data'!B2", "=SUM(Sizes)", "=SUM(Stand[x])", "=B1*2",
        '="see A1"', "=IF(TRUE,LOG10(5),0)",
    ]  # fmt: skip
    book, sheet = workbook()
    sheet.title, other = "My data", book.create_sheet("Sums")
    sheet.add_table(Table(displayName="Stand", ref="A1:B21"))
    for name, column in {"Sizes": "$A$2:$A$21", "Labels": "$B$2:$B$21"}.items():
        book.defined_names[name] = DefinedName(name, attr_text=f"'My data'!{column}")
    for column, formulas in enumerate([stale, fresh], 1):
        for row, formula in enumerate(formulas, 1):
            other.cell(row, column, formula)
    other["C1"], other["C2"] = ArrayFormula("C1:C2", "=LEN('My data'!B14:B15)"), 7
    save_computed(book)
    run(LABEL)
    stored = openpyxl.load_workbook("out.xlsx", data_only=True)["Sums"]
    assert {cell.value for cell in stored["A"] + stored["C"]} == {None}
    assert [cell.value for cell in stored["B"][: len(fresh)]] == [7] * len(fresh)
    assert [cell.value for cell in openpyxl.load_workbook("out.xlsx")["Sums"]["A"]] == stale


def test_just_the_columns_that_are_computed_from_the_target_are_left_out():
    book, sheet = workbook()
    sheet["C1"], sheet["D1"], sheet["E1"] = "letters", "twice", "square"
    for row in range(2, 22):
        sheet[f"C{row}"], sheet[f"D{row}"] = f"=LEN(B{row})", f"=2*C{row}"
        sheet[f"E{row}"] = f"=A{row}^2"
    save_computed(book)
    labelling.label("in.xlsx", target="kind", output="out.xlsx")
    for path in ("in.xlsx", "out.xlsx"):
        with pytest.warns(UserWarning, match="'twice' may be computed from 'kind'"):
            assert [*labelling.read(path, target="kind").X] == ["x", "square"]
    assert "twice" in labelling.read("in.xlsx", target="kind", columns={"twice": "number"}).X
