"""Each classical method against its published objective, written out again in the matrix."""

import inspect

import numpy as np
import pytest
from scipy.optimize import minimize, minimize_scalar
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax
from sklearn.neighbors import NeighborhoodComponentsAnalysis

import metricprop as mp
from metricprop.testing import check

NAMES = "itml", "mmc", "lsml", "mcml", "ldml", "nca", "mlkr"
RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
SCORE = X[:, 0] - X[:, 1] + 0.5 * RNG.normal(size=60)
Y = 1 * (SCORE > 0)
ENDS = np.array([RNG.permutation(60)[:2] for _ in range(400)])
PAIRS = np.c_[ENDS, np.where(np.equal(*Y[ENDS.T]), 1, -1)]
PAIRS = np.vstack([PAIRS[PAIRS[:, 2] == sign][:100] for sign in (1, -1)])


def published(name, points, linear):
    """Return the objective for each row, with the recipe's weights on its terms."""
    D, M = cdist(points @ linear, points @ linear, "sqeuclidean"), linear @ linear.T
    near, far = D[PAIRS[:, 0], PAIRS[:, 1]].reshape(2, -1)
    others, alike = D + np.diag(np.full(60, 1e300)), (Y[:, None] == Y) & ~np.eye(60, dtype=bool)
    if name == "itml":
        plain = cdist(points, points, "sqeuclidean")[PAIRS[:, 0], PAIRS[:, 1]]
        low, high = np.percentile([*plain, *plain], [5, 95])
        slack = np.r_[np.maximum(near, low) / low, np.minimum(far, high) / high]
        loss = np.mean(slack - np.log(slack) - 1)
    elif name == "mmc":
        loss = near.mean() - np.log(np.sqrt(far).mean())
    elif name == "lsml":
        loss = np.mean(np.maximum(near**0.5 - far**0.5, 0) ** 2)
    elif name == "mcml":
        loss = -np.mean((log_softmax(-others, axis=1) * alike).sum(axis=1) / alike.sum(axis=1))
    elif name == "ldml":
        loss = minimize_scalar(lambda b: np.logaddexp(0, np.r_[near - b, b - far]).mean()).fun
    elif name == "nca":
        return 10 * (1 - (softmax(-others, axis=1) * alike).sum(axis=1).mean())
    else:
        return 10 * np.mean((softmax(-others, axis=1) @ SCORE - SCORE) ** 2) / SCORE.var()
    divergence = np.trace(M) - np.linalg.slogdet(M)[1] - 3 if name in ("itml", "lsml") else 0
    return 10 * loss + 0.01 * divergence + 1e-4 * np.square(M - np.eye(3)).sum()


def fitted(name, **changes):
    model = mp.recipe(name, **changes)
    if name in ("itml", "mmc", "lsml", "ldml"):
        return model.fit(X, pairs=PAIRS)
    return model.fit(X, SCORE if name == "mlkr" else Y)


@pytest.mark.parametrize("name", NAMES)
def test_it_minimises_its_published_objective(name):
    model = fitted(name)
    points, linear = model.field_.points, model.field_.mean_root()
    value = published(name, points, linear)
    assert model.solution_.objective / 60 == pytest.approx(value, rel=1e-6, abs=1e-9)
    assert (model.certificate_.ok, model.certificate_.is_proof) == (
        True,
        model.parts_["loss"].convex,
    )
    better = minimize(lambda flat: published(name, points, flat.reshape(3, 3)), linear.ravel())
    assert value <= better.fun + 1e-3 * max(1, abs(value))


def test_nca_is_as_good_as_scikit_learn_s():
    field = fitted("nca").field_
    theirs = NeighborhoodComponentsAnalysis().fit(field.points, Y).components_.T
    ours, peer = (10 - published("nca", field.points, each) for each in (field.mean_root(), theirs))
    assert ours >= 0.99 * peer


@pytest.mark.parametrize("name", NAMES)
def test_one_argument_makes_it_local_and_it_is_short(name):
    model = fitted(name, shape="anchored", **{"graph__ridge": 0.01} if name in NAMES[5:] else {})
    assert model.certificate_.ok
    assert np.ptp(model.field_.matrices(), axis=0).max() > 0.01
    assert len(inspect.getsource(type(model.parts_["loss"])).splitlines()) <= 25


@pytest.mark.parametrize("name", NAMES)
def test_it_keeps_the_laws(name):
    assert check(mp.create("loss", name), max_examples=4).held
