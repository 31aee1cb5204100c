"""Python does what the commands do, and gets their answers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import metricprop as mp
from metricprop import labelling

pytestmark = pytest.mark.filterwarnings("ignore::metricprop.DataWarning")

RNG = np.random.default_rng(0)
TRUTH = np.array(["ash", "elm", "oak"], object)[np.arange(90) % 3]
X = pd.DataFrame(RNG.normal(size=(90, 2)) + np.arange(90)[:, None] % 3, columns=["a", "b"]).round(3)
Y = pd.Series(TRUTH).where(np.arange(90) < 45)


@pytest.fixture(autouse=True)
def _table(_own_folder):
    X.assign(kind=Y).to_csv("in.csv", index=False)


@pytest.mark.parametrize(
    ("command", "flags", "arguments"),
    [
        ("label", "--min-confidence 0.7 --drop b", {"min_confidence": 0.7, "drop": "b"}),
        ("label", "--set loss__lam=9 --skip-row 3", {"set": {"loss__lam": 9}, "skip_rows": 3}),
        ("review", "--suggest 3 --recipe isd-l2", {"suggest": 3, "recipe": "isd-l2"}),
        ("fit", "--class-weight balanced", {"class_weight": "balanced"}),
    ],
)
def test_a_call_writes_the_command_s_bytes(run, command, flags, arguments):
    said = run(f"{command} in.csv -t kind -o theirs.csv {flags}").err
    outcome = getattr(labelling, command)("in.csv", target="kind", output="ours.csv", **arguments)
    assert Path("ours.csv").read_bytes() == Path("theirs.csv").read_bytes()
    assert outcome.summary.splitlines()[0] in said


@pytest.mark.parametrize("drop", ["b", ["b"], {"b"}, {"b": 0}.keys()])
def test_any_collection_names_columns(drop):
    assert list(labelling.read("in.csv", target="kind", drop=drop).X) == ["a"]


@pytest.mark.parametrize("recipe", ["default", "isd-l2"])
def test_confidence_has_one_meaning(recipe):
    model = mp.recipe(recipe, random_state=0).fit(X, Y)
    for task in (labelling.label, labelling.review):
        table = task("in.csv", target="kind", recipe=recipe).table()
        assert table["kind_confidence"][45:].tolist() == pytest.approx(
            model.review()["confidence"][45:].tolist(), abs=1e-4
        )
    assert labelling.predict(model, "in.csv").table()["confidence"].tolist() == pytest.approx(
        model.review(X)["confidence"].tolist(), abs=1e-4
    )


def test_a_folder_and_a_file_are_filled_alike():
    Path("parts").mkdir()
    X.assign(kind=Y).to_parquet("parts/a.parquet")
    labelling.label("parts", target="kind", output="out")
    labelling.label("parts/a.parquet", target="kind", output="a.parquet")
    folder, file = pd.read_parquet("out"), pd.read_parquet("a.parquet")
    pd.testing.assert_frame_equal(folder, file, atol=0.02)


def test_read_leaves_out_our_guesses_and_columns():
    labelling.label("in.csv", target="kind", output="out.xlsx")
    data = labelling.read("out.xlsx", target="kind")
    assert data.X.to_numpy().tolist() == X.to_numpy().tolist()
    assert data.y.tolist() == [*TRUTH[:45], *[None] * 45]


def test_evaluate_gives_the_command_s_figures_and_leaves_the_model_alone(run):
    model = mp.MetricPropagation(random_state=0)
    found = labelling.evaluate(model, X, Y, folds=3)
    printed = json.loads(run("evaluate in.csv -t kind --folds 3 --json").out)
    assert {**json.loads(json.dumps(found.to_dict())), "recipe": "default"} == printed
    assert found.error == (found.held_out["answer"] != TRUTH[:45]).mean() > 0
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_evaluate_takes_what_fit_takes(form):
    codes = np.where(Y.isna(), -1, np.arange(90) % 3)
    found = labelling.evaluate(mp.recipe("euclidean"), form(X), codes, folds=2)
    assert (found.labeled, {row["label"] for row in found.classes}) == (45, {0, 1, 2})
    amounts = labelling.evaluate(mp.MetricPropagationRegressor(), form(X), X["a"], folds=2)
    assert amounts.error == pytest.approx(
        np.sqrt(np.mean((amounts.held_out["answer"] - X["a"]) ** 2))
    )


def test_an_error_names_the_argument_and_the_command_its_flag(run):
    Path("out.csv").write_text("mine")
    with pytest.raises(mp.InputError, match="`force=True`"):
        labelling.label("in.csv", target="kind", output="out.csv")
    assert "pass --force." in run("label in.csv -t kind -o out.csv", status=1).err
    with pytest.raises(mp.InputError, match="Did you mean 'recipe'"):
        labelling.label("in.csv", target="kind", recipes="fsm")


@pytest.mark.parametrize("basis", ["auto", "discriminant"])
@pytest.mark.parametrize("side", ["number", "date"])
@pytest.mark.slow
def test_regions_give_the_planted_rule_in_the_user_s_units(basis, side):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-1, 1, (600, 2)), columns=["rain", "sun"])
    days = rng.integers(0, 200, 600)
    table["when"] = 5_000 + days if side == "number" else np.datetime64("2024-01-01") + days
    model = mp.MetricPropagation(basis=basis)
    model.fit(table, table["rain"].where(days < 100, table["sun"]) > 0).save("m")
    found = labelling.regions(mp.load("m"))
    assert found["rule"].tolist() == labelling.regions(model, table)["rule"].tolist()
    assert found["size"].sum() == pytest.approx(1)
    for rule, size in zip(found["rule"], found["size"], strict=True):
        inside = np.ones(600, bool)
        for name, sign, value in (part.split(" ", 2) for part in rule.split(" and ")):
            value = pd.Timestamp(value) if table[name].dtype.kind == "M" else float(value)
            inside &= (table[name] <= value) == (sign == "≤")
        assert inside.mean() == size
    if basis == "auto":
        early = found[found["rule"].str.startswith("when ≤")].iloc[0]
        assert early["columns"].index("rain") < early["columns"].index("sun")


def test_regions_of_a_loaded_model_are_those_of_the_fitted_one(tmp_path):
    model = mp.recipe("default", basis="pca", basis__n_components=1).fit(X, Y)
    assert labelling.regions(model)["size"].sum() == pytest.approx(1)
    model.save(tmp_path / "m")
    assert labelling.regions(mp.load(tmp_path / "m")).equals(labelling.regions(model))


def test_the_weights_of_an_arff_file_reach_the_fit(run):
    weights = np.where(TRUTH == "ash", 9.0, 0.5)
    head = "@relation r\n@attribute a real\n@attribute b real\n@attribute kind {ash,elm,oak}\n"
    rows = zip(X.a, X.b, Y.fillna("?"), weights, strict=True)
    Path("in.arff").write_text(
        head + "@data\n" + "".join("{},{},{},{{{}}}\n".format(*r) for r in rows)
    )
    expected = mp.MetricPropagation().fit(X, Y, sample_weight=weights).transduction_
    assert (expected != mp.MetricPropagation().fit(X, Y).transduction_).any()
    assert labelling.label("in.arff", target="kind").table()["kind"].tolist() == [*expected]
    found = labelling.evaluate(mp.MetricPropagation(), X, Y, sample_weight=weights)
    assert json.loads(run("evaluate in.arff -t kind --json").out)["model"]["error"] == found.error


def test_predict_keeps_a_first_row_that_is_spelled_as_the_model_s_columns():
    X.assign(kind=Y).to_csv("bare.csv", index=False, header=False)
    model = labelling.fit("bare.csv", target="3", header_row=0).model
    Path("new.csv").write_text("1,2\n0.5,1\n2,3\n")
    with pytest.raises(mp.InputError, match="`header_row=0`"):
        labelling.predict(model, "new.csv")


def test_the_target_may_be_named_in_the_upper_of_two_header_rows():
    body = X.assign(kind=Y).to_csv(index=False, header=False)
    Path("survey.csv").write_text("Size,,Which tree?\nTall,Wide,Response\n" + body)
    data = labelling.read("survey.csv", target="Which tree?")
    assert data.X.to_numpy().tolist() == X.to_numpy().tolist()
    assert data.y.tolist() == [*TRUTH[:45], *[None] * 45]
