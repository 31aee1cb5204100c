"""More labels, or more rows, do no harm at any size at which a fit changes its method."""

import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge

import metricprop as mp
from metricprop._default import ard, regression as cells, walks as kernel
from metricprop._default.kernels import Kernel
from metricprop._default.regression import regress
from metricprop._engine import _sampling
from metricprop._methods import calibration, holdout, predictors as knn
from metricprop._methods.geometry import walks

pytestmark = pytest.mark.slow

PLAIN = Kernel(inverse_lengths=np.ones(1))
CPU = mp.create("backend", "cpu")
SHOPS, HIDDEN = 50, 1_000
both_tasks = pytest.mark.parametrize("task", ["classes", "numbers"])


def panel(count):
    """Shops over the years, each with its own level and trend."""
    rng = np.random.default_rng(0)
    (levels, trends), (shop, year) = rng.normal(size=(2, SHOPS)), rng.integers(50, size=(2, 6_000))
    X = pd.DataFrame(
        {"shop": [f"s{s}" for s in shop], "year": year, "other": rng.normal(size=6_000)}
    )
    return X[:count], (levels[shop] + trends[shop] * year / 50 + rng.normal(0, 0.1, 6_000))[:count]


def error(task, n_labels, n_rows=None, **settings):
    """Return the error on the first rows, which have no labels, over that of a constant."""
    X, truth = panel(n_rows or HIDDEN + n_labels)
    shown = (np.arange(len(X)) >= HIDDEN) & (np.arange(len(X)) < HIDDEN + n_labels)
    settings = {"subsample": 100, "random_state": 0} | settings  # few metrics, for a quick fit
    if task == "numbers":
        model = mp.MetricPropagationRegressor(**settings).fit(X, np.where(shown, truth, np.nan))
        return (
            np.sqrt(np.square(model.transduction_ - truth)[:HIDDEN].mean()) / truth[:HIDDEN].std()
        )
    truth = np.digitize(truth, [-0.5, 0.5])
    model = mp.MetricPropagation(**settings).fit(X, np.where(shown, truth, np.nan))
    squares = np.square(model.label_distributions_ - np.eye(3)[truth])[:HIDDEN]
    return np.sqrt(squares.mean() / np.eye(3)[truth[:HIDDEN]].var(axis=0).mean())


def assert_no_harm(before, after):
    assert before < 0.8  # or there would be nothing to lose
    assert after < 1.1 * before


@pytest.mark.parametrize(
    ("task", "size", "predictor"),
    [
        ("classes", cells._MOST_IN_ONE, "auto"),
        ("numbers", cells._MOST_IN_ONE, "auto"),
        ("classes", cells._MOST_IN_ONE, "kernel"),
        ("classes", kernel._MAX_LABELED, "kernel"),
        *[
            (task, size, predictor)
            for task in ("classes", "numbers")
            for size, predictor in [
                (knn._SAMPLE, "knn"),
                (5 * ard._LEAF, "auto"),
                # Where fewer folds are enough for the calibration.
                *[(times * holdout._FEW, "auto") for times in (1, 3)],
            ]
        ],
    ],
)
def test_a_few_more_labels_do_no_harm(task, size, predictor):
    # Equal rows are merged, but `other` makes all of these distinct.
    assert_no_harm(*(error(task, size + more, predictor=predictor) for more in (-5, 5)))


@pytest.mark.parametrize(
    ("module", "name", "limit"),
    [
        (ard, "BATCH", 400),
        (calibration, "_MOST_SCORES", 3 * 400),
        (walks, "_MOST_STOPS", HIDDEN + 400),
    ],
)
def test_nor_at_limits_that_are_lowered_to_be_reached(monkeypatch, module, name, limit):
    monkeypatch.setattr(module, name, limit)
    assert_no_harm(error("classes", 395), error("classes", 405))


@both_tasks
def test_nor_when_only_some_anchors_lead_to_the_cells(monkeypatch, task):
    monkeypatch.setattr(cells, "_MOST_IN_ONE", 1_000)
    monkeypatch.setattr(cells, "_MOST_SITES", 2 * cells._CELL)
    assert_no_harm(*(error(task, count) for count in (1_530, 1_545)))


@both_tasks
@pytest.mark.parametrize(("solved", "seen"), [(750, 5_000), (100, 1_500)])
def test_nor_do_the_rows_that_make_a_fit_take_a_sample(monkeypatch, task, solved, seen):
    monkeypatch.setattr(_sampling, "_SOLVED_ROWS", (solved, solved))
    monkeypatch.setattr(_sampling, "_SEEN_ROWS", (seen, seen))
    assert_no_harm(*(error(task, 400, rows, subsample="auto") for rows in (1_495, 1_600)))


def test_cells_keep_the_rows_of_small_categories_together(monkeypatch):
    rng = np.random.default_rng(0)
    shop, year = rng.integers(300, size=2_500), rng.random(2_500)
    # Uneven rates make the rows of some shops near to all others.
    points = np.column_stack([np.eye(300)[shop] * rng.uniform(0.3, 1.5, 300), year / 3])
    targets, anchors, new = rng.normal(size=(300, 1))[shop], points[:2_000], points[2_000:]
    monkeypatch.setattr(cells, "_MOST_IN_ONE", 1_000)
    fit, left_out = regress(PLAIN, anchors, targets[:2_000], np.full(2_000, 0.01), CPU)
    whole = KernelRidge(alpha=0.01, kernel="laplacian", gamma=1.0).fit(anchors, targets[:2_000])
    found = fit.predict(new, CPU)
    assert np.abs(found - whole.predict(new)).mean() < 0.03
    assert np.abs(left_out - targets[:2_000]).mean() < 0.05


def test_rounding_does_not_choose_the_cell_of_a_row_between_two_anchors(monkeypatch):
    rng = np.random.default_rng(0)
    anchors, targets = np.indices((40, 40)).reshape(2, -1).T / 40, rng.normal(size=(1_600, 1))
    monkeypatch.setattr(cells, "_MOST_IN_ONE", 1_000)
    fit, _ = regress(PLAIN, anchors, targets, np.full(1_600, 1.0), CPU)
    between = anchors + 1 / 80
    first, second = (fit.predict(between + rng.normal(0, 1e-14, (1_600, 2)), CPU) for _ in range(2))
    np.testing.assert_allclose(first, second, rtol=0, atol=1e-9)
