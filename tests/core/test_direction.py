"""The default answers from its metrics, so whatever shapes them moves the labels its own way."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

import metricprop as mp
from metricprop.interfaces import Loss, Scheme
from metricprop.problems import ConvexProblem, QuadraticRegularizer

# In the labelled rows both columns tell the target. In the others they disagree.
RNG = np.random.default_rng(0)
SIDE, KNOWN = RNG.integers(2, size=300), np.arange(300) < 100
A = SIDE + RNG.normal(size=300) / 3
X = np.c_[A, np.where(KNOWN, SIDE, 1 - SIDE) + RNG.normal(size=300) / 3]
Y = np.where(KNOWN, SIDE, np.nan)
each_task = pytest.mark.parametrize("task", [mp.MetricPropagation, mp.MetricPropagationRegressor])


def follows_first(task, X=X, fit=None, **parameters):
    """Say for each unlabelled row whether its answer is the one that the first column gives."""
    model = task().set_params(**parameters).fit(X, Y, **fit or {})
    assert model.certificate_.ok
    return (np.abs(model.transduction_ - SIDE) < 0.5)[~KNOWN]


def classmates(column):
    """Return each unlabelled row with a labelled one like it in a column, and with one unlike."""
    rows, sides = np.flatnonzero(~KNOWN), (SIDE, 1 - SIDE)[column]
    rng = np.random.default_rng(column)
    alike, unlike = (
        [rng.choice(np.flatnonzero(KNOWN & (own == SIDE))) for own in side[rows]]
        for side in (sides, 1 - sides)
    )
    return np.c_[rows, alike, unlike]


def assert_chosen(follows):
    """Asking for the first column must give far more of its answers than asking for the second."""
    assert follows(0).mean() > follows(1).mean() + 0.2


@each_task
def test_a_prior_chooses_the_column(task):
    assert_chosen(lambda f: follows_first(task, basis="identity", graph__prior=np.eye(2)[f]))


@each_task
def test_a_prior_chooses_it_row_by_row(task):
    left = np.arange(300) % 2 == 0
    prior = np.c_[left, ~left, np.ones(300)]
    found = follows_first(task, np.c_[X, left], basis="identity", graph__prior=prior)
    assert_chosen(lambda column: found[left[~KNOWN] != column])


@each_task
def test_pairs_choose_the_column(task):
    def pairs(column):
        given, ones = classmates(column), np.ones(200, int)
        return np.r_[np.c_[given[:, :2], ones], np.c_[given[:, ::2], -ones]]

    assert_chosen(lambda column: follows_first(task, fit={"pairs": pairs(column)}))


@each_task
def test_triplets_choose_the_column(task):
    assert_chosen(lambda column: follows_first(task, fit={"triplets": classmates(column)}))


@each_task
def test_a_loss_chooses_the_column(task):
    class Near(Loss):
        column: int = 0

        def problem(self, data, coupling):
            return ConvexProblem(
                data=data, coupling=coupling, pairs=classmates(self.column)[:, :2],
                value_and_gradient=lambda D: (D @ D, 2 * D),
            )  # fmt: skip

    assert_chosen(lambda column: follows_first(task, loss=Near(column=column), shape="global"))


def planted(count):
    rows = np.random.default_rng(0).uniform(-1, 1, (count, 8))
    left = rows[:, 0] < 0
    return rows, np.where(left, rows[:, 1] * rows[:, 2], rows[:, 3] * rows[:, 4]), left


def test_each_row_s_metric_beats_one_for_all_until_a_scheme_flattens_it():
    class Stiff(Scheme):
        def regularizer(self, affinity, *, ridge, prior):
            usual = mp.create("scheme", "pairwise").regularizer(affinity, ridge=ridge, prior=prior)
            return QuadraticRegularizer(matrix=3_000 * usual.matrix, ridge=ridge, prior=prior)

    rows, values, left = planted(1_600)
    y = np.where(np.arange(1_600) < 700, values > 0, -1)
    settings = {}, {"shape": "global"}, {"graph__scheme": Stiff()}
    models = [mp.recipe("default", **each).fit(rows, y) for each in settings]
    own, one, flat = ((model.transduction_ != (values > 0))[700:].mean() for model in models)
    assert own < 0.8 * min(one, flat)
    assert roc_auc_score(left, models[0].explain()["x1"]) > 0.97


def test_the_regressor_gains_from_each_row_s_metric_too():
    rows, values, _ = planted(1_400)
    steps = np.sign(values)
    own, one = (
        mp.MetricPropagationRegressor(shape=shape).fit(rows[:700], steps[:700]).predict(rows[700:])
        for shape in ("diagonal", "global")
    )
    assert np.square(own - steps[700:]).mean() < 0.8 * np.square(one - steps[700:]).mean()


def test_new_rows_gain_nearly_as_fitted_ones_do():
    rows, values, _ = planted(1_400)
    fitted = mp.MetricPropagationRegressor().fit(rows, np.r_[values[:700], [np.nan] * 700])
    new = mp.MetricPropagationRegressor().fit(rows[:700], values[:700])
    misses = (np.square(model.predict(rows) - values)[700:].mean() for model in (new, fitted))
    assert next(misses) < 1.3 * next(misses)


def test_the_default_poses_no_constraint_until_it_is_given_pairs_or_a_loss():
    assert mp.MetricPropagation().fit(X, Y).problem_.n_rows == 0
    assert mp.recipe("default", loss="self-training").fit(X, Y).problem_.n_rows > 300
    assert mp.MetricPropagation().fit(X, Y, pairs=[[0, 1, 1]]).problem_.n_rows > 0


def test_a_vote_loses_nothing_by_the_metrics():
    pictures, truth = (part[::3] for part in load_digits(return_X_y=True))
    y = np.where(np.arange(len(truth)) % 4, -1, truth)
    learned, none = (
        (
            mp.MetricPropagation(predictor="knn", **parts).fit(pictures, y).transduction_ != truth
        ).sum()
        for parts in ({}, {"loss": "none", "graph": "knn"})
    )
    assert learned <= 1.1 * none
