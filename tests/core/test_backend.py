"""The back end is a slot of its own, does all the heavy work, and keeps within `n_jobs`."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event, get_ident
from typing import ClassVar

import numpy as np
import pytest
from tables import blobs
from threadpoolctl import threadpool_info, threadpool_limits

import metricprop as mp
from metricprop._runtime.threads import parallel_map
from metricprop.interfaces import Backend, Basis, Capabilities

X, Y, _ = blobs(60)
Cpu = type(mp.create("backend", "cpu"))
SEARCH = Cpu.index


def threads(api):
    # A BLAS on OpenMP, such as FAISS brings, has a limit for each thread and none for the process.
    pools = (p for p in threadpool_info() if p.get("threading_layer") not in ("disabled", "openmp"))
    return {pool["num_threads"] for pool in pools if pool["user_api"] == api}


class SearchOnly(Backend):
    """As written for 0.1."""

    device: int = 0

    def index(self, points, *, weights=None, groups=None):
        return SEARCH(Cpu(), points, weights=weights, groups=groups)


class Watched(SearchOnly):
    calls: ClassVar[list] = []
    capabilities = Capabilities(gives={"exact search"})

    def _note(self, name):
        self.calls.append((name, self.n_jobs, max(threads("blas") | threads("openmp"))))

    def index(self, *arguments, **options):
        self._note("index")
        return super().index(*arguments, **options)

    def cityblock(self, *arguments):
        self._note("cityblock")
        return super().cityblock(*arguments)

    def weighted_distances(self, *arguments):
        self._note("weighted_distances")
        return super().weighted_distances(*arguments)


@pytest.fixture
def calls(monkeypatch):
    monkeypatch.setattr(Watched, "calls", [])
    return Watched.calls


def use(model):
    model.fit(X, Y)
    found = model.predict_proba(X + 0.01), model.pairwise_distances(X + 0.01), model.explain(X)
    return np.hstack([model.label_distributions_, model.kneighbors()[0], *found])


@pytest.mark.parametrize(
    ("recipe", "primitives"),
    [
        ("default", {"index", "cityblock", "weighted_distances"}),
        ("isd-l2", {"index", "weighted_distances"}),
        ("fsm", {"index", "weighted_distances"}),
        ("ismets", {"index"}),
    ],
)
def test_all_heavy_work_goes_to_the_chosen_back_end(recipe, primitives, calls, monkeypatch):
    expected = use(mp.recipe(recipe))
    for name in ("index", "cityblock", "weighted_distances"):
        monkeypatch.setattr(Cpu, name, lambda *_, **__: pytest.fail("The CPU was asked."))
    np.testing.assert_allclose(use(mp.recipe(recipe, backend=Watched())), expected, atol=1e-6)
    assert {name for name, *_ in calls} == primitives


@pytest.mark.parametrize(("model", "own", "expected"), [(1, None, 1), (3, 2, 2), (1, 2, 1)])
def test_n_jobs_limits_every_kind_of_thread_and_is_lifted(model, own, expected, calls):
    backend = Watched(n_jobs=own)
    with threadpool_limits(4):
        use(mp.MetricPropagation(backend=backend, n_jobs=model))
        assert threads("blas") == threads("openmp") == {4}
    assert {jobs for _, jobs, _ in calls} == {expected}
    assert max(most for _, _, most in calls) == model  # it is 1 within our own threads
    assert backend.n_jobs == own


def test_overlapping_fits_leave_blas_as_they_found_it():
    both_inside, first_done, seen = Barrier(2, timeout=60), Event(), Counter()

    class Waiting(Basis):
        last: bool = False

        def project(self, data):
            both_inside.wait()
            if self.last:
                first_done.wait(60)
                seen.update(threads("blas"))
            return mp.create("basis", "identity").project(data)

    with ThreadPoolExecutor(1) as pool:  # a thread that lived on would keep control of the limit
        pool.submit(threadpool_limits, 4, "blas").result()
    with ThreadPoolExecutor(2) as pool:
        fits = [
            pool.submit(mp.recipe("euclidean", basis=Waiting(last=n)).fit, X, Y) for n in (0, 1)
        ]
        fits[0].result()
        first_done.set()
        fits[1].result()
        assert (set(seen), threads("blas")) == ({1}, {4})


def test_only_its_parameter_chooses_the_back_end():
    mp.register("backend", "search-only", SearchOnly)
    model = mp.MetricPropagation(loss="pair", backend="search-only").fit(X, Y)
    assert isinstance(model.problem_.data.backend, SearchOnly)
    with pytest.raises(mp.InputError, match="There is no backend 'gpu'"):
        mp.MetricPropagation(backend="gpu").fit(X, Y)


def test_a_model_file_keeps_the_back_end_with_its_parameters(calls, monkeypatch):
    mp.register("backend", "watched", Watched)
    mp.recipe("default", backend="watched", backend__device=3).fit(X, Y).save("model")
    devices = []
    monkeypatch.setattr(Watched, "_note", lambda self, name: devices.append(self.device))
    loaded = mp.load("model")
    loaded.predict(X)
    assert set(devices) == {loaded.backend.device} == {3}


def test_a_back_end_without_a_name_is_replaced_by_the_cpu_on_loading():
    model = mp.MetricPropagation(backend=SearchOnly()).fit(X, Y)
    model.save("model")
    with pytest.warns(mp.DataWarning, match="SearchOnly.*'cpu' is used"):
        np.testing.assert_allclose(mp.load("model").predict_proba(X), model.predict_proba(X))


def test_a_parallel_map_keeps_its_order_and_its_tasks_start_no_more_threads():
    def threads_within(_):
        return set(parallel_map(lambda _: get_ident(), range(50), 4))

    assert parallel_map(str, range(100), 3) == [*map(str, range(100))]
    assert all(len(threads) == 1 for threads in parallel_map(threads_within, range(8), 2))
