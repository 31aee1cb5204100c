"""The default model as a pilot, and the basis, graph and loss that turn its guess into metrics."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from metricprop._default.classes import guess_classes
from metricprop._default.numbers import guess_numbers
from metricprop._methods.convex.losses import MARGIN_LOSS, given_constraints
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.rows import Rows
from metricprop._methods.geometry.bases import FisherBasis, usual_shrinkage
from metricprop._methods.geometry.ties import even_sample
from metricprop._methods.propagation.graphs import IdentityGraph, KnnGraph, priors
from metricprop._runtime.arrays import Floats
from metricprop._runtime.checks import Count, NonNegative, Numbers, Positive, check_weights
from metricprop._runtime.errors import InputError
from metricprop.interfaces import (
    Capabilities,
    Coupling,
    Data,
    Extension,
    Graph,
    Guess,
    Loss,
    MetricField,
    Penalty,
    Pilot,
    Projection,
    Scheme,
)

_VARIANCES = 1.0, 4.0  # of the directions, against the features: with no row labelled, and all
_FAINT = 1e-3  # of that is left if the labels say nothing
_SHARPNESS = 16  # what a change of the prior counts, against one of the coordinates
_SAMPLE, _MAIN = 1_000, 64  # rows and coordinates
_WIDTH = 4  # with a narrower margin, the metrics meet it before any label changes


class KernelPilot(Pilot):
    """Guesses by Gaussian processes with automatic relevance determination.

    This is the default pilot. The first process has an inverse length scale v for each feature,
    chosen by the marginal likelihood. For classes, the second also has discriminant directions, and
    both are stacked with label spreading. For numbers, the second has a Matern kernel. A few trees
    cut the table into regions, and the length scales are tuned again in each.

    Formula:
        K(x, z) = exp(-sum_f v_f |x_f - z_f|),  where a category's |x_f - z_f| is 0 or 1

    Attributes:
        ridge: The noise variance of both processes, for an amplitude of 1. None learns it.
        n_neighbors: How many neighbours a step of the spreading chooses among.
        n_steps: The mean length of its walks. None makes them longer when labels are few.
    """

    ridge: Positive | None = None
    n_neighbors: Count = 10
    n_steps: Count | None = None
    capabilities = Capabilities(uses={"labels", "targets", "weights"})

    def guess(self, data: Data) -> Guess:
        if data.targets is None:
            return guess_classes(data, self.ridge, self.n_neighbors, self.n_steps)
        return guess_numbers(data, self.ridge)


class RelevanceBasis(FisherBasis):
    """Scales the features by their learned relevance, and adds discriminant directions.

    This is the default basis. The relevance comes from the guess, and the directions are fitted to
    the given and the guessed labels. Without a guess it is the same as `discriminant`.

    Formula:
        coordinates = [features @ directions, features * relevance]
        the directions' variance = the features', for classes times (1 + 3 * the labelled share)

    Attributes:
        shrinkage: How far the within-class covariance is drawn towards a multiple of the identity,
            up to 1. None shrinks more when there are few rows for each feature.
    """

    capabilities = Capabilities(uses={"labels", "guess"})

    def project(self, data: Data) -> Projection:
        if data.guess is None:
            return super().project(data)
        guessed = replace(data, y=data.guess.labels(data.y))
        variance, shrinkage = _VARIANCES[0], usual_shrinkage(*data.X.shape)
        if data.targets is None:  # a number's slices part along one line, which says far less
            variance = float(np.interp(len(data.labeled), [0, len(data.y)], _VARIANCES))
            shrinkage **= 2  # the features stand beside the directions, which can so be bolder
        variance *= max(data.guess.skill, _FAINT)
        shrinkage = self.shrinkage or shrinkage
        return self._beside_directions(guessed, data.guess.relevance, variance, shrinkage)


class GuidedGraph(Graph):
    """The graph `knn`, with a prior for each row that comes from the pilot's guess.

    This is the default's graph. A row's prior is large on the coordinates that the guess depends on
    at that row. Where no label is near, it is the features' plain distance. That prior is smooth
    already, so there are edges only for a scheme that you name, or to carry a loss's constraints.

    Formula:
        G_ij     as in knn, after lengthening the coordinates along which the prior changes
        prior_if = prior * sensitivity_if

    Attributes:
        n_neighbors: How many rows each row is joined to.
        bandwidth: The lengths s, as in `knn`.
        scheme: What it costs metrics to differ along edges. With None, constraints are carried by
            `pairwise`.
        ridge: How strongly the weights are drawn to the prior. At 3, a row heeds its own prior more
            than all its neighbours.
        prior: A factor on every row's prior, or an array of factors.
    """

    scheme: Scheme | str | None = None
    ridge: NonNegative = 3.0
    prior: float | Floats = 1.0
    bandwidth: Literal["local", "mean"] | Positive = "local"
    n_neighbors: Count = 15
    per_row: ClassVar = {"prior": 2}
    capabilities = Capabilities(uses={"scheme", "metrics", "guess"})

    def build(self, data: Data, field: MetricField | None = None) -> Coupling:
        if data.guess is None:
            return self._knn().build(data, field)
        stretch = _stretch(data.X, data.guess.sensitivities)
        factors, matrix = priors(self, data)
        if matrix is not None:
            raise InputError("The graph 'guided' takes no matrix as its prior. Use graph='knn'.")
        prior = factors * data.guess.sensitivities
        if not (data.constrained or self.scheme):
            rule = Extension(
                n_neighbors=self.n_neighbors, draws_ties=True, stretch=stretch, continuous=True
            )
            return replace(IdentityGraph(ridge=self.ridge, prior=prior).build(data), extension=rule)
        graph = self._knn().set_params(prior=prior)
        if field:
            return graph.build(data, field)
        coupling = graph.build(replace(data, X=data.X * stretch))
        return replace(coupling, extension=replace(coupling.extension, stretch=stretch))

    def _knn(self) -> KnnGraph:
        return KnnGraph(**self.get_params(deep=False) | {"scheme": self.scheme or "pairwise"})


def _stretch(points: Floats, prior: Floats) -> Floats:
    """Lengthen the coordinates along which the prior changes, so that edges keep within regions."""
    variances, stretch = points.var(axis=0), np.sqrt(prior.mean(axis=0))
    rows, main = even_sample(points, _SAMPLE), np.argsort(-variances, kind="stable")[:_MAIN]
    weights = prior[np.ix_(rows, main)] * np.sqrt(variances[main] / (variances.sum() or 1.0))
    tree = DecisionTreeRegressor(min_samples_leaf=0.05, random_state=0)
    changes = tree.fit(points[np.ix_(rows, main)], weights.round(4)).feature_importances_
    added = _SHARPNESS * changes * weights.var(axis=0).sum() * variances.sum()
    added /= np.maximum(variances[main], np.finfo(float).tiny)
    stretch[main] = np.sqrt(stretch[main] ** 2 + added)
    # Rounded, or noise in the last digits would choose among equally near neighbours.
    return np.asarray(stretch.round(3))


class GivenLoss(Loss):
    """Asks for your own pairs and triplets, and for nothing else.

    This is the default's loss. It leaves the labels to the pilot, whose guess it asks for. Without
    pairs or triplets there is nothing to solve. For margins on the labels, use `self-training`.

    Formula:
        z = D_i(x_j) - (threshold - margin) T  for a pair that is alike, at both its ends
        z = (threshold + margin) T - D_i(x_j)  for a pair that is unlike
        z = T + D_i(x_j) - D_i(x_k)            for a triplet
        T = 4 times the geometric mean of the alike and the unlike rows' median squared distances,
            and at least 4. Each weight is divided by T.

    Attributes:
        penalty: The price of a violation.
        lam: The weight of the penalties against the regulariser.
        margin: As in the loss `pair`, in units of T.
        threshold: Likewise.
    """

    penalty: Penalty | str = "hinge"
    lam: Positive = 1000.0
    margin: Numbers = 0.5
    threshold: Numbers = 0.55
    per_row: ClassVar = {"margin": 1, "threshold": 1}
    capabilities = replace(MARGIN_LOSS, uses={*MARGIN_LOSS.uses, "guess"} - {"labels"})

    def has_constraints(self, data: Data) -> bool:
        return data.pairs is not None or data.triplets is not None

    def problem(self, data: Data, coupling: Coupling) -> MarginProblem:
        margins = check_weights("loss__margin", self.margin, len(data.X))
        thresholds = check_weights("loss__threshold", self.threshold, len(data.X))
        rows, unit = Rows.join(*given_constraints(data, margins, thresholds)), _WIDTH * _unit(data)
        return MarginProblem(
            data=data, coupling=coupling, penalty=self.part("penalty"), lam=float(self.lam),
            rows=replace(rows, offset=rows.offset * unit, weight=rows.weight / unit),
        )  # fmt: skip


def _unit(data: Data) -> float:
    """Return a squared distance between those of the alike rows and of the unlike.

    One that all the alike exceeded would have them drop the very columns that decide.
    """
    none = np.empty((0, 3), np.intp)
    pairs, triplets = (none if given is None else given for given in (data.pairs, data.triplets))

    def typical(sign: int, otherwise: float) -> float:
        first, second = np.r_[pairs[pairs[:, 2] == sign, :2], triplets[:, [0, 1 + (sign < 0)]]].T
        squares = np.square(data.X[first] - data.X[second]).sum(axis=1)
        return float(np.median(squares)) if len(squares) else otherwise

    # Where a kind is lacking, neighbours stand for the alike and any two rows for the unlike.
    return max(float(np.sqrt(typical(1, 1.0) * typical(-1, 2 * data.X.var(axis=0).sum()))), 1.0)
