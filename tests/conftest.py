"""Resets whatever a test can leave behind, so that the tests pass in any order."""

import csv
import os
import sys
import threading
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import ThreadpoolController

import metricprop as mp
from metricprop._plugins import registry

os.environ["MPLBACKEND"] = "Agg"
os.environ.setdefault("METRICPROP_DISABLE", "*")  # an installed plugin has tests of its own

# Seeded and without deadlines: the first example of a test may compile a kernel.
settings.register_profile(
    "metricprop",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("metricprop")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "registered", {})
    monkeypatch.setattr(registry, "_adopted", set())


@pytest.fixture(autouse=True)
def _restore_environment():
    with mock.patch.dict(os.environ):  # a local Dask cluster leaves its workers' variables there
        yield


@pytest.fixture(autouse=True)
def _restore_csv_limit():
    limit = csv.field_size_limit()  # SciPy's ARFF reader lifts it for the whole process
    yield
    csv.field_size_limit(limit)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def thread_pools():
    mp.MetricPropagation()  # loads every library that has a pool
    return ThreadpoolController()


@pytest.fixture(autouse=True)
def _restore_threads(thread_pools):
    before = set(threading.enumerate())
    with thread_pools.limit():
        yield
    left = [t.name for t in set(threading.enumerate()) - before if t.name.startswith("metricprop")]
    assert not left, "The test left worker threads running."
