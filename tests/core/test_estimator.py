import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_digits, make_classification, make_moons
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import QuantileTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks
from tables import blobs

import metricprop as mp
from metricprop._estimator import fitted
from metricprop.interfaces import Data

X, Y, TRUTH = blobs(60)
NEW = blobs(12, seed=1)[0]
RECIPES = ("default", "isd-l1", "isd-l2", "fsm", "fssm", "ismets", "euclidean")


@pytest.mark.filterwarnings("ignore::metricprop.DataWarning")
@parametrize_with_checks(
    [
        mp.MetricPropagation(),
        mp.recipe("isd-l1"),
        mp.recipe("ismets"),
        mp.MetricPropagationRegressor(),
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "a row of weight 0 stays, unlabelled",
        "check_sample_weight_equivalence_on_sparse_data": "scikit-learn 1.6 gives it to any model",
    },
)
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def test_euclidean_is_scikit_learn_s_vote():
    X, y, _ = blobs(80, n_classes=2, spread=3)
    ours = mp.recipe("euclidean").fit(X, y)
    theirs = KNeighborsClassifier(5).fit(X[y >= 0], y[y >= 0])
    np.testing.assert_allclose(ours.predict_proba(NEW), theirs.predict_proba(NEW))


@pytest.mark.parametrize("recipe", RECIPES)
def test_distances_neighbours_and_metrics_tell_one_story(recipe):
    model = pickle.loads(pickle.dumps(mp.recipe(recipe, preprocess=None).fit(X, Y)))
    gaps = NEW[:, None] - X
    squares = {
        "query": np.einsum("qja,qab,qjb->qj", gaps, model.metrics(NEW), gaps),
        "reference": np.einsum("qja,jab,qjb->qj", gaps, model.metrics(), gaps),
    }
    squares["symmetric"] = (squares["query"] + squares["reference"]) / 2
    for direction, expected in squares.items():
        np.testing.assert_allclose(
            model.pairwise_distances(NEW, direction=direction) ** 2, expected
        )
        distances, found = model.kneighbors(NEW, 4, direction=direction)
        np.testing.assert_array_equal(found, np.argsort(expected, axis=1)[:, :4])
        graph = model.kneighbors_graph(NEW, 4, mode="distance", direction=direction)
        np.testing.assert_array_equal(np.take_along_axis(graph.toarray(), found, 1), distances)
    assert not (model.kneighbors(return_distance=False) == np.arange(60)[:, None]).any()
    assert len(DBSCAN(metric="precomputed").fit_predict(model.pairwise_distances())) == 60
    np.testing.assert_array_equal(model.transduction_[Y >= 0], Y[Y >= 0])


def test_a_new_row_takes_the_weighted_mean_of_its_neighbours_weights():
    model = mp.recipe("isd-l1", preprocess=None, graph__bandwidth=0.2).fit(X, Y)
    lengths = cdist(NEW, X, "sqeuclidean")
    ratios = lengths / np.sort(lengths)[:, 10:11]
    shares = np.exp(-lengths / 0.04) * np.maximum(1 - ratios**4, 0) * (1 + 0.05 / ratios)
    expected = shares @ model.field_.weights / shares.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(np.diagonal(model.metrics(NEW), axis1=1, axis2=2), expected)
    np.testing.assert_allclose(model.metrics(X), model.metrics())


def test_the_default_graph_is_self_tuned_and_symmetrised_by_the_maximum():
    lengths = cdist(X, X)
    ranked = np.sort(lengths)
    directed = np.exp(-(lengths**2) / np.outer(ranked[:, 7], ranked[:, 7]))
    directed *= (lengths > 0) & (lengths <= ranked[:, 15:16])
    found = mp.create("graph", "knn").build(Data(X=X, y=Y)).affinity.toarray()
    np.testing.assert_allclose(found, np.maximum(directed, directed.T), atol=1e-12)


def test_a_refinement_joins_the_neighbours_of_the_learned_metrics():
    first = mp.recipe("isd-l1").fit(X, Y)
    second = mp.recipe("isd-l1", n_refinements=1).fit(X, Y)
    expected = first.kneighbors(n_neighbors=10, return_distance=False)
    assert (expected != first.problem_.coupling.neighbors).any()
    np.testing.assert_array_equal(second.problem_.coupling.neighbors, expected)
    assert second.certificate_.ok


def test_rows_in_no_triplet_borrow_a_metric():
    model = mp.recipe("fssm").fit(X, Y)
    assert not model.solution_.weights[Y < 0].any()
    assert model.field_.weights.sum(axis=1).min() > 1e-3


def test_the_calibrated_vote_sums_what_logistic_regressions_add_to_the_shares():
    X, y, _ = blobs(40, n_classes=2, spread=3, hidden=0)
    model, expected = mp.recipe("fsm", preprocess=None).fit(X, y), np.zeros((len(NEW), 2))
    known, new = (model.pairwise_distances(rows, direction="reference") ** 2 for rows in (X, NEW))
    for j in range(40):
        unit, others = known[:, j].mean(), np.arange(40) != j
        line = LogisticRegression(C=100, fit_intercept=False, tol=1e-10, max_iter=1000)
        line.fit(np.vander(known[others, j] / unit, 2), y[others] == y[j])
        chances = line.predict_proba(np.vander(new[:, j] / unit, 2))[:, 1]
        expected[:, y[j]] += np.maximum(chances - np.mean(y == y[j]), 0)
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(NEW), expected, atol=1e-4)


@pytest.mark.parametrize("recipe", ["fsm", "fssm"])
def test_frome_s_methods_find_a_small_class_about_as_well_as_plain_neighbours(recipe):
    X, y = make_classification(360, 5, weights=[0.85], class_sep=1.5, random_state=3)
    ours, plain = (
        mp.recipe(name).fit(X[:180], y[:180]).predict(X[180:])[y[180:] == 1].mean()
        for name in (recipe, "euclidean")
    )
    assert ours >= plain - 0.1 > 0.3


def test_the_kernel_predictor_matches_its_dense_definition():
    model = mp.MetricPropagation(preprocess=None, basis="identity", predictor="kernel")
    model.set_params(predictor__ridge=0.3).fit(X, Y)
    known, rows = Y >= 0, np.vstack([X, NEW])
    learned = model.pairwise_distances(rows, direction="reference")
    step = np.hstack([(learned <= np.sort(learned)[:, 9:10]) / 10, np.zeros((72, 12))])
    blocks = cdist(rows, X[known], "cityblock")
    kernel = np.exp(-blocks / blocks[:60][known].mean())
    features = (kernel + np.linalg.matrix_power(step, 4) @ kernel) / 2
    targets = np.eye(3)[Y[known]]
    system = features[:60][known] + 0.3 * np.eye(known.sum())
    scores = features @ np.linalg.solve(system, targets - targets.mean(0)) + targets.mean(0)
    expected = np.maximum(scores, 1e-4) / np.maximum(scores, 1e-4).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(NEW), expected[60:])
    np.testing.assert_allclose(model.label_distributions_[~known], expected[:60][~known])


def test_unlabelled_rows_count():
    X, truth = make_moons(300, noise=0.06, random_state=0)
    y = np.where(np.arange(300) < 14, truth, -1)
    together = mp.MetricPropagation().fit(X, y).transduction_
    alone = mp.MetricPropagation().fit(X[:14], y[:14]).predict(X)
    assert (together != truth).sum() < (alone != truth).sum()


def test_the_default_beats_euclid_on_digits_with_few_labels():
    X, truth = load_digits(return_X_y=True)
    y = np.where(np.arange(len(X)) % 10 == 0, truth, -1)
    ours, euclid = (mp.recipe(name).fit(X, y).transduction_ for name in ("default", "euclidean"))
    assert (ours != truth).sum() < 0.7 * (euclid != truth).sum()


@pytest.mark.parametrize(("spread", "size"), [(0.01, 5), (20, 40)])
def test_the_vote_widens_with_the_noise(spread, size):
    X, y, _ = blobs(400, n_classes=20, spread=spread, hidden=0)
    model = mp.MetricPropagation(predictor="knn").fit(X, y)
    assert fitted(model)[1].state.size == size


def test_the_discriminant_basis_leads_with_fisher_s_direction():
    X, y, _ = blobs(200, 4, 2, hidden=0)
    matrix = mp.create("basis", "discriminant", shrinkage=1e-9).project(Data(X=X, y=y)).matrix
    fisher = LinearDiscriminantAnalysis().fit(X, y).transform(X)[:, 0]
    assert matrix.shape == (4, 5)
    assert abs(np.corrcoef((X @ matrix)[:, 0], fisher)[0, 1]) == pytest.approx(1)


@pytest.mark.parametrize("transformer", [PCA(2), LinearDiscriminantAnalysis()])
def test_a_linear_transformer_is_a_basis(transformer):
    model = mp.MetricPropagation(basis=transformer, preprocess=None).fit(X, Y)
    rows = slice(None) if isinstance(transformer, PCA) else Y >= 0
    expected = transformer.fit(X[rows], Y[rows]).transform(X)
    np.testing.assert_allclose(model.field_.points, expected, atol=1e-10)


def test_a_curved_transformer_is_refused():
    with pytest.raises(mp.InputError, match="must be linear"):
        mp.MetricPropagation(basis=QuantileTransformer(n_quantiles=9)).fit(X, Y)


@pytest.mark.parametrize("loss", ["pair", "triplet"])
def test_side_information_alone_gives_neighbours_but_no_labels(loss):
    rng = np.random.default_rng(0)
    X, side = rng.random((80, 2)), np.arange(80) % 2
    X[:, 0] = side + X[:, 0] / 2
    X[:, 1] *= 6
    triplets = [(i, (i + 2) % 80, (i + 1) % 80) for i in range(80)]
    model = mp.MetricPropagation(loss=loss, preprocess=None).fit(X, triplets=triplets)
    plain = np.argsort(cdist(X, X))[:, 1:21]
    found = model.kneighbors(n_neighbors=20, return_distance=False)
    assert (side[found] == side[:, None]).mean() > 0.1 + (side[plain] == side[:, None]).mean()
    assert not hasattr(model, "transduction_")
    with pytest.raises(mp.InputError, match="without labels"):
        model.predict(X)


def test_a_recipe_s_settings_leave_with_the_part_that_is_replaced():
    assert mp.recipe("isd-l1", loss="pair").loss == "pair"
    assert mp.recipe("isd-l1", loss="triplet", loss__lam=3).loss.get_params()["lam"] == 3
    assert mp.recipe("isd-l1", graph="identity").graph == "identity"


def test_changing_parameters_does_not_change_a_fitted_model():
    model = mp.recipe("isd-l1").fit(X, Y)
    before = model.predict_proba(NEW)
    model.set_params(predictor__weights="distance", preprocess=None)
    np.testing.assert_array_equal(model.predict_proba(NEW), before)


def test_a_model_keeps_its_own_copy_of_the_rows():
    rows = X.copy()
    model = mp.recipe("isd-l1", preprocess=None).fit(rows, Y)
    before, rows[:] = model.predict_proba(NEW), 0
    np.testing.assert_array_equal(model.predict_proba(NEW), before)


def test_progress_goes_to_standard_error_on_request(capfd):
    mp.MetricPropagation().fit(X, Y)
    assert capfd.readouterr() == ("", "")
    mp.MetricPropagation(loss="pair", verbose=True).fit(X, Y)
    out, err = capfd.readouterr()
    assert not out
    assert "objective" in err


def test_a_target_left_among_the_columns_is_not_learned_from():
    frame = pd.DataFrame(X, columns=list("abc")).assign(kind=TRUTH)
    with pytest.warns(mp.DataWarning, match="'kind' is the target itself"):
        assert not mp.MetricPropagation().fit(frame, frame["kind"]).explain()["kind"].any()


def test_a_column_that_differs_from_the_target_in_any_one_row_is_kept():
    y = pd.Series(np.arange(20) % 2, name="kind")
    for row in y.index:
        frame = pd.DataFrame({"a": np.arange(20) % 7, "kind": y.mask(y.index == row, 1 - y)})
        assert mp.recipe("euclidean").fit(frame, y).columns_.loc["kind", "kind"] != "ignored"
    with pytest.warns(mp.DataWarning, match="'kind' is the target itself"):
        mp.recipe("euclidean").fit(frame.assign(kind=y), y)
