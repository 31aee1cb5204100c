import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import metricprop as mp
from metricprop.testing import suite

X, Y = load_iris(return_X_y=True)
NAMES = "piqp", "highs", "qpsolvers"

test_laws = suite(*(mp.create("solver", name) for name in NAMES), max_examples=10)


@pytest.mark.parametrize("recipe", ["default", "isd-l2", "fssm"])
@pytest.mark.parametrize(
    "settings",
    [{"solver": name} for name in NAMES] + [{"solver": "qpsolvers", "solver__engine": "scs"}],
    ids=str,
)
def test_agrees_with_the_built_in_solver(recipe, settings):
    ours = mp.recipe(recipe, loss__lam=1.0, **settings).fit(X[::10], Y[::10])
    theirs = mp.recipe(recipe, loss__lam=1.0, solver="cvxpy").fit(X[::10], Y[::10])
    assert ours.certificate_.ok
    assert ours.solution_.objective == pytest.approx(theirs.solution_.objective, rel=1e-4, abs=1e-4)


def test_a_dense_back_end_solves_small_problems_and_refuses_large_ones():
    model = mp.recipe("default", loss="self-training", solver="qpsolvers", solver__engine="daqp")
    model.set_params(loss__penalty="squared-hinge")
    assert model.fit(X[::15], Y[::15]).certificate_.ok
    with pytest.raises(mp.IncompatibleError, match=r"dense matrices.*solver='native'"):
        model.fit(X, Y)


def test_settings_reach_the_back_end_and_an_early_stop_is_reported():
    model = mp.recipe(
        "default", loss="self-training", solver="piqp", solver__settings={"max_iter": 2}
    )
    with pytest.warns(ConvergenceWarning):
        model.fit(X[::10], Y[::10])
    assert model.solution_.status == "inaccurate"
    assert np.min(model.field_.weights) >= 0


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"solver__engine": "pipq"}, mp.InputError, "Did you mean 'piqp'"),
        ({"solver__settings": "fast"}, mp.InputError, "must be a dictionary"),
        ({"solver__settings": {"no_such": 1}}, mp.SolverError, "no_such"),
        ({"loss__penalty": "logistic"}, mp.IncompatibleError, "solver='primal-dual'"),
    ],
)
def test_mistakes_are_explained(settings, error, message):
    with pytest.raises(error, match=message):
        mp.recipe("default", loss="self-training", solver="qpsolvers", **settings).fit(
            X[::10], Y[::10]
        )
