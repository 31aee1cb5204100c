"""What people typed, and the files that they made, outlast every run."""

import os
import shutil
import stat
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings, strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import metricprop as mp
from metricprop import labelling
from metricprop.labelling.files import _formats as write_module

pytestmark = pytest.mark.filterwarnings("ignore::metricprop.DataWarning")

CLASSES = ["ash", "elm", "oak"]


def trees(count=45, classes=CLASSES, gap=None):
    code = np.arange(count) % len(classes)
    kind = pd.Series(np.array(classes, object)[code]).where(np.arange(count) < 24, gap)
    height = (6 * code + np.random.default_rng(0).normal(size=count)).round(3)
    return pd.DataFrame({"height": height, "kind": kind})


def read(path):
    reader = pd.read_excel if str(path).endswith(".xlsx") else pd.read_csv
    return reader(path, dtype=object, keep_default_na=False)


def save(table, path):
    (table.to_excel if str(path).endswith(".xlsx") else table.to_csv)(path, index=False)


def label(path="in.csv", output="out.csv", **arguments):
    return labelling.label(path, target="kind", output=output, **arguments)


@pytest.fixture(autouse=True)
def _table(_own_folder):
    save(trees(), "in.csv")


class Rounds(RuleBasedStateMachine):
    """A person works in the latest sheet, and keeps a list of the labels that they gave."""

    @initialize(suffix=st.sampled_from([".csv", ".xlsx"]))
    def begin(self, suffix):
        self.suffix, self.path, table = suffix, Path(f"0{suffix}"), trees(36)
        for old in Path().glob("[0-9]*"):
            old.unlink()
        self.given = table["kind"].dropna().to_dict()
        save(table.assign(id=table.index), self.path)

    def edit(self, change):
        save(change(read(self.path)), self.path)

    @rule(task=st.sampled_from(["review", "label"]), in_place=st.booleans())
    def run(self, task, in_place):
        in_place &= self.suffix == ".csv"
        output = self.path if in_place else Path(f"{int(self.path.stem) + 1}{self.suffix}")
        getattr(labelling, task)(self.path, target="kind", drop="id", output=output, force=in_place)
        self.path = output

    @rule(row=st.integers(20, 35), name=st.sampled_from([*CLASSES, "yew"]))
    def type_a_label(self, row, name):
        sheet = read(self.path)
        sheet.loc[sheet["id"].astype(int) == row, "kind"] = self.given[row] = name
        if "kind_filled_with" in sheet:  # our own guess is confirmed by clearing its mark
            same = (sheet["id"].astype(int) == row) & (sheet["kind_filled_with"] == name)
            sheet.loc[same, "kind_filled"] = ""
        save(sheet, self.path)

    @rule(seed=st.integers(0, 9))
    def sort(self, seed):
        self.edit(lambda sheet: sheet.sample(frac=1, random_state=seed))

    @rule(height=st.integers(-3, 15))
    def add_a_row(self, height):
        self.edit(lambda s: pd.concat([s, pd.DataFrame({"height": [height], "id": [len(s)]})]))

    @rule(task=st.sampled_from(["review", "label"]))
    def run_the_first_step_again_by_mistake(self, task):
        first, before = Path(f"0{self.suffix}"), self.path.read_bytes()
        try:
            getattr(labelling, task)(first, target="kind", drop="id", output=self.path)
        except mp.InputError:
            assert self.path.read_bytes() == before

    @invariant()
    def exactly_the_given_labels_count(self):
        data = labelling.read(self.path, target="kind")
        ids = read(self.path)["id"].astype(int).to_numpy()
        assert data.y.set_axis(ids).dropna().to_dict() == self.given
        assert {*data.X} == {"height", "id"}


def test_no_round_loses_a_typed_label():
    run_state_machine_as_test(Rounds, settings=settings(max_examples=12, stateful_step_count=14))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".arff"])
def test_our_own_output_is_replaced_until_somebody_changes_it(suffix):
    output = Path(f"out{suffix}")
    label(output=output)
    save(trees(48), "more.csv")
    label("more.csv", output)
    assert len(mp.read_table(output)) == 48
    times, edited = output.stat(), output.read_bytes() + b"\n"
    output.write_bytes(edited)
    os.utime(output, ns=(times.st_atime_ns, times.st_mtime_ns))  # as a tool that syncs files would
    with pytest.raises(mp.InputError, match="changed since"):
        label(output=output)
    assert output.read_bytes() == edited
    label(output=output, force=True)
    assert len(mp.read_table(output)) == 45


@pytest.mark.parametrize(
    "line",
    [
        "label in.csv -t kind -o mine.csv",
        "review in.csv -t kind -o mine.csv",
        "review in.csv -t kind --html mine.html",
        "fit in.csv -t kind -o mine.csv",
        "predict model in.csv -o mine.csv",
    ],
)
def test_a_file_that_looks_like_ours_is_replaced_only_by_force(run, line):
    labelling.fit("in.csv", target="kind", output="model")
    mine = Path(line.split()[-1])
    mine.write_text(text := "<title>Review of ,prediction,confidence\n1,cat,0.9\n")
    assert "--force" in run(line, status=1).err
    assert mine.read_text() == text
    run(line, "--force")
    run(line)


def test_an_edit_during_the_fit_is_noticed(monkeypatch):
    fit = mp.MetricPropagation.fit

    def edit_and_fit(*arguments, **named):
        Path("out.csv").write_text("mine")
        return fit(*arguments, **named)

    monkeypatch.setattr(mp.MetricPropagation, "fit", edit_and_fit)
    with pytest.raises(mp.InputError, match="changed since"):
        label()


def test_the_only_copy_of_a_table_is_not_ours():
    shutil.copy("in.csv", "other.csv")
    label(output="in.csv", force=True)
    with pytest.raises(mp.InputError, match=r"did not write it from other\.csv"):
        label("other.csv", "in.csv")


@pytest.fixture
def parts():
    Path("parts").mkdir()
    trees().to_parquet("parts/a.parquet")


@pytest.mark.parametrize("name", ["a.parquet", "mine.parquet", "more/b.parquet"])
def test_a_file_that_was_put_in_our_folder_needs_force(parts, name):
    label("parts", "out")
    Path("out/more").mkdir()
    trees(30).to_parquet(f"out/{name}")
    with pytest.raises(mp.InputError, match=Path(name).name):
        label("parts", "out")
    assert len(pd.read_parquet(f"out/{name}")) == 30


def test_force_replaces_what_spark_wrote(parts):
    shutil.copytree("parts", "out")
    for name in ("_SUCCESS", "._SUCCESS.crc", ".a.parquet.crc", "_common_metadata"):
        Path("out", name).write_bytes(b"crc")
    label("parts", "out", force=True)
    assert sorted(path.name for path in Path("out").iterdir()) == ["_SUCCESS", "a.parquet"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes")
def test_what_is_replaced_keeps_its_permissions(parts):
    label("parts", "out")
    label()
    modes = {"out": 0o710, "out/a.parquet": 0o640, "out.csv": 0o600}
    for name, mode in modes.items():
        Path(name).chmod(mode)
    label("parts", "out")
    label()
    assert {name: stat.S_IMODE(Path(name).stat().st_mode) for name in modes} == modes


def test_a_correction_in_a_folder_counts(parts):
    label("parts", "first")
    table = pd.read_parquet("first/a.parquet")
    table.loc[30, "kind"] = "yew"
    table.to_parquet("first/a.parquet")
    label("first", "second")
    assert pd.read_parquet("second").loc[30, ["kind", "kind_filled"]].tolist() == ["yew", False]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_corrected_amount_counts(suffix):
    table = trees()
    save(table.assign(kind=(2 * table["height"]).where(table["kind"].notna())), "in.csv")
    label(output=f"out{suffix}", task="regression")
    sheet = read(f"out{suffix}")
    sheet.loc[30, "kind"] = 77
    save(sheet, f"out{suffix}")
    y = labelling.read(f"out{suffix}", target="kind", task="regression").y
    assert (y.count(), y.iloc[30]) == (25, 77)


def test_guesses_that_cannot_be_told_from_corrections_are_refused():
    label()
    save(read("out.csv").drop(columns=["kind_filled_with", "kind_checksum"]), "old.csv")
    with pytest.raises(mp.InputError, match="such as row 26, clear the mark"):
        label("old.csv", "new.csv")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("row", [3, 30])
def test_what_is_typed_in_any_of_our_columns_is_kept_or_refused(suffix, row):
    label()
    labelling.review("out.csv", target="kind", output=f"1{suffix}")
    ours = read(f"1{suffix}").columns[2:]
    assert len(ours) == 8
    for name in ours:
        sheet = read(f"1{suffix}")
        sheet.loc[row, name] = f"{sheet.loc[row, name]} yew" if name == "kind_reason" else "yew"
        save(sheet, f"2{suffix}")
        if name in ("kind_review", "kind_reason"):
            assert "yew" in labelling.review(f"2{suffix}", target="kind").table()[name][row]
            continue
        with pytest.raises(mp.InputError, match=f"Row {row + 2} has 'yew' typed in '{name}'"):
            labelling.review(f"2{suffix}", target="kind")


@pytest.mark.parametrize("words", [("SANT", "FALSKT"), ("DOĞRU", "YANLIŞ"), ("1", "0")])
@pytest.mark.parametrize("dropped", [[], ["kind_checksum"], ["kind_filled_with"]])
def test_a_spreadsheet_s_own_spelling_is_not_typing(words, dropped):
    label()
    sheet = read("out.csv").drop(columns=dropped)
    sheet["kind_filled"] = np.where(sheet["kind_filled"] == "True", *words)
    sheet["kind_confidence"] = [f"{float(c):.0%}" for c in sheet["kind_confidence"]]
    sheet.loc[30, "kind_filled"] = words[1]
    save(sheet, "1.csv")
    assert labelling.read("1.csv", target="kind").y.count() == 25


def test_a_table_that_is_saved_during_a_run_in_place_is_kept(monkeypatch):
    lines = write_module.edited_lines

    def save_and_write(*arguments):
        save(trees(50), "in.csv")
        return lines(*arguments)

    monkeypatch.setattr(write_module, "edited_lines", save_and_write)
    with pytest.raises(mp.InputError, match="changed during this run"):
        label(output="in.csv", force=True)
    assert read("in.csv").shape == (50, 2)


def test_na_is_no_label_only_if_it_is_no_number_either():
    table = trees(gap="NA")
    save(table, "in.csv")
    with pytest.raises(mp.InputError, match=r"'NA'.*could be a class"):
        label()
    table.assign(girth=table["height"].where(table.index > 0)).to_csv("in.csv", na_rep="NA")
    assert labelling.read("in.csv", target="kind").y.count() == 24


def test_a_refusal_lists_the_problems_of_the_target_and_of_the_features():
    save(trees(gap="TBD").assign(day="01/02/2024", size="1,234"), "in.xlsx")
    with pytest.raises(mp.InputError, match=r"(?s)'TBD'.*'day'.*'size'"):
        label("in.xlsx")


def test_a_checked_label_is_not_asked_about_again():
    table = trees()
    table.loc[3, "kind"] = "oak"
    save(table, "in.csv")
    labelling.review("in.csv", target="kind", output="1.csv", suggest=2)
    sheet = read("1.csv")
    asked = sheet.index[sheet["kind_review"] == "label next"][0]
    assert sheet["kind_review"][3] == "check label"
    sheet.loc[[3, asked], "kind_review"] = "checked", "felled"
    sheet.loc[3, "kind_reason"] = "I went and looked"
    save(sheet, "1.csv")
    for number in (1, 2):
        labelling.review(f"{number}.csv", target="kind", output=f"{number + 1}.csv", suggest=2)
    sheet = read("3.csv")
    assert sheet.loc[[3, asked], "kind_review"].tolist() == ["checked", "felled"]
    assert sheet.loc[3, ["kind_order", "kind_reason"]].tolist() == ["", "I went and looked"]
    assert (sheet["kind_review"] == "label next").sum() == 2


def test_a_checked_guess_is_given():
    label()
    labelling.review("out.csv", target="kind", output="1.csv")
    sheet = read("1.csv")
    sheet.loc[30, "kind_review"] = "Checked"
    save(sheet, "1.csv")
    assert labelling.read("1.csv", target="kind").y.count() == 25


def test_label_after_review_has_one_confidence():
    labelling.review("in.csv", target="kind", output="1.csv")
    table = label("1.csv").table()
    assert [name for name in table if "confidence" in name] == ["kind_confidence"]
    assert (table["kind_confidence"][:24] == 1).all()


@pytest.mark.parametrize("kept", [["review", "guess"], ["guess"], ["order", "review"]])
def test_what_is_left_of_a_review_is_no_feature(kept):
    table = labelling.review("in.csv", target="kind").table()
    save(table[["height", "kind", *(f"kind_{name}" for name in kept)]], "1.csv")
    assert [*labelling.read("1.csv", target="kind").X] == ["height"]


@pytest.mark.parametrize(
    ("classes", "gap", "doubtful", "as_class"),
    [
        (["EU", "NA", "AS"], None, "NA", ""),
        (["EU", "N/A", "AS"], "?", "N/A", "?"),
        (["ash", "TBD", "oak"], None, "TBD", ""),
        ([0, 1], -1, "-1", ""),
        (["ash", "oak"], "unknown", "unknown", ""),
    ],
)
def test_a_class_that_could_be_a_marker_is_refused_until_it_is_settled(
    classes, gap, doubtful, as_class
):
    save(trees(classes=classes, gap=gap), "in.csv")
    with pytest.raises(mp.InputError, match=f"`unlabeled='{doubtful}'`") as refusal:
        label()
    assert f"`unlabeled='{as_class}'`" in str(refusal.value)
    before = read("in.csv")["kind"]
    label(unlabeled=as_class)
    assert (read("out.csv")["kind"][before == doubtful] == doubtful).all()
    label(unlabeled=[doubtful, as_class])
    assert doubtful not in {*read("out.csv")["kind"]}


def test_a_class_named_na_outlasts_a_second_run():
    save(trees(classes=["EU", "NA", "AS"]), "in.csv")
    label(unlabeled="")
    with pytest.raises(mp.InputError, match="could be a class"):
        label("out.csv", "again.csv")


def test_the_model_and_the_page_say_that_they_hold_the_table(run):
    assert "holds the rows' values" in run("fit in.csv -t kind -o model").err
    assert "page.html holds" in run("review in.csv -t kind --html page.html").err
    assert "holds values and labels of single rows" in Path("page.html").read_text("utf-8")
