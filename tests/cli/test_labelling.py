"""`review`, its page, and how far `evaluate` and `label` say that labels can be trusted."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

import metricprop as mp
from metricprop.model_selection import LabeledKFold

pytestmark = pytest.mark.filterwarnings("always::metricprop.DataWarning")

TRUTH = np.array(["oak", "élm", "fir"] * 40)
ADDED = [f"kind_{name}" for name in ("review", "order", "guess", "confidence", "reason")]
WRONG = 3  # an oak that is labelled élm


def trees():
    """Firs have no label."""
    rng, code = np.random.default_rng(0), np.arange(120) % 3
    labels = np.where((np.arange(120) < 75) & (code < 2), TRUTH, "")
    labels[WRONG] = "élm"
    heights, girths = rng.normal([[10], [5]], 1, (2, 120)) + 12 * (code == np.c_[[1, 2]])
    numbers = {"height": heights, "girth": girths}
    return pd.DataFrame(numbers).map("{:.2f}0".format).assign(kind=labels)


def read(path):
    if path.endswith(".xlsx"):
        return pd.read_excel(path, dtype=str, keep_default_na=False)
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def save(table, path):
    (table.to_excel if path.endswith(".xlsx") else table.to_csv)(path, index=False)


@pytest.fixture
def run(run):
    save(trees(), "trees.csv")
    return run


def test_review_marks_the_work_and_changes_no_cell(run):
    run("review trees.csv -t kind -o todo.csv --suggest 4")
    sheet = read("todo.csv")
    assert list(sheet) == [*trees(), *ADDED, "kind_checksum"]
    assert sheet.iloc[:, :3].to_numpy().tolist() == trees().to_numpy().tolist()
    tasks = sheet[sheet["kind_review"] != ""].groupby("kind_review").groups
    assert len(tasks["label next"]) == 4
    assert "fir" in TRUTH[tasks["label next"]]
    assert list(tasks["check label"]) == [WRONG]
    assert set(TRUTH[tasks["unlike any label"]]) == {"fir"}
    order = sheet["kind_order"][sheet["kind_review"] != ""].astype(int)
    assert sorted(order) == list(range(1, len(order) + 1))
    assert sheet["kind_guess"][WRONG] == "oak"


def test_a_reason_quotes_the_cells_that_matter_by_their_rows_in_the_output(run):
    Path("trees.csv").write_text("Our trees\n\n" + trees().to_csv(index=False), encoding="utf-8")
    run("review trees.csv -t kind -o todo.csv")
    sheet = pd.read_csv("todo.csv", dtype=str, keep_default_na=False, skiprows=2)
    reason = sheet["kind_reason"][WRONG]
    assert f"Here height = {round(float(sheet['height'][WRONG]), 2)}" in reason
    quoted = re.findall(r"nearest '(\w+)', row (\d+), has height = ([\d.]+\d)", reason)
    assert [label for label, *_ in quoted] == ["oak", "élm"]
    for label, number, height in quoted:
        other = sheet.loc[int(number) - 4]
        assert (other["kind"], round(float(other["height"]), 2)) == (label, float(height))
    for _, row in sheet[sheet["kind_review"] == "unlike any label"].iterrows():
        assert f"girth = {round(float(row['girth']), 2):g}" in row["kind_reason"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_typed_labels_count_in_the_next_round_and_guesses_do_not(run, suffix):
    run(f"review trees.csv -t kind -o 1.{suffix}")
    sheet = read(f"1.{suffix}")
    rows = sheet["kind_review"].isin(["label next", "check label"])
    sheet.loc[rows, "kind"] = TRUTH[rows]
    save(sheet := sheet.sort_values("kind_order"), f"1.{suffix}")
    result = run(f"review 1.{suffix} -t kind -o 2.{suffix}")
    assert "70 labelled in 3 classes; 2 columns" in result.err
    assert "Labels to check: 0. Unlike any label: 0." in result.err
    assert "Warning" not in result.err
    again = read(f"2.{suffix}")
    assert list(again) == list(sheet)
    assert again["kind"].tolist() == sheet["kind"].tolist()
    assert "2 columns" in run(f"label 2.{suffix} -t kind").err


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(("row", "column"), [(None, "kind"), (WRONG, "kind"), (None, "kind_guess")])
def test_the_same_command_again_never_writes_over_a_typed_label(run, suffix, row, column):
    line, path = f"review trees.csv -t kind -o todo.{suffix} --force", f"todo.{suffix}"
    run(line)
    run(line)
    sheet = read(path)
    sheet.loc[row or sheet.index[sheet["kind_order"] == "1"], column] = "fir"
    save(sheet, path)
    before = Path(path).read_bytes()
    assert path in run(line if column == "kind" else line.removesuffix(" --force"), status=1).err
    assert Path(path).read_bytes() == before
    if column != "kind":
        assert "Put any label in 'kind'" in run(f"review {path} -t kind", status=1).err


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "arff"])
@pytest.mark.parametrize(
    "classes", [("1", "2"), ("1.0", "2.0"), ("007", "1.5"), ("True", "False"), ("it's", "a  b ")]
)
def test_an_untouched_review_is_read_back_whatever_the_classes(run, suffix, classes):
    save(trees().replace(dict(zip(("oak", "élm"), classes, strict=True))), "trees.csv")
    first = run(f"review trees.csv -t kind -o todo.{suffix}").err
    run(f"review trees.csv -t kind -o todo.{suffix}")
    assert run(f"review todo.{suffix} -t kind").err == first


def test_a_cleared_guess_or_reason_is_no_typed_label(run):
    first = run("review trees.csv -t kind -o todo.csv").err
    for column, text in (("kind_guess", ""), ("kind_reason", ""), ("kind_reason", "done")):
        save(read("todo.csv").assign(**{column: text}), "edited.csv")
        assert run("review edited.csv -t kind").err == first


def test_a_column_of_the_user_s_own_with_one_of_our_names_is_kept(run):
    save(trees().assign(kind_reason=["wet", "dry"] * 60), "trees.csv")
    run("review trees.csv -t kind -o 1.csv")
    assert "3 columns" in run("review 1.csv -t kind -o 2.csv").err
    assert read("2.csv").equals(read("1.csv"))
    assert read("2.csv")["kind_reason"].tolist() == ["wet", "dry"] * 60


@pytest.mark.parametrize("command", ["review", "evaluate"])
def test_labels_that_were_filled_in_are_not_taken_as_given(run, command):
    run("label trees.csv -t kind -o filled.csv")
    err = run(f"{command} filled.csv -t kind").err
    assert "70 values of 'kind' were filled in" in err
    assert "50 labelled" in err


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data + "\n"


def test_the_page_shows_the_user_s_text_as_text_and_loads_nothing(run):
    label, name, target = "</title><script>x()</script>", '<img src=x onerror="x()">', "<b>&amp;"
    save(trees().replace("oak", label).rename(columns={"height": name, "kind": target}), "t.csv")
    run("review t.csv --html page.html -t", target)
    page = Page("page.html")
    assert not {"script", "img", "b", "link"} & set(page.tags)
    assert not {"src", "href", "onerror"} & page.attributes
    assert all(text in page.text for text in (label, name, target, "élm"))
    assert page.text.count("Row ") == 2 * 120
    assert "1 of 50 labels were guessed wrongly" in page.text
    assert "not typical" in page.text


def test_the_page_finds_the_rule_of_a_region(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-1, 1, (400, 2)).round(3), columns=["rain", "sun"])
    table["soil"] = rng.choice(["clay", "sand"], 400)
    save(table.assign(y=table["rain"].where(table["soil"] == "clay", table["sun"]) > 0), "t.csv")
    run("review t.csv -t y --html page.html")
    pattern = r"soil ([=≠]) (\w+)\n(?:.*\n)*?rain: (\d+)%"
    rain = {True: [], False: []}
    for sign, soil, share in re.findall(pattern, Page("page.html").text):
        rain[(sign == "=") == (soil == "clay")].append(int(share))
    assert min(rain[True]) > max(rain[False])


def test_the_page_of_a_tiny_table_says_what_it_lacks(run):
    Path("t.csv").write_text("x,y\n0,a\n1,\n8,b\n9,\n")
    run("review t.csv -t y --html page.html")
    assert "too few labels" in Page("page.html").text


def test_evaluate_details_what_scikit_learn_does(run):
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2], [50, 30, 20])
    X = pd.DataFrame(rng.normal(size=(100, 2)) + truth[:, None], columns=["a", "b"]).round(3)
    save(X.assign(y=truth), "t.csv")
    answers, confidence = np.empty((2, 100))
    for _, rows in LabeledKFold(3).split(X, truth):
        y = np.where(np.isin(np.arange(100), rows), np.nan, truth)
        review = mp.MetricPropagation(random_state=0).fit(X, y).review()
        answers[rows], confidence[rows] = review[["label", "confidence"]].to_numpy()[rows].T
    result = json.loads(run("evaluate t.csv -t y --folds 3 --json --min-confidence 0.7").out)
    precision, recall, *_ = precision_recall_fscore_support(truth, answers)
    classes = pd.DataFrame(result["classes"])
    assert (
        pytest.approx(np.array([precision, recall]))
        == classes[["precision", "recall"]].to_numpy().T
    )
    mistakes = confusion_matrix(truth, answers) * (1 - np.eye(3))
    assert result["confusions"][0]["count"] == mistakes.max()
    assert all(mistakes[c["truth"], c["answer"]] == c["count"] for c in result["confusions"])
    sure = confidence >= 0.7
    expected = {"confidence": 0.7, "share": sure.mean(), "error": np.mean((answers != truth)[sure])}
    assert result["by_confidence"][1] == pytest.approx(expected)
    assert result["majority"]["error"] == 0.5
    low, high = result["majority"]["interval"]
    assert 0.3 < low < 0.4038 < 0.5962 < high < 0.7  # Wilson's takes the rows for independent
    assert result["shift"] is None


def lopsided(chance, task="classification"):
    """Return a table whose old rows are hard, and whose chance of a label depends on age."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (1_500, 3)).round(4), columns=["size", "age", "other"])
    truth = X["size"] + 3 * X["age"].clip(0) * rng.uniform(-1, 1, 1_500)
    truth = truth if task == "regression" else (truth > 0) * 1
    y = truth.where(rng.random(1_500) < chance(X["age"]))
    save(X.assign(y=y), "t.csv")
    return X, y, truth


def test_evaluate_finds_no_fault_with_labels_drawn_at_random(run):
    lopsided(lambda age: 0.2)
    assert "look typical" in run("evaluate t.csv -t y").out


@pytest.mark.slow
def test_evaluate_allows_for_labels_that_lean_to_easy_rows(run):
    X, y, truth = lopsided(lambda age: np.where(age < 0, 0.7, 0.12))
    error = np.mean((mp.MetricPropagation().fit(X, y).transduction_ != truth)[y.isna()])
    result = json.loads(run("evaluate t.csv -t y --json").out)
    assert result["shift"]["columns"] == ["age"]
    low, high = result["model"]["interval"]
    assert low < error < high
    plain, allowing = result["model"]["error"], result["shift"]["estimate"]["error"]
    assert abs(allowing - error) < abs(plain - error) / 2


@pytest.mark.slow
def test_evaluate_allows_for_that_in_a_regression(run):
    X, y, truth = lopsided(lambda age: np.where(age < 0, 0.7, 0.12), "regression")
    misses = (mp.MetricPropagationRegressor().fit(X, y).transduction_ - truth)[y.isna()]
    result = json.loads(run("evaluate t.csv -t y --json --task regression").out)
    assert result["model"]["rmse"] < 0.6 * misses.std()
    assert result["shift"]["estimate"]["rmse"] == pytest.approx(misses.std(), rel=0.25)


def test_evaluate_gives_no_estimate_for_rows_unlike_any_labelled(run):
    lopsided(lambda age: 0.3 * (age < 0))
    text = " ".join(run("evaluate t.csv -t y").out.split())
    assert "most of all in 'age'." in text
    assert "No estimate is possible" in text


def test_min_confidence_leaves_the_rest_as_it_was(run):
    save(trees().replace("", "?"), "trees.csv")
    run("label trees.csv -t kind -o all.csv")
    everything = read("all.csv")
    least = (
        everything["kind_confidence"].astype(float)[everything["kind_filled"] == "True"].median()
    )
    sure = everything["kind_confidence"].astype(float) >= least
    result = run(f"label trees.csv -t kind -o some.csv --min-confidence {least}")
    assert f"left {(~sure).sum()} with a confidence below" in result.err
    assert read("some.csv")["kind"].equals(everything["kind"].where(sure, "?"))
    assert read("some.csv")["kind_filled"].equals(everything["kind_filled"].where(sure, "False"))
    run("fit trees.csv -t kind -o trees.model")
    run(f"predict trees.model trees.csv -o new.csv --min-confidence {least}")
    new = read("new.csv")
    assert (new["prediction"] != "").equals(new["confidence"].astype(float) >= least)
    assert 0 < (new["prediction"] == "").sum() < 120


def test_class_weight_reaches_the_model(run):
    run("fit trees.csv -t kind -o trees.model --class-weight balanced")
    assert mp.load("trees.model").class_weight == "balanced"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("review trees.csv -t height --task regression", "review is for classes"),
        ("label trees.csv -t height --task regression --min-confidence .5", "is for classes"),
        ("fit trees.csv -t height --task regression --class-weight balanced -o m", "for classes"),
        ("label trees.csv -t kind --class-weight balanced --set class_weight=none", "disagree"),
        ("review trees.csv -t kind --html trees.csv", "must name a .html file"),
        ("review trees.csv -t kind --html nowhere/page.html", "no folder nowhere for --html"),
    ],
)
def test_a_mistake_is_named(run, line, message):
    assert message in run(line, status=1).err
