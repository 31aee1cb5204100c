"""Sparse compositional metric learning: metrics as sums of locally discriminant directions."""

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans

from metricprop.interfaces import (
    Basis,
    Coupling,
    Data,
    Floats,
    Loss,
    MetricField,
    Projection,
    Solution,
    check_count,
    check_number,
)
from metricprop_baselines._common import (
    centred,
    labeled_rows,
    nearest_alike,
    nearest_unlike,
    some_rows,
)
from metricprop_baselines._descent import DescentProblem, descend, variables_of
from metricprop_baselines._fields import CompositionalField, gaussian_kernel
from metricprop_baselines._spectral import discriminants

_TARGETS, _IMPOSTORS = 3, 10
_REGION_SIZES = (10, 20, 50)
_LANDMARKS = 400
_GLOBAL_STEPS = 100


class ScmlBasis(Basis):
    """SCML-Global (Shi, Bellet and Sha, 2014): one sparse, non-negative sum of rank-one metrics.

    Attributes:
        n_bases: The most directions to choose among.
        beta: The weight of the L1 norm against one anchor's mean hinge, so that more labels
            mean less shrinkage. Neighbours are scaled to a mean squared distance of 1.
        max_anchors: The most labelled rows, drawn at random, whose triplets enter the loss.
    """

    n_bases: int = 400
    beta: float = 0.2
    max_anchors: int = 3000

    def validate(self) -> None:
        check_count(self, "n_bases")
        check_count(self, "max_anchors")
        check_number(self, "beta")

    def project(self, data: Data) -> Projection:
        triplets = Triplets(data, local_discriminants(data, self.n_bases), self.max_anchors)
        weights = triplets.global_weights(self.beta)
        return centred((triplets.directions * np.sqrt(weights))[:, weights > 0], data.X)


class ScmlLocalLoss(Loss):
    """SCML-Local (Shi, Bellet and Sha, 2014): the sum's weights vary smoothly from place to place.

    Attributes:
        n_bases: The most directions to choose among.
        beta: The weight of the sparsity norm, here and in SCML-Global, which is the start.
        max_anchors: The most labelled rows, drawn at random, whose triplets enter the loss.
        n_components: The size of the kernel PCA embedding in which the weights' roots are affine.
    """

    n_bases: int = 400
    beta: float = 0.2
    max_anchors: int = 3000
    n_components: int = 40
    convex = False  # it learns roots of the weights

    def validate(self) -> None:
        check_count(self, "n_bases")
        check_count(self, "max_anchors")
        check_count(self, "n_components")
        check_number(self, "beta")

    def problem(self, data: Data, coupling: Coupling) -> DescentProblem:
        return _LocalProblem(data, self)


def local_discriminants(data: Data, limit: int) -> Floats:
    """Return the discriminants of each class's rows nearest to k-means centres, at three sizes."""
    X, y = labeled_rows(data)
    classes = [np.flatnonzero(y == label) for label in range(y.max() + 1)]
    per_region = len(_REGION_SIZES) * min(len(classes) - 1, X.shape[1])
    n_regions = min(-(-limit // per_region), len(np.unique(X, axis=0)))
    kmeans = KMeans(n_regions, init="random", n_init=1, random_state=data.seed)
    centres = kmeans.fit(X).cluster_centers_
    nearest = [
        rows[data.backend.index(X[rows]).nearest(centres, min(len(rows), _REGION_SIZES[-1]))[0]]
        for rows in classes
    ]
    found = []
    for size in _REGION_SIZES:
        regions = np.hstack([rows[:, :size] for rows in nearest])
        for rows in np.unique(np.sort(regions), axis=0):
            # A region may have fewer rows than features, so its scatter needs a ridge.
            ridge = 0.01 * len(rows) * X[rows].var(axis=0).mean() * np.eye(X.shape[1])
            found.append(discriminants(X[rows], y[rows], ridge))
    directions = np.hstack(found)
    return directions[:, some_rows(directions.shape[1], limit, data.seed)]


class Triplets:
    """Every anchor with each of its 3 nearest rows of its class and 10 nearest of others.

    Attributes:
        anchors: The anchors' coordinates.
        directions: The given ones, divided by the root mean square distance to those neighbours.
        squares: Squared differences along the directions: anchors by neighbours by directions.
    """

    def __init__(self, data: Data, directions: Floats, max_anchors: int) -> None:
        X, y = labeled_rows(data)
        rows = some_rows(len(X), max_anchors, data.seed)
        near = nearest_alike(X, y, _TARGETS, data.backend)[rows]
        far = nearest_unlike(X, y, _IMPOSTORS, data.backend)[rows]
        neighbors = np.hstack([near, far])
        offsets = X[neighbors] - X[rows, None]
        unit = float(np.sqrt((offsets[neighbors >= 0] ** 2).sum(axis=1).mean())) or 1.0
        self.anchors, self.directions = X[rows], directions / unit
        # Single precision halves the memory, and the time that each step spends reading it.
        self.squares = offsets.astype(np.float32) @ self.directions.astype(np.float32)
        self.squares **= 2
        real = (near >= 0)[:, :, None] & (far >= 0)[:, None, :]
        self._shares = real / max(1, int(real.sum()))

    def hinge(self, distances: Floats) -> tuple[float, Floats]:
        """Return the mean hinge and its gradient, given distances as anchors by neighbours."""
        excess = 1 + distances[:, :_TARGETS, None] - distances[:, None, _TARGETS:]
        active = (excess > 0) * self._shares
        slopes = np.hstack([np.einsum("ijk->ij", active), -np.einsum("ijk->ik", active)])
        return float(np.vdot(excess, active)), slopes

    def global_weights(self, beta: float) -> Floats:
        """Minimise the mean hinge plus `beta * sum(w) / anchors` over weights w >= 0."""
        beta /= len(self.anchors)
        squares = self.squares.reshape(-1, self.squares.shape[2])
        # Each variable is its direction's share of a typical distance, which conditions the steps.
        sizes = squares.mean(axis=0, dtype=float) + 1e-6

        def cost(shares: Floats) -> tuple[float, Floats]:
            weights = shares / sizes
            distances = (squares @ weights.astype(np.float32)).astype(float)
            value, slopes = self.hinge(distances.reshape(len(self.anchors), -1))
            gradient = slopes.astype(np.float32).ravel() @ squares
            return value + beta * weights.sum(), (gradient + beta) / sizes

        even = np.full(len(sizes), 1 / len(sizes))
        shares = descend(cost, even, _GLOBAL_STEPS, floor=0).variables
        # Where no direction pays for itself, any metric is better than none.
        return np.asarray(shares / sizes if shares.any() else even)


class _LocalProblem(DescentProblem):
    """The mean hinge under weights `([z, 1] @ A)^2`, plus a multiple of A's columns' norms."""

    def __init__(self, data: Data, loss: ScmlLocalLoss) -> None:
        self.points = data.X
        self.triplets = Triplets(data, local_discriminants(data, loss.n_bases), loss.max_anchors)
        weights = self.triplets.global_weights(loss.beta)
        # A column of zeros has no gradient, so directions that the start drops never return.
        self.directions = self.triplets.directions[:, weights > 0]
        self.squares = self.triplets.squares[:, :, weights > 0].astype(float, order="C")

        anchors = self.triplets.anchors
        self.beta = loss.beta / len(anchors)
        self.landmarks = anchors[some_rows(len(anchors), _LANDMARKS, data.seed)]
        gaps = pdist(self.landmarks)
        self.bandwidth = float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0
        self.kernel_mean, self.axes = _kernel_pca(
            gaussian_kernel(self.landmarks, self.landmarks, self.bandwidth), loss.n_components
        )
        kernel = gaussian_kernel(anchors, self.landmarks, self.bandwidth)
        self.embedding = np.column_stack(
            [(kernel - self.kernel_mean) @ self.axes, np.ones(len(anchors))]
        )
        self.start = np.zeros((self.embedding.shape[1], self.directions.shape[1]))
        self.start[-1] = np.sqrt(weights[weights > 0])

    def cost(self, variables: Floats) -> tuple[float, Floats]:
        roots = self.embedding @ variables
        value, slopes = self.triplets.hinge((self.squares @ roots[:, :, None] ** 2)[:, :, 0])
        gradient = self.embedding.T @ (2 * roots * (slopes[:, None, :] @ self.squares)[:, 0])
        norms = np.linalg.norm(variables, axis=0)
        shrinkage = variables / np.where(norms > 0, norms, 1)
        return value + self.beta * float(norms.sum()), gradient + self.beta * shrinkage

    def field(self, solution: Solution) -> MetricField:
        variables = variables_of(solution)
        slopes = self.axes @ variables[:-1]
        return CompositionalField(
            points=self.points,
            directions=self.directions,
            landmarks=self.landmarks,
            bandwidth=self.bandwidth,
            slopes=slopes,
            intercepts=variables[-1] - self.kernel_mean @ slopes,
        )


def _kernel_pca(kernel: Floats, size: int) -> tuple[Floats, Floats]:
    """Return the `mean` and `axes` that embed a row k of kernel values as `(k - mean) @ axes`."""
    mean = kernel.mean(axis=0)
    values, vectors = eigh(kernel - mean - mean[:, None] + mean.mean())
    kept = np.flatnonzero(values > 1e-8)[-size:]
    return mean, vectors[:, kept] / np.sqrt(values[kept])
