"""The pilot as a part, and the records in which parts keep what they learn."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.kernel_ridge import KernelRidge

import metricprop as mp
from metricprop._default.kernels import Kernel
from metricprop._default.regression import Regression
from metricprop.interfaces import Capabilities, Pilot, Predictor, Record

X, TRUTH = load_wine(return_X_y=True)
Y = np.where(np.arange(len(X)) % 3, -1, TRUTH)


class Counted(Pilot):
    calls = []  # noqa: RUF012

    def guess(self, data):
        self.calls.append(data.X.shape)
        return mp.create("pilot", "kernel").guess(data)


class PilotAlone(Predictor):
    capabilities = Capabilities(uses={"labels", "targets", "guess"})

    def prepare(self, field, data):
        return {"pilot": data.guess.model, "left out": np.zeros(1)}

    def scores(self, field, y, queries, state):
        return state["pilot"].predict(queries.features, queries.backend)


@pytest.mark.parametrize("parts", [{}, {"basis": "pca"}, {"predictor": "knn"}, {"subsample": 50}])
def test_the_pilot_is_asked_once_and_changes_nothing_by_being_named(parts):
    Counted.calls.clear()
    found = mp.MetricPropagation(pilot=Counted(), **parts).fit(X, Y).predict_proba(X)
    assert Counted.calls == [X.shape]
    np.testing.assert_array_equal(found, mp.MetricPropagation(**parts).fit(X, Y).predict_proba(X))


def test_a_pilot_that_no_part_asks_for_gets_a_warning():
    Counted.calls.clear()
    with pytest.warns(mp.DataWarning, match="No part asks the pilot"):
        mp.recipe("isd-l1", pilot=Counted()).fit(X, Y)
    assert not Counted.calls


@pytest.mark.parametrize("task", [mp.MetricPropagation, mp.MetricPropagationRegressor])
def test_its_parameters_reach_the_metrics_and_the_answers(task):
    y = np.where(Y < 0, np.nan, Y)

    def fit(**parameters):
        model = task().set_params(**parameters).fit(X, y)
        return model.transform(X)

    assert not np.allclose(fit(pilot__ridge=3.0), fit())
    assert not np.allclose(fit(pilot__ridge=3.0, predictor__ridge=0.01), fit(pilot__ridge=3.0))


@pytest.mark.parametrize("task", [mp.MetricPropagation, mp.MetricPropagationRegressor])
def test_a_predictor_gets_the_features_whatever_the_basis_and_is_saved_with_the_model(task):
    mp.register("predictor", "pilot-alone", PilotAlone)
    y = np.where(Y < 0, np.nan, Y)
    first, second = (
        task(predictor="pilot-alone", **parts).fit(X, y)
        for parts in ({}, {"basis": mp.create("basis", "pca", n_components=1), "subsample": 50})
    )
    second.save("m")
    assert first.score(X, TRUTH) > 0.9
    np.testing.assert_array_equal(mp.load("m").predict(X), first.predict(X))
    np.testing.assert_allclose(second.transduction_, first.transduction_)


def test_a_plugin_s_keys_mean_nothing_to_the_library():
    review = mp.MetricPropagation(predictor=PilotAlone()).fit(X, Y).review()
    assert review["confidence"][review["label"] == TRUTH].mean() > 0.8


@dataclass(frozen=True)
class Means(Record):
    means: np.ndarray


class NearestMean(Predictor):
    def prepare(self, field, data):
        return Means(np.array([field.points[data.y == c].mean(axis=0) for c in range(3)]))

    def scores(self, field, y, queries, state):
        return 1 / queries.field().distances(state.means)


def test_a_plugin_s_record_is_saved_by_its_registered_name():
    mp.register("predictor", "nearest-mean", NearestMean)
    model = mp.MetricPropagation(predictor="nearest-mean").fit(X, Y)
    with pytest.raises(mp.InputError, match=r"register\('record', NAME, Means\)"):
        model.save("m")
    mp.register("record", "means", Means)
    model.save("m")
    np.testing.assert_array_equal(mp.load("m").predict_proba(X), model.predict_proba(X))


def test_each_cell_of_a_regression_may_have_its_own_rates():
    rng = np.random.default_rng(0)
    anchors = np.r_[rng.random((20, 2)), 9 + rng.random((20, 2))]
    members, stretches = np.arange(40).reshape(2, 20), np.array([[3.0, 0.1], [0.2, 2.0]])
    theirs = [
        KernelRidge(kernel="laplacian", gamma=1.0).fit(anchors[own] * rates, rng.random((20, 1)))
        for own, rates in zip(members, stretches, strict=True)
    ]
    regression = Regression(
        kernel=Kernel(inverse_lengths=np.ones(2)),
        anchors=anchors,
        members=members,
        coefficients=np.array([each.dual_coef_ for each in theirs]),
        sites=anchors[[0, 20]] - anchors[0],
        factors=stretches,
    )
    found = regression.predict(anchors + 0.1, mp.create("backend", "cpu"))
    for own, rates, each in zip(members, stretches, theirs, strict=True):
        np.testing.assert_allclose(found[own], each.predict((anchors[own] + 0.1) * rates))
