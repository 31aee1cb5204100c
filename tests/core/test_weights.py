"""Weights of labels, classes and constraints, and margins and priors by row."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import recall_score
from sklearn.neighbors import NearestNeighbors
from tables import blobs

import metricprop as mp
from metricprop.interfaces import Capabilities, Loss, Predictor, SolveOptions, Solver
from metricprop.model_selection import MetricSearchCV
from metricprop.problems import Rows

X, Y, TRUTH = blobs(45, spread=2.5)
NEW = blobs(12, seed=1)[0]
WEIGHTS = np.random.default_rng(0).choice([0.2, 1.0, 4.0], len(Y))
SIDE = {"pairs": [(0, 3, 1, 2.0), (1, 5, -1, 0.5)], "triplets": [(2, 8, 4, 3.0)]}
MARGIN_RECIPES = "default", "isd-l1", "isd-l2", "fsm", "fssm"
PREDICTORS = "ensemble", "kernel", "knn", "calibrated-vote"


def model(recipe="default", **settings):
    return mp.recipe(recipe, unlabeled=-1, **settings)


@pytest.mark.parametrize("recipe", MARGIN_RECIPES)
def test_a_weight_of_three_is_three_times_lam(recipe):
    heavy = model(recipe, loss__lam=2).fit(X, Y, sample_weight=np.full(len(Y), 3), **SIDE)
    strict = model(recipe, loss__lam=6).fit(X, Y, **SIDE)
    assert heavy.certificate_.is_proof
    assert heavy.solution_.objective == pytest.approx(strict.solution_.objective, rel=2e-4)
    np.testing.assert_allclose(heavy.predict_proba(NEW), strict.predict_proba(NEW), atol=1e-3)
    other = model(recipe, loss__lam=2).fit(X, Y, **SIDE)
    assert heavy.solution_.objective != pytest.approx(other.solution_.objective, rel=0.01)


@pytest.mark.parametrize("recipe", [*MARGIN_RECIPES, "ismets", "euclidean"])
@pytest.mark.parametrize("dropped", [np.arange(len(Y)) % 4 == 0, Y == 1], ids=["some", "a class"])
def test_a_weight_of_zero_is_no_label(recipe, dropped):
    light = model(recipe).fit(X, Y, sample_weight=WEIGHTS * ~dropped)
    hidden = model(recipe).fit(X, np.where(dropped, -1, Y), sample_weight=WEIGHTS)
    np.testing.assert_array_equal(light.classes_, hidden.classes_)
    np.testing.assert_array_equal(light.label_distributions_, hidden.label_distributions_)
    np.testing.assert_array_equal(light.metrics(), hidden.metrics())


def written_out(fitted, margin, threshold, prior, penalty):
    """The optimum of the loss `pair`, from the manual's formulas."""
    points, Q = fitted.field_.points, fitted.problem_.coupling.regularizer.matrix.toarray()
    weights = np.where(Y >= 0, WEIGHTS, WEIGHTS[Y >= 0].mean())
    W, terms = cp.Variable(points.shape, nonneg=True), []

    def distance(i, j):
        return W[i] @ (points[i] - points[j]) ** 2

    def pair(i, j, sign, own=1.0):
        z = margin[i] + sign * (distance(i, j) - threshold[i])
        terms.append((own * np.sqrt(weights[i] * weights[j]), z))

    for i in np.flatnonzero(Y >= 0):
        alike = np.flatnonzero((Y[i] == Y) & (np.arange(len(Y)) != i))
        for j in alike[np.argsort(np.square(points[alike] - points[i]).sum(axis=1))[:3]]:
            pair(i, j, 1)
        for j in np.flatnonzero((Y[i] != Y) & (Y >= 0)):
            pair(i, j, -1)
    for i, j, sign, own in SIDE["pairs"]:
        pair(i, j, sign, own)
        pair(j, i, sign, own)
    for i, j, k, own in SIDE["triplets"]:
        terms.append(
            (own * weights[[i, j, i, k]].prod() ** 0.25, 1 + distance(i, j) - distance(i, k))
        )
    counts, z = zip(*terms, strict=True)
    cost = np.array(counts) @ penalty(cp.hstack(z)) + 0.1 * cp.sum_squares(W - prior)
    cost += sum(cp.quad_form(w, Q, assume_PSD=True) for w in W.T)
    return cp.Problem(cp.Minimize(cost)).solve("CLARABEL")


PENALTIES = {"hinge": cp.pos, "squared": cp.square, "logistic": cp.logistic}
ABLE = [(s, p) for s in ("native", "osqp", "cvxpy") for p in ("hinge", "squared")]


@pytest.mark.parametrize(
    ("solver", "penalty"),
    [*ABLE, ("cvxpy", "logistic"), ("primal-dual", "logistic"), ("alternating", "hinge")],
)
def test_every_solver_honours_weights_margins_thresholds_and_priors(solver, penalty):
    rng = np.random.default_rng(1)
    margin, threshold = rng.uniform(0, 0.5, len(Y)), rng.uniform(0.5, 2, len(Y))
    prior = rng.uniform(0, 2, X.shape)
    fitted = model(
        basis="identity", graph="knn", loss="pair", solver=solver, graph__ridge=0.1,
        graph__prior=prior, loss__n_same=3, loss__margin=margin, loss__threshold=threshold,
        loss__penalty=penalty,
    )  # fmt: skip
    if solver == "alternating":
        fitted.set_params(solver__tol=1e-4, solver__max_iter=2_000)
    fitted.fit(X, Y, sample_weight=WEIGHTS, **SIDE)
    optimum = written_out(fitted, margin, threshold, prior, PENALTIES[penalty])
    assert fitted.certificate_.is_proof
    assert fitted.solution_.objective == pytest.approx(optimum, rel=1e-4)


def test_the_certificate_refuses_the_answer_that_ignores_the_weights():
    problem = model("isd-l1").fit(X, Y, sample_weight=WEIGHTS).problem_
    plain = replace(problem, data=replace(problem.data, sample_weight=None))
    assert not problem.certify(mp.create("solver", "native").solve(plain, SolveOptions())).ok


@pytest.mark.parametrize("recipe", ["isd-l2", "fsm"])
def test_a_pair_of_weight_two_is_that_pair_twice(recipe):
    pair, idle = (1, 4, -1), (2, 3, 1, 0)
    solver = {"solver": "alternating"} if recipe == "isd-l2" else {}
    twice = model(recipe, **solver).fit(X, Y, pairs=[pair, pair])
    heavy = model(recipe, **solver).fit(X, Y, pairs=[(*pair, 2), idle])
    np.testing.assert_allclose(heavy.field_.weights, twice.field_.weights, atol=2e-3)


def test_ismets_counts_a_label_s_likelihood_as_often_as_its_weight():
    plain = model("ismets").fit(X, Y)
    problems = [
        replace(plain.problem_, data=replace(plain.problem_.data, sample_weight=w * WEIGHTS))
        for w in (1, 2, 3)
    ]
    steps = np.diff([problem.objective(plain.solution_) for problem in problems])
    assert steps[0] == pytest.approx(steps[1])
    assert steps[0] > 1
    history = model("ismets").fit(X, Y, sample_weight=WEIGHTS).solution_.history
    assert (np.diff(history) <= 1e-9).all()


@pytest.mark.parametrize("predictor", PREDICTORS)
def test_balanced_classes_raise_a_rare_one_s_recall(predictor):
    X, truth = make_classification(900, 6, weights=[0.9], class_sep=0.7, random_state=0)
    hidden, recalls = np.arange(900) % 2 == 0, []
    for class_weight in (None, "balanced"):
        fitted = model(predictor=predictor, class_weight=class_weight)
        labels = fitted.fit(X, np.where(hidden, -1, truth)).transduction_
        recalls.append(recall_score(truth[hidden], labels[hidden]))
    assert recalls[1] >= recalls[0] + 0.05


@pytest.mark.parametrize("predictor", PREDICTORS)
def test_wrong_labels_do_less_harm_when_they_are_light(predictor):
    X, truth = make_classification(600, 6, class_sep=1.5, flip_y=0, random_state=1)
    wrong, hidden = (X[:, 0] > 0) & (np.arange(600) % 6 < 4), np.arange(600) % 2 == 0
    y = np.where(hidden, -1, np.where(wrong, 1 - truth, truth))
    errors = [
        (model(predictor=predictor).fit(X, y, sample_weight=w).transduction_ != truth)[
            hidden
        ].mean()
        for w in (None, np.where(wrong, 0.01, 1.0), ~wrong)
    ]
    heavy, light, dropped = errors
    assert light - dropped < (heavy - dropped) / 3


def test_the_vote_adds_up_the_voters_weights():
    fitted = model("euclidean", preprocess=None).fit(X, Y, sample_weight=WEIGHTS)
    found = NearestNeighbors().fit(X[Y >= 0]).kneighbors(NEW, 5, return_distance=False)
    votes = (np.eye(3)[Y] * WEIGHTS[:, None])[Y >= 0][found].sum(axis=1)
    np.testing.assert_allclose(fitted.predict_proba(NEW), votes / votes.sum(1)[:, None], atol=1e-8)


def test_class_weights_are_the_rows_weights():
    names = np.array(["ash", "elm", "oak", None])[Y]
    by_class = mp.MetricPropagation(class_weight={"elm": 5}).fit(X, names, sample_weight=WEIGHTS)
    by_row = model().fit(X, Y, sample_weight=WEIGHTS * np.where(Y == 1, 5, 1))
    np.testing.assert_array_equal(by_class.label_distributions_, by_row.label_distributions_)


@pytest.mark.parametrize("predictor", PREDICTORS)
def test_a_model_file_keeps_weights_margins_and_priors(predictor, tmp_path):
    fitted = model(
        loss="pair", predictor=predictor, class_weight={0: 3.0}, loss__margin=WEIGHTS / 8
    )
    fitted.set_params(graph__prior=WEIGHTS[:, None]).fit(X, Y, sample_weight=WEIGHTS)
    fitted.save(tmp_path / "model")
    loaded = mp.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(NEW), fitted.predict_proba(NEW))
    refitted = loaded.fit(X, Y, sample_weight=WEIGHTS)
    np.testing.assert_array_equal(refitted.field_.weights, fitted.field_.weights)


def test_a_warm_refit_heeds_new_weights():
    warm = model(warm_start=True).fit(X, Y).fit(X, Y, sample_weight=WEIGHTS)
    cold = model().fit(X, Y, sample_weight=WEIGHTS)
    np.testing.assert_allclose(warm.label_distributions_, cold.label_distributions_, atol=1e-3)


def test_a_search_gives_each_fold_its_own_weights_margins_and_priors():
    train, test = np.arange(10, 45), np.arange(10)[Y[:10] >= 0]
    pairs, by_row = [(12, 30, -1, 9.0), (0, 30, 1, 2.0)], np.linspace(0, 1, 45)
    settings = {"loss__margin": by_row, "graph__prior": 1 + by_row[:, None]}
    search = MetricSearchCV(model(**settings), {}, cv=[(train, test)], scoring="neg_log_loss")
    search.fit(X, Y, sample_weight=WEIGHTS, pairs=pairs)
    alone = model(**{name: value[train] for name, value in settings.items()})
    alone.fit(X[train], Y[train], sample_weight=WEIGHTS[train], pairs=[(2, 20, -1, 9.0)])
    chances = alone.predict_proba(X[test])[np.arange(len(test)), Y[test]]
    assert search.best_score_ == pytest.approx(np.average(np.log(chances), weights=WEIGHTS[test]))


@pytest.mark.parametrize("graph", ["identity", "knn", "dense", "guided"])
@pytest.mark.parametrize("shape", [X.shape, X.shape[1:], (len(X), 1)])
def test_a_strong_ridge_holds_the_weights_to_an_array(graph, shape):
    prior = np.random.default_rng(0).uniform(1, 2, shape)
    held = {"basis": "identity", "loss": "pair", "graph": graph, "graph__ridge": 1e7}
    one, shaped = (model(**held, graph__prior=p).fit(X, Y) for p in (1.0, prior))
    np.testing.assert_allclose(shaped.field_.weights, one.field_.weights * prior, rtol=1e-3)


@pytest.mark.parametrize(
    ("settings", "given", "message"),
    [
        ({}, {"sample_weight": -WEIGHTS}, "sample_weight must be finite and at least 0"),
        ({}, {"sample_weight": np.r_[WEIGHTS[1:], np.nan]}, "nan at position 44"),
        ({}, {"sample_weight": WEIGHTS * np.inf}, "inf at position 0"),
        ({}, {"sample_weight": WEIGHTS[1:]}, "each of 45 rows"),
        ({}, {"sample_weight": ["a"] * 45}, "must hold numbers"),
        ({}, {"sample_weight": 1.0 * (Y < 0)}, "Every label has a weight of zero"),
        ({}, {"pairs": [(0, 1, 1, -2)]}, "weight of pairs must be finite"),
        ({}, {"triplets": [(0, 1, 2, np.inf)]}, "weight of triplets must be finite"),
        ({"class_weight": "even"}, {}, "None, 'balanced' or a dict"),
        ({"class_weight": {"oak": 2}}, {}, "names 'oak', but the classes are"),
        ({"class_weight": {0: -1}}, {}, "class_weight must be finite"),
        ({"loss__margin": [0.1, 0.2]}, {}, "loss__margin has shape"),
        ({"loss__threshold": -WEIGHTS}, {}, "threshold must be finite"),
        ({"graph__prior": WEIGHTS}, {}, r"\(45, 1\) for each row"),
        ({"graph__prior": [1, np.nan]}, {}, "prior must be finite"),
    ],
)
def test_bad_weights_are_named(settings, given, message):
    with pytest.raises(mp.InputError, match=message):
        model(**settings).fit(X, Y, **given)


@pytest.mark.parametrize("weight", [-1.0, np.nan, [1.0, 2.0]])
def test_a_loss_s_bad_weights_are_refused(weight):
    with pytest.raises(mp.InputError, match="finite weight"):
        Rows.pairs(np.array([0]), np.array([1]), alike=True, weight=weight)


class Wrapper(Solver):
    def unsupported(self, problem):
        return None

    def solve(self, problem, options):
        return mp.create("solver", "native").solve(problem, options)


class Even(Predictor):
    def scores(self, field, y, queries, state):
        return np.ones((len(queries.points), y.max() + 1))


class Unweighted(Loss):
    capabilities = Capabilities(uses={"labels", "pairs", "regularizer"})

    def problem(self, data, coupling):
        return mp.create("loss", "pair").problem(replace(data, sample_weight=None), coupling)


def test_a_plugin_that_knows_nothing_of_weights_does_not_drop_them_silently():
    assert model(loss="pair", solver=Wrapper()).fit(X, Y, sample_weight=np.ones(45)).certificate_.ok
    with pytest.raises(mp.IncompatibleError, match=r"uses weights\. Use solver="):
        model(loss="pair", solver=Wrapper()).fit(X, Y, sample_weight=WEIGHTS)
    with pytest.warns(mp.DataWarning, match="predictor 'Even' ignores the weights"):
        model(predictor=Even()).fit(X, Y, sample_weight=WEIGHTS)
    with pytest.raises(mp.IncompatibleError, match="'Unweighted' cannot use the weights"):
        model(loss=Unweighted()).fit(X, Y, sample_weight=WEIGHTS)
    with pytest.raises(mp.IncompatibleError, match="'Unweighted' cannot use the weights"):
        model(loss=Unweighted()).fit(X, Y, pairs=SIDE["pairs"])
