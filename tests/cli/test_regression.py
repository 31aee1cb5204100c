"""The commands with --task regression."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

import metricprop as mp
from metricprop._cli import main
from metricprop.model_selection import LabeledKFold

pytestmark = pytest.mark.filterwarnings("always::metricprop.DataWarning")

RNG = np.random.default_rng(0)
AREA = RNG.uniform(20, 200, 60).round(5)
TRUTH = (30 * AREA + RNG.normal(0, 50, 60)).round(2)
HOUSES = pd.DataFrame({"area": AREA, "price": np.where(np.arange(60) < 40, TRUTH, np.nan)})
FLAGS = "--target", "price", "--task", "regression"


@pytest.fixture
def run(capfd):
    HOUSES.to_csv("houses.csv", index=False)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(arguments))
        return stop.value.code, *capfd.readouterr()

    return run


def test_label_writes_the_library_s_values_and_keeps_the_given_text(run):
    status, out, err = run("label", "houses.csv", *FLAGS)
    table, model = pd.read_csv(io.StringIO(out)), mp.MetricPropagationRegressor()
    model.fit(HOUSES[["area"]], HOUSES["price"])
    assert (status, "Filled in 20 values" in err) == (0, True)
    assert list(table) == [
        "area",
        "price",
        "price_low",
        "price_high",
        "price_filled",
        "price_filled_with",
        "price_checksum",
    ]
    np.testing.assert_allclose(table["price"], model.transduction_, atol=0.5)
    np.testing.assert_allclose(table.iloc[:, 2:4], model.predict_interval(), atol=0.5)
    given = Path("houses.csv").read_text().splitlines()[1:41]
    assert [line.rsplit(",", 5)[0] for line in out.splitlines()[1:41]] == given


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "csv"])
@pytest.mark.parametrize("kind", ["Int64", "float32"])
def test_every_format_gets_numbers(run, suffix, kind):
    table = HOUSES.assign(price=(HOUSES["price"] / 100).round().astype(kind))
    if suffix == "csv":
        table.to_csv("in.csv", index=False, sep=";", decimal=",")
    else:
        getattr(table, "to_excel" if suffix == "xlsx" else "to_parquet")(
            f"in.{suffix}", index=False
        )
    assert run("label", f"in.{suffix}", *FLAGS, "-o", f"out.{suffix}")[0] == 0
    found = mp.read_table(f"out.{suffix}")
    np.testing.assert_array_equal(found["price"][:40], table["price"][:40])
    np.testing.assert_allclose(found["price"].astype(float), TRUTH / 100, atol=3)
    assert (found["price"][40:] % 1).any()
    assert (found["price_low"] < found["price"]).sum() == 20


def test_a_marker_is_no_value_and_an_earlier_run_s_columns_are_no_features(run):
    HOUSES.fillna(-999).to_csv("marked.csv", index=False)
    marked = run("label", "marked.csv", *FLAGS, "--unlabeled=-999.0")[1]
    assert marked == run("label", "houses.csv", *FLAGS)[1]
    Path("again.csv").write_text(marked)
    assert "1 columns to learn from" in run("evaluate", "again.csv", *FLAGS)[2]


def test_predict_gives_a_value_between_its_low_and_high(run):
    assert run("fit", "houses.csv", *FLAGS, "-o", "model")[0] == 0
    table = pd.read_csv(io.StringIO(run("predict", "model", "houses.csv", *FLAGS[2:])[1]))
    np.testing.assert_allclose(table["prediction"], mp.load("model").predict(HOUSES), atol=0.5)
    assert (table["low"] < table["prediction"]).all()
    assert (table["prediction"] < table["high"]).all()
    status, _, err = run("predict", "model", "houses.csv", "--task", "classification")
    assert (status, "fitted for regression" in err) == (1, True)


def test_evaluate_s_baseline_is_scikit_learn_s(run):
    HOUSES[:40].to_csv("known.csv", index=False)
    found = json.loads(
        run("evaluate", "known.csv", *FLAGS, "--set", "preprocess=minmax", "--json")[1]
    )
    values = cross_val_predict(
        KNeighborsRegressor(), AREA[:40, None], TRUTH[:40], cv=LabeledKFold()
    )
    assert found["euclidean"]["rmse"] == pytest.approx(np.sqrt(np.mean((values - TRUTH[:40]) ** 2)))
    assert found["model"]["r2"] > 0.99
    assert "In 90% interval" in run("evaluate", "known.csv", *FLAGS)[1]


@pytest.mark.parametrize(("rows", "status"), [(slice(None), 1), (slice(30, None), 0)])
def test_a_continuous_target_without_the_flag_names_it(run, rows, status):
    HOUSES[rows].to_csv("some.csv", index=False)
    found = run("label", "some.csv", "--target", "price")
    assert (found[0], "--task regression" in found[2]) == (status, True)


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["oak", "elm", ""], "needs numbers"),
        (["1", "", ""], "at least two"),
        (["1", "inf", "2"], "Row 3"),
    ],
)
def test_an_unusable_target_is_explained(run, cells, words):
    pd.DataFrame({"area": AREA[:3], "price": cells}).to_csv("bad.csv", index=False)
    status, _, err = run("label", "bad.csv", *FLAGS)
    assert (status, words in err) == (1, True)
