import csv
import errno
import io
import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from metricprop import InputError, MetricPropError
from metricprop._runtime.atomic import atomic_write
from metricprop.labelling.files import (
    ReadOptions,
    as_objects,
    from_arrow,
    open_table,
    read_table,
    write_table,
)

TEXT = st.text(st.sampled_from("ab é碧'\"\\,;|\t\n\r%{}?=@&<"), max_size=6).map("w{}z".format)
ROW = st.tuples(
    st.integers(-(10**9), 10**9),
    st.none() | st.floats(-1e12, 1e12).map(lambda x: float(f"{x:.12g}")),
    st.none() | TEXT,
    st.none() | st.booleans(),
    st.none() | st.dates(pd.Timestamp(1901, 1, 1).date(), pd.Timestamp(2200, 1, 1).date()),
)
FORMULAS = ["=1+1", "@SUM(A1)", "-2+3+cmd|' /C calc'!A0"]


def as_table(frame):
    return from_arrow(pa.Table.from_pandas(frame, preserve_index=False), ReadOptions())


def write_frame(frame, path):
    write_table(as_table(frame), {}, path)


def cells(frame):
    return [[None if pd.isna(v) else v for v in row] for row in frame.itertuples(index=False)]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".arff", ".xlsx", ".parquet"])
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(rows=st.lists(ROW, min_size=1, max_size=6))
def test_values_survive_a_round_trip(tmp_path_factory, suffix, rows):
    path = tmp_path_factory.mktemp("trip") / f"t{suffix}"
    frame = pd.DataFrame(rows, columns=["n", "x", "a text", "flag", "day"])
    frame["day"] = pd.to_datetime(frame["day"])
    write_frame(frame, path)
    found = read_table(path)
    if suffix == ".arff":  # It has no truth values.
        found["flag"] = found["flag"].astype(object).map({"True": True, "False": False})
    assert list(found) == list(frame)
    assert cells(found) == [
        [n, x, text and " ".join(text.split()), flag, day and pd.Timestamp(day)]
        for n, x, text, flag, day in rows
    ]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".arff", ".xlsx", ".parquet"])
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(rows=st.lists(st.lists(TEXT, min_size=2, max_size=2), min_size=1, max_size=4))
def test_text_survives_to_the_character(tmp_path_factory, suffix, rows):
    path = tmp_path_factory.mktemp("trip") / f"t{suffix}"
    write_frame(pd.DataFrame(rows, columns=["a", "b"]), path)
    assert (
        np.transpose([*map(as_objects, open_table(path, ReadOptions()).columns)]).tolist() == rows
    )


def test_codes_stay_text_and_numbers_become_numbers(tmp_path):
    (tmp_path / "in.csv").write_text("zip,card,n,x\n007,12345678901234567,3,1.50\n12,1,,2\n")
    table = open_table(tmp_path / "in.csv", ReadOptions())
    expected = [["007", "12345678901234567", 3, 1.5], ["12", "1", None, 2]]
    write_table(table, {}, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [list(row) for row in sheet.iter_rows(min_row=2, values_only=True)] == expected
    write_table(table, {}, tmp_path / "out.parquet")
    assert cells(pd.read_parquet(tmp_path / "out.parquet")) == expected


@pytest.mark.parametrize("suffix", [".csv", ".arff", ".xlsx"])
def test_a_list_is_written_in_full(tmp_path, suffix):
    write_frame(pd.DataFrame({"a": [np.arange(2000)] * 8, "b": 1}), tmp_path / f"t{suffix}")
    cell = read_table(tmp_path / f"t{suffix}")["a"][0]
    assert (json.loads(cell) if suffix == ".arff" else cell.tolist()) == [*range(2000)]


def test_repeated_text_is_nominal_in_arff(tmp_path):
    write_frame(pd.DataFrame({"a": ["y", "x", None] * 4}), tmp_path / "t.arff")
    assert "@attribute a {x,y}" in (tmp_path / "t.arff").read_text()


def test_text_never_becomes_a_formula_in_a_workbook(tmp_path):
    write_frame(pd.DataFrame({"=A1": [*FORMULAS, "#N/A"]}), tmp_path / "t.xlsx")
    column = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]
    assert [cell.value for cell in column] == ["=A1", *FORMULAS, "#N/A"]
    assert {cell.data_type for cell in column} == {"s"}


def test_text_that_could_run_in_csv_is_escaped_unless_it_came_as_csv(tmp_path):
    def written(table, **options):
        write_table(table, {}, stream := io.BytesIO(), **options)
        return [row[0] for row in csv.reader(stream.getvalue().decode().splitlines())]

    live, numbers = ["=name", *FORMULAS, "+B2", "-C3*2", "@home", " =1"], ["-1.5", "+3", "-2e-5"]
    escaped = [*("'" + text for text in live), *numbers]
    frame = pd.DataFrame({live[0]: live[1:] + numbers, "n": 1})
    assert written(as_table(frame)) == escaped
    assert written(as_table(frame), escape=False) == live + numbers
    frame.to_csv(tmp_path / "t.csv", index=False)
    table = open_table(tmp_path / "t.csv", ReadOptions())
    assert (written(table), written(table, escape=True)) == (live + numbers, escaped)
    write_table(table, {}, tmp_path / "o.csv", escape=True)
    assert pd.read_csv(tmp_path / "o.csv", header=None)[0].tolist() == escaped


def test_escaped_amounts_and_gaps_are_read_again():
    write_frame(pd.DataFrame({"cost": ["-$3", "-", "$4"], "n": 1}), "t.csv")
    np.testing.assert_array_equal(read_table("t.csv")["cost"], [-3, np.nan, 4])


def test_a_new_workbook_is_ready_to_sort_and_to_read():
    Path("t.csv").write_text("n;a long heading;remark\n1,5;1.200;" + "w" * 500 + "\nNA;3;x\n")
    write_table(open_table("t.csv", ReadOptions()), {}, "t.xlsx")
    sheet = openpyxl.load_workbook("t.xlsx").active
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:C3")
    assert 14 < sheet.column_dimensions["B"].width < sheet.column_dimensions["C"].width < 100
    assert [cell.value for cell in sheet["A"]] == ["n", 1.5, "NA"]
    assert sheet["B2"].value == "1.200"


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_no_room_for_the_draft_of_a_sheet_is_a_clear_error():
    script = """
import resource, pyarrow as pa
from metricprop.labelling.files import ReadOptions, from_arrow
from metricprop.labelling.files import write_table
resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))
for rows in (170, 200, 400, 5000):
    try:
        write_table(from_arrow(pa.table({"a": range(rows)}), ReadOptions()), {}, "t.xlsx")
    except OSError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout.count("Cannot write t.xlsx"), done.stderr) == (4, "")
    assert not list(Path().iterdir())


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    with pytest.raises(InputError, match="32,767 characters"):
        write_frame(pd.DataFrame({"a": ["x" * 40_000]}), tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r"Cannot write a \.xls table"):
        write_frame(pd.DataFrame({"a": [1]}), tmp_path / "t.xls")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old.csv").write_bytes(b"old")
    return tmp_path / "old.csv"


def write(path, then=lambda: None):
    with atomic_write(path) as stream:
        stream.write(b"new")
        then()


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(old):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write(old, interrupt)
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_a_process_killed_while_writing_leaves_the_old_file(old):
    script = (
        "import sys\nfrom metricprop._runtime.atomic import atomic_write\n"
        "with atomic_write(sys.argv[1]) as stream:\n"
        "    stream.write(b'new'); stream.flush(); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, old], **pipes) as child:
        assert child.stdout.readline()
        child.kill()
        child.wait()
    assert old.read_bytes() == b"old"


def test_a_full_disk_is_a_clear_error_and_keeps_the_old_file(old, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(MetricPropError, match=r"Cannot write .*old\.csv: the disk is full"):
        write(old)
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("suffix", [".csv", ".arff", ".xlsx", ".parquet"])
def test_every_format_reports_a_full_disk(tmp_path, suffix):
    (tmp_path / f"t{suffix}").symlink_to("/dev/full")
    with pytest.raises(MetricPropError, match="the disk is full"):
        write_frame(pd.DataFrame({"a": range(3000)}), tmp_path / f"t{suffix}")


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes and links")
def test_a_replaced_file_keeps_its_mode_and_its_links(old):
    old.chmod(0o600)
    link = old.with_name("link.csv")
    link.symlink_to(old)
    write(link)
    assert link.is_symlink()
    assert old.read_bytes() == b"new"
    assert stat.S_IMODE(old.stat().st_mode) == 0o600


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(MetricPropError, match="folder does not exist"):
        write(tmp_path / "absent" / "t.csv")
