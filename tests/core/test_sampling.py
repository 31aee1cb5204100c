"""A large table is solved for a sample, and its other rows are answered as new rows are."""

import pickle

import numpy as np
import psutil
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification

import metricprop as mp
from metricprop._engine import _sampling
from metricprop._methods.geometry import ties, walks
from metricprop._runtime import arrays

COUNT, SOLVED, SEEN = 1_500, 100, 400
X, TRUTH = make_classification(
    COUNT, 6, n_informative=4, n_classes=3, n_clusters_per_class=1, class_sep=1.5, random_state=0
)
Y = np.where(np.arange(COUNT) % 10 == 0, TRUTH, -1)


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(_sampling, "_SOLVED_ROWS", (SOLVED, SOLVED))
    monkeypatch.setattr(_sampling, "_SEEN_ROWS", (SEEN, SEEN))
    monkeypatch.setattr(arrays, "_BATCH", 5_000)


def fit(y=Y, **settings):
    return mp.MetricPropagation(unlabeled=-1, **settings).fit(X, y)


def rows_of(points, model):
    return cdist(points, model.field_.points).argmin(axis=1)


def test_every_row_gets_a_metric_and_a_label_about_as_good_as_without_a_sample():
    model, whole = fit(), fit(subsample=None)
    assert (len(model.problem_.data.X), len(whole.problem_.data.X)) == (SOLVED, COUNT)
    assert model.field_.weights.shape == whole.field_.weights.shape
    np.testing.assert_array_equal(model.transduction_[Y >= 0], Y[Y >= 0])
    ours, theirs = (np.mean(m.transduction_ != TRUTH) for m in (model, whole))
    assert ours < theirs + 0.01 < 0.1
    found = model.kneighbors(return_distance=False)
    assert len(np.unique(found)) > 2 * SEEN
    assert np.mean(TRUTH[found] == TRUTH[:, None]) > 0.9


def test_the_certificate_is_true_of_the_problem_that_was_posed():
    model = fit(loss="self-training", subsample=40)
    assert model.certificate_.is_proof
    best = mp.create("solver", "cvxpy").solve(model.problem_, mp.interfaces.SolveOptions())
    assert model.solution_.objective == pytest.approx(best.objective, rel=1e-4)
    solved = rows_of(model.problem_.data.X, model)
    np.testing.assert_array_equal(model.field_.weights[solved], model.solution_.weights)


def test_fitted_rows_have_the_answers_that_they_would_get_as_new_rows():
    model = fit()
    np.testing.assert_allclose(model.metrics(X[:200]), model.metrics()[:200])
    np.testing.assert_allclose(
        model.predict_proba(X[Y < 0]), model.label_distributions_[Y < 0], atol=1e-9
    )


def test_the_other_rows_metrics_wait_until_asked_for_and_are_those_of_the_fitted_values(
    monkeypatch,
):
    expected, sizes, given = fit(preprocess=None).field_, [], X.copy()
    extend = mp.fields.DiagonalField.extend

    def counted(self, points, *arguments, **named):
        sizes.append(len(points))
        return extend(self, points, *arguments, **named)

    monkeypatch.setattr(mp.fields.DiagonalField, "extend", counted)
    model = mp.MetricPropagation(unlabeled=-1, preprocess=None).fit(given, Y)
    given[:] = 0
    model.predict(X[:5])
    copy = pickle.loads(pickle.dumps(model))
    assert COUNT not in sizes
    for own in (model, model, copy):
        np.testing.assert_array_equal(own.field_.weights, expected.weights)
    assert sizes.count(COUNT) == 2


@pytest.mark.parametrize("width", [5, 200])
def test_the_principal_coordinates_keep_the_mean_metric_s_distances(monkeypatch, width):
    monkeypatch.setattr(walks, "_MANY_ROWS", 250)
    rng = np.random.default_rng(0)
    points = rng.normal(size=(300, 3)) @ rng.normal(size=(3, width))
    field = mp.fields.DiagonalField(points=points, weights=rng.random(points.shape))
    found = walks.mean_metric(field, np.arange(300))(points)
    assert found.shape[1] < width
    expected = cdist(points, points, "sqeuclidean", w=field.weights.mean(axis=0))
    np.testing.assert_allclose(cdist(found, found, "sqeuclidean"), expected, atol=1e-8)


def test_a_rare_class_is_in_the_sample():
    y = np.where(TRUTH < 2, TRUTH, -1)
    y[np.flatnonzero(TRUTH == 2)[:2]] = 2
    model = fit(y)
    assert np.count_nonzero(y[rows_of(model.problem_.data.X, model)] == 2) == 2


def test_a_saved_model_answers_alike():
    model = fit()
    model.save("model")
    loaded = mp.load("model")
    np.testing.assert_array_equal(loaded.predict_proba(X + 0.1), model.predict_proba(X + 0.1))
    assert loaded.review().equals(model.review())


def test_threads_change_no_bit_and_the_seed_draws_another_sample():
    one, two, other = fit(n_jobs=1), fit(n_jobs=2), fit(random_state=1)
    np.testing.assert_array_equal(one.label_distributions_, two.label_distributions_)
    assert {*rows_of(one.problem_.data.X, one)} != {*rows_of(other.problem_.data.X, other)}


def test_labelling_the_suggested_rows_allows_a_warm_start():
    model, y = fit(warm_start=True), Y.copy()
    before, asked = model.field_.points, model.suggest(10)
    assert (y[asked] < 0).all()
    y[asked] = TRUTH[asked]
    model.fit(X, y)
    np.testing.assert_array_equal(model.field_.points, before)  # a cold fit has a new basis
    np.testing.assert_array_equal(model.transduction_[asked], TRUTH[asked])
    assert model.certificate_.ok
    assert np.mean(model.transduction_ != TRUTH) < 0.1


def test_a_regressor_is_sampled_too():
    targets = X[:, 0] + np.sin(X[:, 1])
    model = mp.MetricPropagationRegressor().fit(X, np.where(Y >= 0, targets, np.nan))
    low, high = model.predict_interval().T
    assert len(model.problem_.data.X) == SOLVED
    assert np.std(model.transduction_ - targets) < 0.2 * targets.std()
    assert np.mean((low <= targets) & (targets <= high)) > 0.8


@pytest.mark.parametrize("name", ["isd-l1", "euclidean"])
def test_a_named_method_is_solved_whole_unless_it_is_told_otherwise(name):
    assert len(mp.recipe(name, unlabeled=-1).fit(X, Y).solution_.weights) == COUNT
    assert len(mp.recipe(name, unlabeled=-1, subsample=200).fit(X, Y).solution_.weights) == 200


def test_new_rows_of_a_model_that_votes_can_be_reviewed():
    review = fit(predictor="knn").review(X[:100] + 0.01)
    assert np.mean(review["label"] == TRUTH[:100]) > 0.85
    assert review["confidence"].mean() > 0.8


def test_a_mixture_is_extended():
    model = mp.recipe("ismets", unlabeled=-1, subsample=200, solver__max_iter=3).fit(X, Y)
    assert model.metrics().shape == (COUNT, 6, 6)
    assert np.mean(model.transduction_ != TRUTH) < 0.2


def test_what_names_rows_by_position_is_never_cut():
    model, given = mp.recipe("default", unlabeled=-1), {"pairs": [(1, 2, 1)]}
    assert len(model.fit(X, Y, **given).solution_.weights) == COUNT
    with pytest.raises(mp.IncompatibleError, match=r"pairs\. Use subsample=None"):
        model.set_params(subsample=50).fit(X, Y, **given)


@pytest.mark.parametrize("size", [0, 1, 0.5, "all", True])
def test_a_wrong_size_is_refused(size):
    with pytest.raises(mp.InputError, match="subsample"):
        fit(subsample=size)


@pytest.mark.parametrize(
    ("megabytes", "settings", "remedy"),
    [(0.1, {}, "6 features would"), (0.25, {}, "3 classes"), (0.57, {"subsample": None}, "10,000")],
)
def test_a_fit_beyond_the_memory_is_refused_before_it_starts(
    monkeypatch, megabytes, settings, remedy
):
    memory = psutil.virtual_memory()._replace(total=megabytes * 1e6)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    with pytest.raises(mp.InputError, match=remedy):
        mp.recipe("isd-l1" if settings else "default", unlabeled=-1, **settings).fit(X, Y)


def test_the_leading_directions_keep_the_neighbours_of_a_table_of_low_rank(monkeypatch):
    monkeypatch.setattr(walks, "_MANY_ROWS", 200)
    rng = np.random.default_rng(0)
    points = rng.normal(size=(300, 20)) @ rng.normal(size=(20, 250))
    steps = walks.plain_steps(points, 5, None, mp.create("backend", "cpu"))
    expected = np.sort(cdist(points, points).argsort(axis=1)[:, :5])
    np.testing.assert_array_equal(np.sort(steps.indices.reshape(-1, 5)), expected)


@pytest.mark.parametrize("n_columns", [1, 8, 19])
def test_a_long_table_s_spreading_solves_its_system(n_columns):
    count, rng = 9_000, np.random.default_rng(0)
    ring = sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(count, count), format="csr")
    order = rng.permutation(count)
    E, sources = ring[order][:, order], rng.random((count, n_columns))
    system = sparse.csc_array(sparse.eye_array(count) - 0.9 * E)
    expected = sparse.linalg.spsolve(system, sources).reshape(count, -1)
    np.testing.assert_allclose(
        walks.diffuse(E, sources, 9, mp.create("backend", "cpu", n_jobs=2)), expected, rtol=0.02
    )


def test_labels_reach_the_stops_from_rows_that_are_none(monkeypatch):
    monkeypatch.setattr(walks, "_MOST_STOPS", 150)
    model = fit(subsample=None)
    stops, masses = model._result.state.order, model._result.state.masses
    assert len(stops) == 150
    assert np.mean(masses[stops].argmax(axis=1) == TRUTH[stops]) > 0.85
    assert np.mean(model.transduction_ != TRUTH) < 0.1


@pytest.mark.parametrize("direction", ["query", "symmetric"])
def test_a_large_field_settles_ties_as_a_small_one_does(monkeypatch, direction):
    grid = np.indices((12, 12)).reshape(2, -1).T * 1.0
    points = np.vstack([grid, 20 + X[:100, :2]])
    field = mp.fields.DiagonalField(points=points, weights=np.ones(points.shape))
    rows, queries = ties.line_up(points, 3), field.as_queries(mp.create("backend", "cpu"))
    monkeypatch.setattr(ties, "_COSTLY_TO_COPY", 0)
    expected = rows[cdist(points, points[rows]).argsort(axis=1, kind="stable")[:, :3]]
    np.testing.assert_array_equal(ties.nearest(field, rows, queries, 3, direction)[0], expected)
