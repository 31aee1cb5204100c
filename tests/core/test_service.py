"""A true metric, rows that come and go, and single queries under threads and forks."""

import os
import pickle
import signal
import zipfile
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Thread

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info

import metricprop as mp

RNG = np.random.default_rng(0)
TRUTH = np.arange(130) % 3
ROWS = RNG.normal(size=(130, 3)) + TRUTH[:, None]
X, NEW, Y = ROWS[:100], ROWS[100:], np.where(np.arange(100) < 60, TRUTH[:100], np.nan)
MODELS = {
    **{name: lambda name=name: mp.recipe(name) for name in ("default", "isd-l1", "ismets", "plml")},
    "sampled": lambda: mp.MetricPropagation(subsample=50),
    "regressor": mp.MetricPropagationRegressor,
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]().fit(X, Y)


def test_a_class_without_labels_keeps_its_euclidean_neighbours():
    rng = np.random.default_rng(0)
    truth = rng.integers(20, size=1_400)
    rows = rng.normal(size=(20, 40))[truth] + 1.3 * rng.normal(size=(1_400, 40))
    known = (truth[:1_000] % 2 == 0) & (rng.random(1_000) < 0.3)
    model = mp.MetricPropagation().fit(rows[:1_000], np.where(known, truth[:1_000], np.nan))
    asked = 1_000 + np.flatnonzero(truth[1_000:] % 2)
    plain = np.mean(truth[cdist(rows[asked], rows[:1_000]).argsort()[:, :10]] == truth[asked, None])
    for direction in ("symmetric", "metric"):
        found = model.kneighbors(rows[asked], 10, direction=direction)[1]
        assert np.mean(truth[found] == truth[asked, None]) > plain - 0.02


def test_the_metric_is_euclidean_in_embed(model):
    distances = model.pairwise_distances(direction="metric")
    np.testing.assert_allclose(distances, cdist(model.embed(), model.embed()), atol=1e-9)
    assert (distances[:, None] <= distances[:, :, None] + distances + 1e-9).all()
    expected = cdist(model.embed(NEW), model.embed())
    lengths, found = model.kneighbors(NEW, 4, direction="metric")
    np.testing.assert_array_equal(found, expected.argsort()[:, :4])
    np.testing.assert_allclose(lengths, np.sort(expected)[:, :4])


def test_embed_takes_the_root_of_a_whole_matrix():
    model = mp.recipe("ismets").fit(X, Y)
    offsets = model.field_.points - model.field_.points.mean(axis=0)
    expected = [sqrtm(M) @ x for M, x in zip(model.field_.matrices(), offsets, strict=True)]
    np.testing.assert_allclose(model.embed(), expected, atol=1e-8)


def test_with_one_metric_for_all_it_is_that_one():
    model = mp.MetricPropagation(shape="global").fit(X, Y)
    np.testing.assert_allclose(
        model.pairwise_distances(direction="metric"), model.pairwise_distances(), atol=1e-9
    )


def test_added_rows_are_as_new_ones_and_change_no_other(model, tmp_path):
    def answers(of):
        return of.embed(NEW), of.predict(NEW), of.metrics(NEW), of.pairwise_distances(NEW)[:, :100]

    before, places, labels = answers(model), model.embed(), model.transduction_
    assert [*model.add(NEW[:10]), *model.add(NEW[10:])] == [*range(100, 130)]
    model.save(tmp_path / "m")
    for own in (model, mp.load(tmp_path / "m")):
        for found, expected in zip(answers(own), before, strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-6)
        np.testing.assert_allclose(own.embed(), np.r_[places, before[0]], atol=1e-7)
        np.testing.assert_allclose(own.transduction_, np.r_[labels, before[1]])
        for direction in ("symmetric", "metric"):
            assert own.kneighbors(NEW, 1, direction=direction)[1].ravel().tolist() == [
                *range(100, 130)
            ]
        assert len(own.explain()) == 130


def test_removed_rows_are_never_found_and_the_others_stay_in_place(model, tmp_path):
    distances, gone = model.pairwise_distances(direction="metric"), [*range(0, 100, 3)]
    distances[:, gone] = np.inf
    model.kneighbors(direction="metric")
    model.remove(gone[:5]).kneighbors(direction="metric")
    with pytest.raises(mp.InputError, match="Row 0 was removed, but the fit has learned from it"):
        model.remove(gone[3:]).save(tmp_path / "m")
    for own in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(own.pairwise_distances(direction="metric"), distances, atol=1e-9)
        others = distances + np.diag(np.full(100, np.inf))
        np.testing.assert_array_equal(
            own.kneighbors(direction="metric")[1], others.argsort()[:, :5]
        )
        assert not np.isin(own.kneighbors(X[:1], 60, feedback={1: True})[1], gone).any()
        with pytest.raises(mp.InputError, match="from 1 to 66"):
            own.kneighbors(NEW, 67)


def test_a_removed_row_that_was_added_leaves_nothing_in_the_file(model):
    before = model.transform(NEW)
    kept, gone = model.add(NEW[:2])
    secret = model.field_.points[gone]
    model.remove([gone]).save("m")
    with zipfile.ZipFile("m") as archive:
        assert not any(secret.tobytes() in archive.read(name) for name in archive.namelist())
    for own in (model, mp.load("m")):
        assert own.kneighbors(NEW[:1], 1)[1] == kept
        assert gone not in own.kneighbors(NEW[1:2], 50)[1]
        np.testing.assert_array_equal(own.transform(NEW), before)


@pytest.mark.parametrize("changes", [{}, {"loss": "pair"}, {"loss": "scatter"}])
def test_embed_has_no_jump_on_a_path_through_fitted_rows(changes):
    rows = np.random.default_rng(0).random((400, 3))
    model = mp.MetricPropagation(preprocess="minmax", **changes).fit(
        rows, np.choose(rows[:, 0] > 0.5, rows.T[1:]) > 0.5
    )

    def longest_step(count):
        path = np.linspace(rows[0], rows[1], count)
        return np.linalg.norm(np.diff(model.embed(path), axis=0), axis=1).max()

    assert longest_step(20_000) < longest_step(2_000) / 5
    found = model.kneighbors(rows.astype(np.float32), 1, direction="metric")[1]
    np.testing.assert_array_equal(found.ravel(), np.arange(400))


def test_a_second_query_reuses_the_index(monkeypatch):
    model = mp.MetricPropagation().fit(X, Y)
    first = model.kneighbors(NEW[:1])[1]
    monkeypatch.setattr(type(mp.create("backend", "cpu")), "index", None)
    np.testing.assert_array_equal(model.kneighbors(NEW[:1])[1], first)


def test_a_model_opens_where_its_device_is_absent(monkeypatch):
    class Device(mp.interfaces.Backend):
        index = staticmethod(mp.create("backend", "cpu").index)

    def fail(self):
        raise mp.InputError("There is no GPU.")

    mp.register("backend", "device", Device)
    (model := mp.MetricPropagation(backend="device").fit(X, Y)).save("m")
    monkeypatch.setattr(Device, "validate", fail)
    expected = model.predict(NEW)
    monkeypatch.setattr(Device, "index", None)
    with pytest.warns(mp.DataWarning, match="'cpu' is used. There is no GPU"):
        np.testing.assert_array_equal(mp.load("m").predict(NEW), expected)


def test_review_and_suggest_pass_over_removed_rows():
    model = mp.MetricPropagation().fit(X, Y)
    model.add(NEW)
    model.remove(gone := np.arange(30, 90))
    assert not np.isin([*model.suggest(10), *model.review()["like"]], gone).any()


@pytest.mark.parametrize("rows", [[100], [-1], [1.5], [True], ["a"]])
def test_only_positions_can_be_removed(rows):
    with pytest.raises(mp.InputError, match="positions from 0 to 99"):
        mp.recipe("euclidean").fit(X).remove(rows)


def test_added_rows_bring_their_index_their_words_and_their_edges():
    frame = pd.DataFrame(ROWS, [f"row {n}" for n in range(130)], [*"abc"])
    model = mp.MetricPropagation().fit(frame[:100], Y)
    model.add(frame[100:])
    assert model.explain().index.equals(frame.index)
    words = sparse.random_array((130, 2_000), density=0.02, rng=0).tocsr()
    model = mp.MetricPropagation().fit(words[:100], Y)
    model.add(words[100:])
    np.testing.assert_allclose(model.explain()[100:], model.explain(words[100:]), atol=1e-12)
    edges = np.exp(-cdist(ROWS, X))
    model = mp.MetricPropagation(graph="precomputed").fit(X, Y, affinity=edges[:100])
    for rows in (slice(100, 110), slice(110, 130)):
        model.add(ROWS[rows], affinity=edges[rows])
    np.testing.assert_allclose(model.metrics()[100:], model.metrics(NEW, affinity=edges[100:]))


def test_one_query_from_any_thread_gets_its_answer_in_a_batch(model):
    calls = model.embed, model.predict, model.explain, lambda rows: model.kneighbors(rows)[1]
    with ThreadPoolExecutor(4) as pool:
        for call in calls:
            alone = np.concatenate([*pool.map(call, NEW[:, None])])
            np.testing.assert_allclose(alone, call(NEW), atol=1e-9)


def blas_threads():
    return [p["num_threads"] for p in threadpool_info() if p.get("threading_layer") == "pthreads"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It needs fork.")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_that_forks_beside_a_query_can_answer():
    model, stop = mp.MetricPropagation().fit(X, Y), Event()
    expected, limits = model.predict(NEW[:1]), blas_threads()

    def serve():
        while not stop.is_set():
            model.embed(NEW[:1])

    (thread := Thread(target=serve)).start()
    try:
        for _ in range(40):
            if not (child := os.fork()):
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(20)
                right = model.predict(NEW[:1]) == expected
                os._exit(int(not right or limits != blas_threads()))
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        thread.join()
