"""The convex relative of neighbourhood components analysis (Globerson and Roweis, 2005)."""

from typing import Any

import numpy as np
from scipy.special import log_softmax

from metricprop._methods.convex.candidates import nearest_pairs
from metricprop._methods.convex.general.problem import ConvexProblem
from metricprop._runtime.checks import Count, Positive
from metricprop.interfaces import Capabilities, Coupling, Data, Floats, Loss


class SoftmaxLoss(Loss):
    """Asks each labelled row to pick a classmate, when it picks a neighbour by nearness.

    Formula:
        lam * (mean of D_i(x_j) over i's classmates j + log sum_j exp(-D_i(x_j))),  for each i

    Attributes:
        n_neighbors: How many of the nearest labelled rows are a row's candidates j.
        lam: The weight of the loss against the regulariser.
    """

    n_neighbors: Count = 30
    lam: Positive = 1.0
    capabilities = Capabilities(
        uses={"labels", "weights", "metrics", "regularizer"}, gives={ConvexProblem}
    )

    def problem(self, data: Data, coupling: Coupling) -> ConvexProblem:
        pairs = nearest_pairs(data, self.n_neighbors)
        kept = (alike := np.equal(*data.y[pairs.T]).T).any(axis=1)
        owners, pairs, alike = data.labeled[kept], pairs[kept].reshape(-1, 2), alike[kept]
        weights = np.ones(len(owners)) if data.sample_weight is None else data.sample_weight[owners]
        prices, chances = self.lam * weights, alike / alike.sum(axis=1, keepdims=True)

        def smooth(distances: Floats) -> tuple[float, Floats]:
            logs = log_softmax(-distances.reshape(chances.shape), axis=1)
            slopes = prices[:, None] * (chances - np.exp(logs))
            return -float((prices[:, None] * chances * logs).sum()), slopes.ravel()

        def expression(distances: Any) -> Any:
            import cvxpy as cp

            D = cp.reshape(distances, chances.shape, order="C")
            return prices @ (cp.sum(cp.multiply(chances, D), 1) + cp.log_sum_exp(-D, 1))

        forms: dict[str, Any] = {"expression": expression, "value_and_gradient": smooth}
        return ConvexProblem(data=data, coupling=coupling, pairs=pairs, **forms)
