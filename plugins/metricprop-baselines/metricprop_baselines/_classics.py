"""The classical learners of one Mahalanobis metric, each as a loss of the distances.

Each loss is `lam` times the number of rows times a mean, so that `lam` weighs it against the
graph's regulariser and the penalty on the metrics alike at any size.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import softmax

from metricprop import InputError
from metricprop.interfaces import Capabilities, Coupling, Data, Floats, Loss
from metricprop.problems import ConvexProblem, nearest_pairs, signed_pairs

PAIRS = Capabilities(uses={"labels", "pairs", "regularizer"})


# --8<-- [start:itml]
class Itml(Loss):
    """Information-theoretic metric learning (Davis et al., 2007). It goes with `logdet`."""

    lam: float = 10.0
    n_draws: int = 10
    capabilities = PAIRS

    def problem(self, data: Data, coupling: Coupling) -> ConvexProblem:
        pairs, signs = signed_pairs(data, self.n_draws)
        squares = np.square(data.X[pairs[:, 0]] - data.X[pairs[:, 1]]).sum(axis=1)
        near, far = np.percentile(squares, [5, 95]) if len(pairs) else (1, 1)
        bounds, price = np.where(signs > 0, near, far), self.lam * len(data.X)

        def loss(D: Floats) -> tuple[float, Floats]:
            # The LogDet divergence of each distance from its bound, where it breaks that.
            ratios = np.where(signs * (D - bounds) > 0, D / bounds, 1.0).clip(1e-300)
            slopes = (1 - 1 / ratios) / bounds / len(D)
            return price * np.mean(ratios - np.log(ratios) - 1), price * slopes

        return ConvexProblem(data=data, coupling=coupling, pairs=pairs, value_and_gradient=loss)


# --8<-- [end:itml]
# --8<-- [start:mmc]
class Mmc(Loss):
    """The Mahalanobis metric for clustering (Xing et al., 2002)."""

    lam: float = 10.0
    n_draws: int = 10
    capabilities = PAIRS

    def problem(self, data: Data, coupling: Coupling) -> ConvexProblem:
        pairs, signs = signed_pairs(data, self.n_draws)
        if len(set(signs)) < 2:
            raise InputError("MMC needs both a pair that is alike and one that is not.")

        def loss(D: Any) -> Any:
            spread = cp.mean(cp.sqrt(D[signs < 0]))
            return self.lam * len(data.X) * (cp.mean(D[signs > 0]) - cp.log(spread))

        return ConvexProblem(data=data, coupling=coupling, pairs=pairs, expression=loss)


# --8<-- [end:mmc]
# --8<-- [start:lsml]
class Lsml(Loss):
    """Least-squares metric learning (Liu et al., 2012). It goes with `logdet`."""

    lam: float = 10.0
    n_draws: int = 10
    capabilities = PAIRS

    def problem(self, data: Data, coupling: Coupling) -> ConvexProblem:
        pairs, signs = signed_pairs(data, self.n_draws)
        alike, unlike = pairs[signs > 0], pairs[signs < 0]
        count = max(len(alike), len(unlike)) if len(alike) and len(unlike) else 0
        # Each pair that is alike should be nearer than one that is not.
        pairs = np.vstack([np.resize(side, (count, 2)) for side in (alike, unlike)])

        def loss(D: Floats) -> tuple[float, Floats]:
            near, far = np.sqrt(D.clip(1e-300)).reshape(2, -1)
            excess, price = np.maximum(near - far, 0), self.lam * len(data.X) / count
            return price * (excess @ excess), price * np.r_[excess / near, -excess / far]

        return ConvexProblem(data=data, coupling=coupling, pairs=pairs, value_and_gradient=loss)


# --8<-- [end:lsml]
# --8<-- [start:mcml]
class Mcml(Loss):
    """Metric learning by collapsing classes (Globerson and Roweis, 2005)."""

    lam: float = 10.0
    n_neighbors: int = 100

    def problem(self, data: Data, coupling: Coupling) -> ConvexProblem:
        pairs = nearest_pairs(data, self.n_neighbors)
        alike = data.y[pairs[..., 0]] == data.y[pairs[..., 1]]
        pairs, alike = pairs[alike.any(axis=1)].reshape(-1, 2), alike[alike.any(axis=1)]

        def loss(D: Any) -> Any:
            D, ideal = cp.reshape(D, alike.shape, "C"), alike / alike.sum(axis=1, keepdims=True)
            by_row = cp.sum(cp.multiply(ideal, D), axis=1) + cp.log_sum_exp(-D, axis=1)
            return self.lam * len(data.X) * cp.mean(by_row)

        return ConvexProblem(data=data, coupling=coupling, pairs=pairs, expression=loss)


# --8<-- [end:mcml]
# --8<-- [start:ldml]
class Ldml(Loss):
    """Logistic discriminant metric learning (Guillaumin et al., 2009)."""

    lam: float = 10.0
    n_draws: int = 10
    capabilities = PAIRS

    def problem(self, data: Data, coupling: Coupling) -> ConvexProblem:
        pairs, signs = signed_pairs(data, self.n_draws)

        def loss(D: Any) -> Any:
            threshold = cp.Variable(name="threshold")
            return self.lam * len(data.X) * cp.mean(cp.logistic(cp.multiply(signs, D - threshold)))

        return ConvexProblem(data=data, coupling=coupling, pairs=pairs, expression=loss)


# --8<-- [end:ldml]
# --8<-- [start:nca]
class Nca(Loss):
    """Neighbourhood components analysis (Goldberger et al., 2004)."""

    lam: float = 10.0
    n_neighbors: int = 100
    convex = False

    def problem(self, data: Data, coupling: Coupling) -> ConvexProblem:
        pairs = nearest_pairs(data, self.n_neighbors)
        unlike = data.y[pairs[..., 0]] != data.y[pairs[..., 1]]
        pairs, price = pairs.reshape(-1, 2), self.lam * len(data.X) / len(unlike)

        def loss(D: Floats) -> tuple[float, Floats]:
            chances = softmax(-D.reshape(unlike.shape), axis=1)
            errors = (chances * unlike).sum(axis=1, keepdims=True)
            return price * errors.sum(), price * (chances * (errors - unlike)).ravel()

        return ConvexProblem(data=data, coupling=coupling, pairs=pairs, value_and_gradient=loss)


# --8<-- [end:nca]
# --8<-- [start:mlkr]
class Mlkr(Loss):
    """Metric learning for kernel regression (Weinberger and Tesauro, 2007)."""

    lam: float = 10.0
    n_neighbors: int = 100
    convex = False
    capabilities = Capabilities(uses={"targets", "metrics", "regularizer"}, needs={"targets"})

    def problem(self, data: Data, coupling: Coupling) -> ConvexProblem:
        pairs, y = nearest_pairs(data, self.n_neighbors), np.asarray(data.targets)
        gaps = (y[pairs[..., 1]] - y[pairs[..., 0]]) / (np.nanstd(y) or 1)
        pairs, price = pairs.reshape(-1, 2), self.lam * len(data.X) / len(gaps)

        def loss(D: Floats) -> tuple[float, Floats]:
            kernel = softmax(-D.reshape(gaps.shape), axis=1)
            errors = (kernel * gaps).sum(axis=1, keepdims=True)
            slopes = 2 * errors * kernel * (errors - gaps)
            return price * np.sum(errors**2), price * slopes.ravel()

        return ConvexProblem(data=data, coupling=coupling, pairs=pairs, value_and_gradient=loss)


# --8<-- [end:mlkr]
