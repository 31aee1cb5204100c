"""The loss `scatter`, against its formulas in dense loops."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import metricprop as mp
from metricprop._methods import scatter
from metricprop.interfaces import Data

RNG = np.random.default_rng(0)
X = RNG.normal(size=(50, 3)) @ RNG.normal(size=(3, 3))
Y = np.where(np.arange(50) % 2, -1, X[:, 0] > X[:, 1])


def own_scatters(points, y):
    """Return each row's W, tangent and B, each with a mean trace of 1."""
    D, found = cdist(points, points) + np.diag(np.full(len(y), np.inf)), []
    known = (y >= 0)[:, None] & (y >= 0)
    for allowed, k in ((known & (y[:, None] == y), 5), (True, 3), (known & (y[:, None] != y), 5)):
        lengths = np.where(allowed, D, np.inf)
        lists = [[j for j in row.argsort()[:k] if row[j] < np.inf] for row in lengths]
        sums = np.array([(g := points[js] - points[i]).T @ g for i, js in enumerate(lists)])
        found.append(sums / np.trace(sums.mean(axis=0)))
    return found


@pytest.mark.parametrize("scheme", ["pairwise", "normalized", "iterated"])
def test_the_metrics_are_those_of_the_formula(scheme):
    settings = {"loss__strength": 4.0, "loss__tangent": 0.25, "solver__tol": 1e-16}
    model = mp.MetricPropagation(loss="scatter", preprocess=None)
    model.set_params(graph__scheme=scheme, graph__ridge=0.5, **settings).fit(
        X, np.where(Y < 0, np.nan, Y)
    )
    Q = model.problem_.coupling.regularizer.matrix.toarray()
    within, tangent, between = own_scatters(X, Y)

    def propagated(S):
        T = np.tensordot(np.linalg.inv(2 * Q + np.eye(50)), S, 1)
        values, vectors = np.linalg.eigh(T + 0.2 * T.mean(axis=0))
        values = 3 * values.clip(0) / values.clip(0).sum(axis=1, keepdims=True)
        return vectors * values[:, None] @ vectors.mT

    Ws, Bs = propagated(0.75 * within + 0.25 * tangent), propagated(between)
    for W, B, M in zip(Ws, Bs, model.field_.matrices(), strict=True):
        C = np.eye(3) + 4 * W
        A = np.linalg.solve(C, np.linalg.solve(C, C + 3 * B).T)
        np.testing.assert_allclose(M, np.eye(3) + 30 * A * np.trace(C) / np.trace(A @ C), atol=1e-4)


def test_the_gap_bounds_the_distance_to_the_optimum():
    problem = (model := mp.recipe("scatter").fit(X, Y)).problem_
    cost = problem.coupling.regularizer
    exact = np.linalg.solve(cost.matrix.toarray() / cost.ridge + np.eye(50), problem.scatters)
    best = problem.objective(replace(model.solution_, weights=exact))
    for noise in (1e-4, 0.01, 1.0):
        moved = replace(model.solution_, weights=exact + noise * RNG.normal(size=exact.shape))
        value, certificate = problem.objective(moved), problem.certify(moved)
        assert 0 < (value - best) / max(1, value) <= certificate.residuals["gap"]
        assert certificate.is_proof == (noise == 1e-4)


def test_a_left_out_row_s_metric_knows_nothing_of_its_label(monkeypatch):
    seen, inverted = [], scatter._inverted
    monkeypatch.setattr(scatter, "_inverted", lambda *args: seen.append(args[0]) or inverted(*args))
    monkeypatch.setattr(scatter, "even_sample", lambda points, size: np.arange(len(points)))
    # With all classmates as neighbours, a row's leaving changes no other row's list.
    loss, graph = mp.create("loss", "scatter", n_neighbors=50), mp.create("graph", "knn", ridge=0.5)
    data = Data(X=X, y=Y)
    loss.problem(data, coupling := graph.build(data))
    blind = replace(data, y=np.r_[-1, Y[1:]])
    without = loss.set_params(strength=6.0, tangent=0.0).problem(blind, coupling).scatters
    green = np.linalg.inv(2 * coupling.regularizer.matrix.toarray() + np.eye(50))[0] + 0.2 / 50
    for found, expected in zip(np.split(seen[1][0], 2), np.split(green @ without, 2), strict=True):
        np.testing.assert_allclose(found / found[0], expected / expected[0], atol=0.02)


def test_left_out_labels_choose_the_strength():
    rng = np.random.default_rng(0)
    places = rng.uniform(size=(600, 2))
    stripes = mp.MetricPropagation(loss="scatter").fit(
        places, (places.sum(axis=1) * 12).astype(int) % 2
    )
    assert stripes.problem_.strength > 0
    # The same choice must be able to turn it off, so plant a scatter that only misleads.
    harmful = mp.MetricPropagation(loss="scatter").set_params(loss__between=0.0, loss__tangent=1.0)
    line = np.c_[rng.uniform(size=600), rng.integers(9, size=600) / 9 + rng.normal(size=600) / 1e3]
    assert harmful.fit(line, (line[:, 0] * 12).astype(int) % 2).problem_.strength == 0


def test_it_beats_the_basis_alone_and_the_shuffled_graph_on_digits():
    methods = {"scatter": mp.recipe("scatter"), "basis": mp.recipe("scatter", loss="none")}
    sets = {"digits": load_digits(return_X_y=True)}
    found = mp.model_selection.compare(methods, sets, 0.1, 1, controls=["scatter"], verbose=False)
    errors = found.scores.set_index("method")["error"]
    assert errors["scatter"] < 0.85 * errors.drop("scatter").min()


def test_it_learns_from_pairs_alone_and_from_numbers():
    rng = np.random.default_rng(0)
    rows, ends = rng.uniform(size=(300, 5)), rng.permutation(np.arange(600) % 300).reshape(-1, 2)
    ends = ends[ends[:, 0] != ends[:, 1]]
    pairs = np.c_[ends, np.where(np.equal(*(rows[ends.T, 0] > 0.5)), 1, -1)]
    by_pairs = mp.recipe("scatter").fit(rows, pairs=pairs)
    by_numbers = mp.MetricPropagationRegressor(loss="scatter").fit(rows, 3 * rows[:, 0])
    for model in (by_pairs, by_numbers):
        assert model.explain().mean().iloc[0] > 2 * model.explain().mean().iloc[1:].max()


@pytest.mark.parametrize("name", ["scatter", "search"])
def test_everything_reads_the_field_and_it_is_saved(name):
    model, new = mp.recipe(name, loss__n_components=2).fit(X, Y), X[:5] + 0.1
    assert model.certificate_.is_proof
    mp.testing.check(model.field_, max_examples=3)
    assert len(mp.plot.ellipses(model, X, n_rows=4).patches) == 4
    model.save("m")
    for copy in (mp.load("m"), pickle.loads(pickle.dumps(model))):
        for method in ("predict_proba", "kneighbors", "embed", "explain"):
            np.testing.assert_array_equal(getattr(copy, method)(new), getattr(model, method)(new))
    added = model.add(new)
    np.testing.assert_array_equal(model.kneighbors(new, 1)[1].ravel(), added)


@pytest.mark.parametrize("guessing", [False, True])
def test_it_keeps_the_laws(guessing):
    loss = mp.create("loss", "scatter", self_training=guessing)
    assert {"convex", "kkt", "parts_the_classes"} <= {*mp.testing.check(loss, max_examples=5).held}


def test_its_solver_keeps_the_laws():
    assert "kkt" in mp.testing.check(mp.create("solver", "conjugate-gradient"), max_examples=5).held


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"graph__ridge": 0.0}, "needs a graph__ridge"),
        ({"graph__scheme": "network-lasso"}, "Quadr"),
        ({"basis": "identity", "graph__prior": np.eye(X.shape[1]) + 1}, "diagonal graph__prior"),
    ],
)
def test_what_it_cannot_take_is_refused(changes, words):
    with pytest.raises(mp.IncompatibleError, match=words):
        mp.recipe("scatter", **changes).fit(X, Y)


@pytest.mark.parametrize("direction", ["query", "reference", "symmetric"])
def test_a_long_table_s_vote_ranks_candidates_by_the_metrics_and_its_search_is_exact(direction):
    rows = np.random.default_rng(0).random((900, 3))
    model = mp.MetricPropagation(loss="scatter", preprocess=None).set_params(loss__n_candidates=1)
    field, own = model.fit(rows, rows[:, 0] > 0.5).field_, np.arange(900)
    queries = field.as_queries(mp.create("backend", "cpu"))
    found, squares = field.nearest(queries, 3, direction, exclude=own)
    candidates = cdist(rows, rows).argsort()[:, 1:5]
    theirs = np.take_along_axis(model.pairwise_distances(direction=direction), candidates, 1)
    np.testing.assert_allclose(np.sqrt(squares), np.sort(theirs)[:, :3], rtol=1e-6)
    np.testing.assert_array_equal(found, np.take_along_axis(candidates, theirs.argsort(), 1)[:, :3])
    exact = model.pairwise_distances(direction=direction) + np.diag(own + np.inf)
    searched = model.kneighbors(None, 3, direction=direction)[1]
    np.testing.assert_array_equal(searched, exact.argsort()[:, :3])
    assert (searched != found).any()


def test_a_tangent_is_a_fraction():
    mp.recipe("scatter", loss__tangent=1).fit(X, Y)
    with pytest.raises(mp.InputError, match="tangent must be at most 1"):
        mp.recipe("scatter", loss__tangent=1.5).fit(X, Y)
