"""Large-margin nearest neighbours, with one metric or one for each class."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from metricprop import InputError
from metricprop.interfaces import (
    Basis,
    Coupling,
    Data,
    Floats,
    Ints,
    Loss,
    MetricField,
    Projection,
    Solution,
    check_count,
    check_number,
)
from metricprop_baselines._common import centred, labeled_rows, nearest_alike, some_rows
from metricprop_baselines._descent import DescentProblem, descend, variables_of
from metricprop_baselines._fields import PerClassField

_PAIRS_AT_ONCE = 1 << 18


class LmnnBasis(Basis):
    """Large-margin nearest neighbours (Weinberger and Saul, 2009).

    Attributes:
        n_neighbors: Each row's target neighbours.
        mu: The weight of pushing impostors away; pulling targets has `1 - mu`.
        max_anchors: The most labelled rows, drawn at random, whose terms enter the loss.
        max_iter: The most steps of L-BFGS.
    """

    n_neighbors: int = 3
    mu: float = 0.5
    max_anchors: int = 3000
    max_iter: int = 100

    def validate(self) -> None:
        _validate(self)
        check_count(self, "max_iter")

    def project(self, data: Data) -> Projection:
        problem = LargeMarginProblem(data, self)
        linear = descend(problem.shared_cost, problem.start[0], self.max_iter).variables
        return centred(linear / problem.unit, data.X)


class MmLmnnLoss(Loss):
    """LMNN with a metric for each class, which measures the distances to that class's rows.

    Attributes:
        n_neighbors: Each row's target neighbours.
        mu: The weight of pushing impostors away; pulling targets has `1 - mu`.
        max_anchors: The most labelled rows, drawn at random, whose terms enter the loss.
    """

    n_neighbors: int = 3
    mu: float = 0.5
    max_anchors: int = 3000
    convex = False  # it learns factors of the metrics

    def validate(self) -> None:
        _validate(self)

    def problem(self, data: Data, coupling: Coupling) -> DescentProblem:
        return LargeMarginProblem(data, self)


def _validate(part: LmnnBasis | MmLmnnLoss) -> None:
    check_count(part, "n_neighbors")
    check_count(part, "max_anchors")
    check_number(part, "mu", positive=True)
    if part.mu > 1:
        raise InputError(f"mu must be at most 1, not {part.mu!r}.")


class LargeMarginProblem(DescentProblem):
    """The mean over anchors i of `(1 - mu) sum_j D_ij + mu sum_jl max(0, 1 + D_ij - D_il)`.

    The j are i's targets and the l all rows of other classes. D_ij is measured by the map of j's
    class. Maps act on coordinates in which the mean squared distance to a target is 1.
    """

    def __init__(self, data: Data, part: LmnnBasis | MmLmnnLoss) -> None:
        X, self.y = labeled_rows(data)
        targets = nearest_alike(X, self.y, part.n_neighbors, data.backend)
        self.data, self.mu = data, part.mu
        self.anchors = some_rows(len(X), part.max_anchors, data.seed)
        self.real = targets[self.anchors] >= 0
        offsets = (X[targets[self.anchors]] - X[self.anchors, None]) * self.real[..., None]
        self.unit = float(np.sqrt((offsets**2).sum() / max(1, int(self.real.sum())))) or 1.0
        self.offsets = offsets / self.unit
        self.X = (X - X.mean(axis=0)) / self.unit
        self.start = np.tile(np.eye(X.shape[1]), (self.y.max() + 1, 1, 1))

    def cost(self, variables: Floats) -> tuple[float, Floats]:
        return self._cost(variables, self.y)

    def shared_cost(self, linear: Floats) -> tuple[float, Floats]:
        """Return the cost, and its gradient, when all classes have one map."""
        value, gradient = self._cost(linear[None], np.zeros_like(self.y))
        return value, gradient[0]

    def field(self, solution: Solution) -> MetricField:
        X = self.data.X[self.data.labeled]
        field = PerClassField(
            points=X,
            classes=self.y,
            maps=variables_of(solution) / self.unit,
            labeled_points=X,
            labeled_classes=self.y,
        ).extend(self.data.X, self.data.backend)
        classes = field.classes.copy()
        classes[self.data.labeled] = self.y
        return replace(field, classes=classes)

    def _cost(self, maps: Floats, map_of: Ints) -> tuple[float, Floats]:
        owners = [np.flatnonzero(map_of[self.anchors] == m) for m in range(len(maps))]
        mapped = np.empty_like(self.offsets)
        for linear, own in zip(maps, owners, strict=True):
            mapped[own] = np.tensordot(self.offsets[own], linear, axes=1)
        near = np.einsum("ijk,ijk->ij", mapped, mapped)
        margins = np.where(self.real, near + 1, -1.0)

        value, pulls = (1 - self.mu) * near.sum(), np.full(near.shape, 1 - self.mu)
        gradient = np.empty_like(maps)
        for m, linear in enumerate(maps):
            hinge, violations, push = self._push(linear, np.flatnonzero(map_of == m), margins)
            value += self.mu * hinge
            pulls += self.mu * violations
            gradient[m] = -self.mu * push
        mapped *= pulls[..., None]
        for m, own in enumerate(owners):
            gradient[m] += np.tensordot(self.offsets[own], mapped[own], axes=([0, 1], [0, 1]))
        return float(value) / len(near), 2 * gradient / len(near)

    def _push(self, linear: Floats, rows: Ints, margins: Floats) -> tuple[float, Floats, Floats]:
        """Scan `rows` for impostors inside the anchors' margins.

        Returns the sum of hinges, each target's count of them, and half the gradient of the
        impostors' distances.
        """
        A, B = self.X[self.anchors], self.X[rows]
        mapped_a, mapped_b = A @ linear, B @ linear
        left = np.column_stack([mapped_a, (mapped_a**2).sum(axis=1), np.ones(len(A))])
        right = np.vstack([-2 * mapped_b.T, np.ones(len(B)), (mapped_b**2).sum(axis=1)])
        hinge, violations = 0.0, np.zeros(margins.shape)
        by_impostor, sums = np.zeros(len(B)), np.empty(A.shape)  # of each anchor's impostors
        rivals = np.arange(self.y.max() + 1)[:, None] != self.y[rows]  # for each class
        step = max(1, _PAIRS_AT_ONCE // len(B))
        for begin in range(0, len(A), step):
            block = slice(begin, begin + step)
            far = left[block] @ right
            inside = far < margins[block].max(axis=1, keepdims=True)
            inside &= rivals[self.y[self.anchors[block]]]
            pairs = np.flatnonzero(inside)
            anchor, impostor = np.divmod(pairs, len(B))
            distances, counts = far.ravel()[pairs], np.zeros(len(pairs))
            for target, margin in enumerate(margins[block].T):
                excess = margin[anchor] - distances
                active = excess > 0
                hinge += float(excess @ active)
                violations[block, target] = np.bincount(anchor, active, len(far))
                counts += active
            starts = np.searchsorted(anchor, np.arange(len(far) + 1))
            sums[block] = csr_array((counts, impostor, starts), shape=far.shape) @ B
            by_impostor += np.bincount(impostor, counts, len(B))
        # The sum of (a - b)(a - b)' over the violations, multiplied out.
        scatter = (A.T * violations.sum(axis=1)) @ A + (B.T * by_impostor) @ B
        return hinge, violations, (scatter - A.T @ sums - sums.T @ A) @ linear
