import csv
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import minmax_scale

import metricprop as mp
from metricprop._cli import app
from metricprop.labelling.files import ReadOptions, open_table, read_table, write_table
from metricprop.model_selection import LabeledKFold

pytestmark = pytest.mark.filterwarnings("always::metricprop.DataWarning")

TRUTH = ["oak", "élm"] * 20
ADDED = "confidence", "filled", "filled_with", "checksum"
HEADER = ["code", "height", "soil", "remark", "Species"]
COMMAND = [sys.executable, "-m", "metricprop"]
POSIX = pytest.mark.skipif(sys.platform == "win32", reason="needs signals")


def trees(classes=("oak", "élm"), gap=""):
    rng = np.random.default_rng(0)
    return [
        [
            f"{i % 4:03}",
            f"{5 + 10 * (i % 2) + rng.normal():.1f}0",
            str(rng.choice(["clay", "sand, wet"])),
            ' "tall"\nand old ' if i == 3 else "",
            classes[i % 2] if i < 16 else gap,
        ]
        for i in range(40)
    ]


def save(rows, name="trees.csv", header=HEADER, encoding="utf-8", **dialect):
    with Path(name).open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows([header, *rows])


def parse(text, **dialect):
    return list(csv.reader(io.StringIO(text, newline=""), **dialect))


def column(text, name):
    header, *rows = parse(text)
    return [row[header.index(name)] for row in rows]


@pytest.fixture
def run(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(trees())
    return run


def test_label_keeps_every_cell_and_fills_the_gaps(run):
    result = run("label trees.csv --target species")
    header, *rows = parse(result.out)
    assert header == [*HEADER, *(f"Species_{kind}" for kind in ADDED)]
    assert [row[:4] for row in rows] == [row[:4] for row in trees()]
    assert [row[4] for row in rows] == TRUTH
    assert [row[6] for row in rows] == ["False"] * 16 + ["True"] * 24
    assert {row[5] for row in rows[:16]} == {"1"}
    assert all(0.5 < float(row[5]) <= 1 for row in rows[16:])
    assert "Filled in 24 labels" in result.err
    assert run("label trees.csv -t species --quiet").err == ""


def test_label_agrees_with_the_library(run):
    out = run("label trees.csv -t Species --recipe isd-l2 --set loss__lam=10 --drop remark").out
    frame = pd.read_csv("trees.csv").drop(columns="remark")
    model = mp.recipe("isd-l2", loss__lam=10).fit(frame.iloc[:, :-1], frame["Species"])
    assert column(out, "Species") == model.transduction_.tolist()
    confidence = np.array(column(out, "Species_confidence"), float)
    np.testing.assert_allclose(confidence[16:], model.review()["confidence"][16:], atol=1e-4)


@pytest.mark.parametrize("first", [".csv", ".tsv", ".arff", ".xlsx", ".parquet"])
@pytest.mark.parametrize("second", [".csv", ".arff", ".xlsx", ".parquet"])
def test_any_format_to_any_other(run, first, second):
    write_table(open_table("trees.csv", ReadOptions()), {}, f"in{first}")
    run(f"label in{first} -t species -o out{second} --recipe euclidean --drop code,soil")
    out = read_table(f"out{second}")
    assert out["Species"].tolist() == TRUTH
    assert out["height"].tolist() == [float(row[1]) for row in trees()]


@pytest.mark.parametrize("classes", [("01", "1"), ("1.10", "1.1"), ("1.0", "2.0"), ("+", "-")])
def test_a_filled_label_is_spelled_as_the_given_ones(run, classes):
    save(trees(classes))
    result = run("label trees.csv -t species -q")
    assert (column(result.out, "Species"), result.err) == ([*classes] * 20, "")


def test_labels_keep_their_type_in_a_workbook_and_text_stays_text(run):
    book = openpyxl.Workbook()
    book.active.append(HEADER)
    for row in trees((1, 2), None):
        book.active.append([row[0], float(row[1]), *row[2:]])
    book.active["D2"] = "=1+1"
    book.active["D2"].data_type = "s"
    book.save("in.xlsx")
    run("label in.xlsx -t species -o out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [cell.value for cell in sheet["E"]][1:] == [1, 2] * 20
    assert (sheet["A2"].value, sheet["D2"].value, sheet["D2"].data_type) == ("000", "=1+1", "s")
    assert column(run("label in.xlsx -t species --escape-formulas").out, "remark")[0] == "'=1+1"


def test_a_european_file_gives_the_same_result_in_its_own_style(run):
    clean = run("label trees.csv -t species").out
    rows = [[row[0], row[1].replace(".", ","), *row[2:]] for row in trees()]
    save(rows, encoding="cp1252", delimiter=";")
    run("label trees.csv -t species -o out.csv")
    text = Path("out.csv").read_bytes().decode("cp1252")
    assert text.startswith("code;")
    found = parse(text, delimiter=";")[1:]
    assert [row[:4] for row in found] == [row[:4] for row in rows]
    confidence = [value.replace(".", ",") for value in column(clean, "Species_confidence")]
    assert [row[5] for row in found] == confidence


def test_rows_and_columns_that_are_not_data_are_kept(run):
    rows = [[i, *row] for i, row in enumerate(trees())] + [["Total", "", "400", "", "", ""]]
    save(rows, header=["", *HEADER])
    header, *found = parse(run("label trees.csv -t species").out)
    assert header[:6] == ["", *HEADER]
    assert found[-1] == ["Total", "", "400", "", "", "", "", "False", "", ""]
    assert [row[5] for row in found[:-1]] == TRUTH


def test_an_earlier_result_is_kept_but_not_learned_from(run):
    run("label trees.csv -t species -o out.csv")
    result = run("label out.csv -t species")
    assert "4 columns to learn from" in result.err
    assert result.out == Path("out.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("marker", ["-1", "unknown", "none"])
def test_a_likely_marker_needs_the_flag(run, marker):
    save(trees(gap=marker))
    flag = "--unlabeled=-1" if marker == "-1" else f"--unlabeled {marker}"
    assert flag in run("label trees.csv -t species", status=1).err
    assert column(run("label trees.csv -t species --unlabeled", marker).out, "Species") == TRUTH


def test_a_flag_says_whether_na_is_a_class(run):
    save(trees(gap="NA"))
    assert "--unlabeled ''" in run("label trees.csv -t species", status=1).err
    assert column(run("label trees.csv -t species --unlabeled NA").out, "Species") == TRUTH
    assert column(run("label trees.csv -t species --unlabeled", "").out, "Species")[-1] == "NA"


def test_labels_that_differ_only_in_case_are_one_class_unless_they_are_codes(run):
    rows = trees()
    rows[0][4] = "Oak"
    save(rows)
    done = run("label trees.csv -t species")
    assert "'Oak' and 'oak' were read as one class" in done.err
    assert "--column y=code" in done.err
    assert done.out.count(",Oak,") == 1
    assert "'Oak'" in run("label trees.csv -t species --column y=code").err  # a class of one row


def test_infinity_is_named_by_its_row_in_the_file(run):
    rows = trees()
    rows[1][1] = "-inf"
    save(rows)
    assert "Row 3, column 'height' is infinite" in run("label trees.csv -t species", status=1).err
    assert column(run("label trees.csv -t species --missing=-inf").out, "height")[1] == "-inf"


def test_standard_input(run, monkeypatch):
    expected = run("label trees.csv -t species").out
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("trees.csv").read_bytes())))
    assert run("label - -t species -o -").out == expected


def test_predict_matches_columns_by_name_and_keeps_their_types(run):
    assert run("fit trees.csv -t species -o m.model --categorical code").out == ""
    rows = [["x", "clay", "15.2", "001", ""], ["y", "peat", "4.9", "000", ""]]
    save(rows, "new.csv", ["extra", "SOIL", "Height", "code", "remark"])
    result = run("predict m.model new.csv")
    assert [row[:6] for row in parse(result.out)[1:]] == [[*rows[0], "élm"], [*rows[1], "oak"]]
    assert result.err.count("has not seen") == 1
    assert "'peat'" in result.err
    save([row[:3] for row in rows], "new.csv", ["extra", "soil", "height"])
    assert "lacks the column 'code'" in run("predict m.model new.csv", status=1).err


def test_predict_with_a_model_that_was_fitted_on_an_array(run):
    mp.MetricPropagation().fit([[0], [1], [2], [8], [9], [10]], [5, 5, 5, 7, 7, 7]).save("m")
    save([[1], [9]], "new.csv", ["x"])
    assert column(run("predict m new.csv").out, "prediction") == ["5", "7"]


def test_evaluate_counts_what_scikit_learn_counts(run):
    rng = np.random.default_rng(1)
    y = np.where(np.arange(80) < 60, np.arange(80) % 2, np.nan)
    X = rng.normal(size=(80, 3)) + [1, 0, 0] * np.nan_to_num(y)[:, None]
    pd.DataFrame(X, columns=[*"abc"]).assign(y=y).to_csv("t.csv", index=False)
    ours = theirs = 0
    for train, test in LabeledKFold(3).split(X, y):
        known, scaled = train[~np.isnan(y[train])], minmax_scale(X)
        guess = KNeighborsClassifier(5).fit(scaled[known], y[known]).predict(scaled[test])
        theirs += (guess != y[test]).sum()
        model = mp.recipe("isd-l2").fit(X, np.where(np.isin(np.arange(80), test), np.nan, y))
        ours += (model.transduction_[test] != y[test]).sum()
    line = "evaluate t.csv -t y --folds 3 --recipe isd-l2"
    result = json.loads(run(line, "--json").out)
    assert (result["model"]["wrong"], result["euclidean"]["wrong"]) == (ours, theirs)
    assert result["model"]["error"] == ours / 60
    lines = run(line).out.splitlines()
    assert lines[1].split()[:2] == ["isd-l2", f"{ours / 60:.3f}"]
    assert lines[2].split()[:3] == ["Euclidean", "5-NN", f"{theirs / 60:.3f}"]


def test_demo_prints_both_errors_and_the_parts(run):
    lines = run("demo --labeled 0.1").out.splitlines()
    errors = {line.split()[0]: int(line.split()[-3]) for line in lines[4:6]}
    assert set(errors) == {"default", "Euclidean"}
    assert 0 < min(errors.values()) <= max(errors.values()) < 0.15 * 1618
    assert lines[-1].startswith("Parts: pilot 'kernel'")


def test_an_input_is_replaced_only_on_request(run):
    before = Path("trees.csv").read_bytes()
    run("fit trees.csv -t species -o m.csv")
    os.link("trees.csv", "alias.csv")
    for line in (
        "label trees.csv -t species -o ./trees.csv",
        "label trees.csv -t species -o alias.csv",
        "fit trees.csv -t species -o trees.csv",
        "predict m.csv trees.csv -o m.csv",
    ):
        assert "--force" in run(line, status=1).err
    assert Path("trees.csv").read_bytes() == before
    run("label trees.csv -t species -o trees.csv --force")
    assert read_table("trees.csv")["Species"].tolist() == TRUTH
    run("label trees.csv -t species -o t.xlsx")
    assert "other sheets" in run("label t.xlsx -t species -o t.xlsx --force", status=1).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("label absent.csv -t species", "Cannot read absent.csv"),
        ("label trees.csv -t specis", "Did you mean 'Species'?"),
        ("label trees.csv -t oak", "no column 'oak'"),
        ("label trees.csv -t height", "like a measurement"),
        ("label trees.csv -t remark", "only the label"),
        ("label trees.csv -t species --drop sol", "Did you mean 'soil'?"),
        ("label trees.csv -t species --drop code,height,soil,remark", "no column to learn from"),
        ("label trees.csv -t species --recipe isd", "Did you mean"),
        ("label trees.csv -t species --set lam", "NAME=VALUE"),
        ("label trees.csv -t species --set loss__lan=1", "Did you mean 'lam'?"),
        ("label trees.csv -t species --set loss__lam=much", "lam must be"),
        ("label trees.csv -t species --set loss=[1]", "loss must be"),
        ("label trees.csv -t species --set random_state=x", "--seed"),
        ("label trees.csv -t species --set unlabeled=x", "--unlabeled"),
        ("label trees.csv -t species --seed -1", "--seed must be"),
        ("label trees.csv -t species --jobs 0", "n_jobs"),
        ("label trees.csv -t species -o out.json", "Cannot write a .json table"),
        ("label trees.csv -t species -o absent/out.csv", "no folder absent"),
        ("label trees.csv -t species -o .", "names the folder"),
        ("fit trees.csv -t species -o -", "file name"),
        ("predict trees.csv trees.csv", "not a metricprop model"),
        ("evaluate trees.csv -t species --folds 17", "only 16 rows have a label"),
    ],
)
def test_a_mistake_is_one_message_and_status_1(run, line, message):
    result = run(line, status=1)
    assert result.out == ""
    assert result.err.splitlines()[-1].startswith("Error: ")
    assert message in result.err


def test_wrong_usage_is_status_2(run):
    assert "--target" in run("label trees.csv", status=2).err
    assert run("--version").out == f"metricprop {mp.__version__}\n"


def test_a_files_text_cannot_command_the_terminal(run):
    save(trees(), header=["\x1b]0;title\x07", *HEADER[1:]])
    assert "\x1b" not in run("label trees.csv -t nothing", status=1).err


def test_the_manual_lists_every_flag():
    import typer

    manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")
    commands = typer.main.get_command(app).commands
    for name in ("demo", "label", "review", "evaluate", "fit", "predict"):
        flags = {flag for p in commands[name].params for flag in p.opts if flag.startswith("--")}
        assert {flag for flag in flags if f"`{flag}" not in manual} == set()


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "label", "--help"], capture_output=True
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert done.returncode == 0
    assert "typer" in loaded
    assert not loaded & {"numba", "cvxpy", "matplotlib", "pandas", "sklearn"}


@POSIX
def test_a_closed_pipe_ends_quietly(run, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    # Closing flushes once more, as Python does when it exits, and must not fail either.
    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert run("label trees.csv -t species", status=141).err == ""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_behind_standard_output(run, monkeypatch):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert "the disk is full" in run("label trees.csv -t species", status=1).err


@POSIX
def test_ctrl_c_ends_quietly_and_keeps_the_old_output(run, monkeypatch):
    Path("out.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", lambda descriptor: signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert run("label trees.csv -t species -o out.csv --force", status=130).err == ""
    finally:
        signal.signal(signal.SIGINT, previous)
    assert Path("out.csv").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["out.csv", "trees.csv"]
