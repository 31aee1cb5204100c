"""Markers of unlabelled rows, rare classes, and the names of classes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from tables import two_classes

import metricprop as mp
from metricprop._cli import main
from metricprop.model_selection import LabeledKFold

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:The label -1 was read")

RECIPES = ["default", "isd-l1", "isd-l2", "fsm", "fssm", "ismets", "euclidean"]
X, Y, TRUTH = two_classes()


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


@pytest.mark.filterwarnings("ignore::metricprop.DataWarning")
@pytest.mark.parametrize("size", [1, 3, 4])
def test_no_row_is_its_own_target_neighbour(size):
    y = np.where(np.arange(24) < size, 2, Y)
    rows = mp.recipe("default", loss="pair", loss__n_same=3).fit(X, y).problem_.rows
    owners, targets = rows.near.T
    assert (owners != targets).all()
    assert (y[owners] == y[targets]).all()
    assert [(owners == row).sum() for row in range(size)] == [min(3, size - 1)] * size


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_class_of_one_member_gets_one_warning_that_names_it(recipe):
    y = np.array(["a", "b", None], dtype=object)[Y]
    y[0] = "rare"
    with pytest.warns(mp.DataWarning) as caught:
        model = mp.recipe(recipe).fit(X, y)
    assert sum("'rare'" in str(warning.message) for warning in caught) == 1
    assert model.transduction_[0] == "rare"


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, -1])
def test_string_labels_beside_any_marker(gap):
    y = [gap if code < 0 else "ab"[code] for code in Y]
    assert mp.recipe("euclidean").fit(X, y).classes_.tolist() == ["a", "b"]
    with pytest.warns(mp.DataWarning, match="'-1' was read as unlabelled"):
        model = mp.recipe("euclidean").fit(X, np.array(["a", "b", -1])[Y])
    assert model.classes_.tolist() == ["a", "b"]


def test_minus_one_can_be_a_class_and_the_marker_is_an_option(tmp_path, capfd):
    signs = 2 * TRUTH - 1
    assert mp.recipe("euclidean").fit(X, signs).classes_.tolist() == [-1, 1]
    y = np.where(Y < 0, 0, signs)
    assert mp.recipe("euclidean", unlabeled=0).fit(X, y).classes_.tolist() == [-1, 1]
    pd.DataFrame({"x": X.sum(axis=1), "y": y}).to_csv(tmp_path / "t.csv", index=False)
    assert command("label", tmp_path / "t.csv", "--target=y", "--unlabeled=0") == 0
    assert {line.split(",")[1] for line in capfd.readouterr().out.split()[1:]} == {"-1", "1"}


def test_unlabelled_rows_are_never_scored():
    easy, y, _ = two_classes(60, apart=20)
    y[20:] = -1
    model = mp.recipe("euclidean")
    assert (
        cross_val_score(model, easy, y, cv=LabeledKFold(), scoring="accuracy").tolist() == [1] * 5
    )
    assert model.fit(easy, y).score(easy, y) == 1


@pytest.mark.parametrize("names", [["a", "b"], ["b", "a"]])
def test_a_tied_vote_goes_to_the_nearest_whatever_its_name(names):
    model = mp.recipe("euclidean", predictor__n_neighbors=4)
    model.fit([[0], [1], [3], [4]], np.repeat(names, 2))
    assert model.predict([[1.9], [2.1]]).tolist() == names


def test_renaming_classes_changes_no_answer():
    overlapping, y, _ = two_classes(60, apart=0.5)
    one = mp.MetricPropagation().fit(overlapping, y).transduction_
    other = mp.MetricPropagation().fit(overlapping, np.where(y < 0, -1, 1 - y)).transduction_
    np.testing.assert_array_equal(one, 1 - other)
