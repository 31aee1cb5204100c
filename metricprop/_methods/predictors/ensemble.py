"""The default predictor."""

from dataclasses import replace
from typing import final, get_args

import numpy as np
from scipy.special import softmax

from metricprop._methods.geometry.ties import nearest
from metricprop._methods.geometry.walks import plain_steps, steps_to, stops
from metricprop._methods.pilot import guessed
from metricprop._methods.pilot import kernel_experts as kernels
from metricprop._methods.pilot.label_noise import doubts, exceptions
from metricprop._methods.pilot.sensitivity import sensitivities
from metricprop._methods.pilot.spreading import class_sizes, log_shares, spread, spread_left_out
from metricprop._methods.pilot.stacking import caution, stack
from metricprop._methods.pilot.weights import class_weights, discounted, trust
from metricprop._methods.predictors.vote import settle_by_nearest
from metricprop._runtime.arrays import Floats, Ints, Sparse, State
from metricprop._runtime.checks import check_choice, check_count, check_number
from metricprop._runtime.progress import update
from metricprop.interfaces import (
    Capabilities,
    Data,
    Direction,
    Guess,
    MetricField,
    Predictor,
    Queries,
)

_OPTIMISM = 60  # labels' worth by which learned rates flatter their own left-out scores
_ROWS_PER_LABEL = 40  # with more, most rows are far from any label, and the spreading leads
_IF_LINEAR = np.array([0.25, 2.0, 0.25, 1.0])  # factors on the prior: a linear regression leads
_LEAST_FAITH = 0.003  # in a doubted label: it keeps the regressions well conditioned
_STEPS = (2, 100)  # a mean walk passes about two labels, and a longer one leaves its class


@final
class EnsemblePredictor(Predictor):
    """Blends two kernel regressions with label spreading, into calibrated probabilities.

    This is the default predictor for classes, and it also makes the guess. The first regression
    learns how relevant each feature is, and the second uses the basis `discriminant`. The labels
    spread over the neighbours by the learned metrics. Leave-one-out chooses the four factors a.

    Formula:
        p = softmax(a1 * first + a2 * second + a3 * log(spread labels) + a4 * log(class shares))

    Attributes:
        n_neighbors: How many neighbours a step of the spreading chooses among.
        n_steps: The mean length of its walks. None makes them longer when labels are few.
        direction: Whose metric finds the neighbours, as in the predictor `knn`. None is
            `"query"`, or `"reference"` with your own affinity, which new rows then need not bring.
        ridge: The ridge of both regressions. None learns it.
    """

    n_neighbors: int = 10
    n_steps: int | None = None
    direction: Direction | None = None
    ridge: float | None = None
    capabilities = Capabilities(uses={"labels", "weights", "guess"}, gives={"guess"})

    def validate(self) -> None:
        check_count(self, "n_neighbors")
        check_choice(self, "direction", None, *get_args(Direction))
        if self.n_steps is not None:
            check_count(self, "n_steps")
        if self.ridge is not None:
            check_number(self, "ridge", positive=True)

    def guess(self, data: Data) -> Guess:
        data = replace(data, X=data.X - data.X.mean(axis=0))  # an offset would cost digits
        X, y, labeled, backend = data.X, data.y, data.labeled, data.backend
        update("the columns' relevance")
        state = kernels.choose(data, self.ridge)
        update("the neighbours")
        # The spreading is weighed on plain neighbours: learned ones have seen the label left out.
        steps = plain_steps(X * state["relevance"], self._degree(len(X)), y, backend)
        values, state["faith"] = np.empty((2, len(X), y.max() + 1)), np.ones(len(X))
        values[:, labeled], spreading, left_out = self._fit(data, steps, state)
        doubt, later = doubts(left_out, y[labeled]), {}
        if doubt.max() > 1 / 2:  # once more, so that a wrong label does not spoil its neighbours
            state["faith"][labeled] = np.maximum((1 - doubt) ** 2, _LEAST_FAITH)
            trusted, data = trust(data)[labeled], discounted(data, state["faith"])
            values[:, labeled], spreading, left_out = self._fit(data, steps, state)
            # Other rows break the rule as often as these did. Only the answers allow for that,
            # since the guess is what labels are doubted against.
            later["exceptions"] = exceptions(left_out, y[labeled], trusted)
        update("the unlabelled rows")
        values[:, y < 0] = kernels.values(state, X[y < 0], X[labeled], backend)
        probabilities = _probabilities(_experts(values, spreading, y), state)
        scaled = replace(data, X=X * state["scales"][0])
        noises = state["ridges"][0] / trust(data)[labeled]
        return Guess(
            probabilities=probabilities,
            relevance=state["relevance"],
            sensitivities=sensitivities(scaled, kernels.centred(y[labeled]), noises),
            state={**state, **later, "y": y, "values": values, "left out": probabilities},
        )

    def prepare(self, field: MetricField, data: Data) -> State:
        return self.transduce(field, data)[0]

    def transduce(self, field: MetricField, data: Data) -> tuple[State, Floats]:
        y, backend, state = data.y, data.backend, guessed.state(self, field, data)
        values, known = state.pop("values"), state.pop("y")
        state["left out"] = state["left out"][data.labeled]
        state["class weights"] = class_weights(data)
        data = discounted(data, state.pop("faith"))
        state["anchors"] = np.flatnonzero(known >= 0)
        if (known != y).any():  # a warm start has more labels than its guess had
            features = replace(data, X=guessed.features(field.points, state))
            values = values + kernels.add_labels(state, features, values, known)
        state["by reference"] = np.array([data.affinity is not None])
        state["order"] = stops(field.points, self._degree(len(y)), y)
        steps, rows = self._steps(field, field.as_queries(backend), state), np.flatnonzero(y < 0)
        state["spread"] = spread(steps, data, self._length(y))
        experts = _experts(values[:, rows], log_shares(steps[rows] @ state["spread"]), y)
        scores = _probabilities(experts, state)
        return state, settle_by_nearest(scores, field.points[rows], field, y, backend)

    def scores(self, field: MetricField, y: Ints, queries: Queries, state: State) -> Floats:
        features, backend = guessed.features(queries.points, state), queries.backend
        anchors = guessed.features(field.points[state["anchors"]], state)
        values = kernels.values(state, features, anchors, backend)
        if "added" in state:
            added = guessed.features(field.points[state["added"]], state)
            values += kernels.values(state, features, added, backend, "added ")
        masses = self._steps(field, queries, state) @ state["spread"]
        scores = _probabilities(_experts(values, log_shares(masses), y), state)
        return settle_by_nearest(scores, queries.points, field, y, backend)

    def _fit(self, data: Data, steps: Sparse, state: State) -> tuple[Floats, Floats, Floats]:
        """Fit and weigh the experts. Return their left-out scores, and the probabilities."""
        update("the regressions")
        y, labeled, values = data.y, data.labeled, kernels.fit(state, data)
        update("spreading the labels")
        spreading = spread_left_out(steps, data, self._length(y))
        experts = _experts(values, spreading[labeled], y)
        prior = _prior(y) * (_IF_LINEAR if "linear" in state else 1.0)
        state["weights"] = stack(experts, y[labeled], trust(data)[labeled], prior)
        state["weights"][0] *= len(labeled) / (len(labeled) + _OPTIMISM)
        scores = np.tensordot(state["weights"], experts, 1)
        state["caution"] = np.array([caution(scores, y[labeled])])
        return values, spreading, _probabilities(experts, state)

    def _degree(self, count: int) -> int:
        return min(self.n_neighbors + 1, count)  # a fitted row finds itself first

    def _length(self, y: Ints) -> int:
        return self.n_steps or int(np.clip(2 * len(y) / np.count_nonzero(y >= 0), *_STEPS))

    def _steps(self, field: MetricField, queries: Queries, state: State) -> Sparse:
        direction = self.direction or ("reference" if state["by reference"][0] else "query")
        count, order = len(field.points), state["order"]
        return steps_to(*nearest(field, order, queries, self._degree(count), direction), count)


def _experts(values: Floats, spreading: Floats, y: Ints) -> Floats:
    """Line up the two regressions, the spreading, and the log of the classes' shares."""
    counts = np.bincount(y[y >= 0])
    sizes = np.log(np.maximum(class_sizes(y) / counts.sum(), 1e-300))
    return np.stack(
        [*(values + counts / counts.sum()), spreading, np.broadcast_to(sizes, spreading.shape)]
    )


def _prior(y: Ints) -> Floats:
    """Return the experts' weights before any row is left out, near those that tables lead to."""
    far = len(y) / (len(y) + _ROWS_PER_LABEL * np.count_nonzero(y >= 0))
    kernel = (1 - far) * 2.1 * (1 + np.log(y.max() + 1))  # more classes need a sharper softmax
    spreading = far + 1.5 * far**2  # long walks flatten the shares
    return np.array([kernel / 3, kernel, spreading, 0.1])


def _probabilities(experts: Floats, state: State) -> Floats:
    chances = softmax(np.tensordot(state["weights"], experts, 1), axis=1)
    chances += state["caution"] * (np.exp(experts[-1]) - chances)
    if "exceptions" in state:
        chances += state["exceptions"] - state["exceptions"].sum() * chances
    # A guess has no class weights: it says what the rows are, not what a mistake costs.
    chances *= state.get("class weights", 1.0)
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))
