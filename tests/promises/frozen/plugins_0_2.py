"""Parts that use what plugin API 2 added, written against 0.2. Never edit it."""

from dataclasses import replace

import numpy as np
from sklearn.datasets import load_iris

import metricprop as mp
from metricprop.interfaces import Backend, Basis, Capabilities, Loss, Projection
from metricprop.problems import ProximalScheme

METRICPROP_API = 2
calls = []


class Steps(ProximalScheme):
    def cost(self, gaps):
        return np.abs(gaps).sum(axis=1)

    def prox(self, gaps, step):
        return gaps - np.clip(gaps, -step, step)


class Relevant(Basis):
    capabilities = Capabilities(uses={"guess"})

    def project(self, data):
        return Projection.unit_scaled(np.diag(data.guess.relevance), data)


class Confident(Loss):
    capabilities = Capabilities(uses={"labels", "guess", "regularizer"}, gives={"margin problem"})

    def problem(self, data, coupling):
        guessed = replace(data, y=data.guess.labels(data.y))
        problem = mp.create("loss", "pair", threshold=1.5).problem(guessed, coupling)
        confidence = data.guess.probabilities.max(axis=1)[problem.rows.near[:, 0]]
        return replace(problem, rows=replace(problem.rows, weight=confidence))


class Counting(Backend):
    capabilities = Capabilities(gives={"exact search"})

    def index(self, points, *, weights=None, groups=None):
        calls.append("index")
        return mp.create("backend", "cpu").index(points, weights=weights, groups=groups)

    def cityblock(self, points, others):
        calls.append("cityblock")
        return np.abs(points[:, None] - others).sum(axis=2)


X, truth = load_iris(return_X_y=True)
y = np.where(np.arange(75) % 2, -1, truth[::2])
model = mp.MetricPropagation(basis=Relevant(), loss=Confident(), backend=Counting())
assert model.set_params(graph__scheme=Steps()).fit(X[::2], y).certificate_.is_proof
assert model.score(X[1::2], truth[1::2]) > 0.85
assert {"index", "cityblock"} <= set(calls)
