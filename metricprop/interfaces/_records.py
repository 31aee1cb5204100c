"""What a basis and a graph receive and return."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from metricprop._plugins import registry
from metricprop._runtime.arrays import Floats, Ints, Mask, Sparse
from metricprop._runtime.blocks import product
from metricprop.interfaces._backend import Backend
from metricprop.interfaces._guess import Guess
from metricprop.interfaces._layout import Layout

_RANKS = slice(11, 31)  # just beyond the ten that a loss holds near; rank 0 is the row itself
_SAMPLE = 128  # enough for a median to within about a tenth


@dataclass(frozen=True, kw_only=True, eq=False)
class Data:
    """The rows of one fit. Parts must not change its arrays.

    Attributes:
        X: Finite float64 coordinates, one row each: features up to the basis, and then points.
        features: The rows before the basis. If they are not given, they are X.
        layout: Which features belong together and where they have gaps, unless those are filled in.
        y: Each row's class, numbered from 0, or -1 if it is unlabelled. In a regression the
            classes are up to four slices of the targets, from the lowest up.
        targets: In a regression, each row's number, or NaN.
        affinity: The user's own graph, if any.
        pairs: Rows of (i, j, +1 for alike or -1 for unlike), if any.
        triplets: Rows of (anchor, near, far), if any.
        sample_weight: How much each row counts, above 0; None is 1 for all.
        pair_weight: The same for the pairs.
        triplet_weight: The same for the triplets.
        groups: A number for each row, if the user has said which belong together.
        constrained: False if the loss has said that it asks nothing of these rows.
        seed: The seed for any randomness.
        backend: Where to search and to measure distances.
        guess: A first model of the labels, if there are any and a part has asked for one.

    Examples:
        >>> mp.interfaces.Data(X=np.eye(3), y=np.array([0, -1, 1])).labeled
        array([0, 2])
    """

    X: Floats
    y: Ints
    features: Floats = field(default_factory=lambda: np.empty(0))
    layout: Layout | None = None
    targets: Floats | None = None
    affinity: Sparse | None = None
    pairs: Ints | None = None
    triplets: Ints | None = None
    sample_weight: Floats | None = None
    pair_weight: Floats | None = None
    triplet_weight: Floats | None = None
    groups: Ints | None = None
    constrained: bool = True
    seed: int = 0
    backend: Backend = field(default_factory=lambda: registry.create("backend", "cpu"))
    guess: Guess | None = None

    def __post_init__(self) -> None:
        if self.features.shape[0] != self.X.shape[0]:
            object.__setattr__(self, "features", self.X)

    @property
    def labeled(self) -> Ints:
        """The positions of the labelled rows."""
        return np.flatnonzero(self.y >= 0)

    @property
    def supervised(self) -> Mask:
        """Which rows have a label, or appear in a pair or a triplet."""
        mask = self.y >= 0
        if self.pairs is not None:
            mask[self.pairs[:, :2]] = True
        if self.triplets is not None:
            mask[self.triplets] = True
        return mask


@dataclass(frozen=True, kw_only=True, eq=False)
class Projection:
    """A basis as an affine map from features to coordinates.

    Attributes:
        matrix: Features by coordinates, dense or sparse.
        offset: One number for each coordinate.

    Examples:
        >>> projection = mp.interfaces.Projection(matrix=2 * np.eye(2, 1), offset=np.ones(1))
        >>> projection(np.array([[3.0, 7.0]]))
        array([[7.]])
    """

    matrix: Floats | Sparse
    offset: Floats

    @classmethod
    def unit_scaled(cls, matrix: Floats | Sparse, data: Data) -> Self:
        """Centre, and make the typical squared distance to neighbours 11 to 30 equal 1.

        The losses' margins assume this unit of length, so most bases end with this call.
        """
        points = cls(matrix=matrix, offset=np.zeros(matrix.shape[1]))(data.X)
        centre = points.mean(axis=0)
        points -= centre
        factor = 1 / unit_length(points, data.backend)
        return cls(matrix=matrix * factor, offset=-centre * factor)

    def __call__(self, X: Floats) -> Floats:
        """Return `X @ matrix + offset`."""
        return product(X, self.matrix, self.offset)


def unit_length(centred: Floats, backend: Backend) -> float:
    """Return the typical distance from a point to its neighbours 11 to 30."""
    # Sampled by distance from the centre, so that the order of the rows does not matter.
    ranked = np.argsort(np.einsum("if,if->i", centred, centred), kind="stable")
    step, k = max(1, len(centred) // _SAMPLE), min(_RANKS.stop, len(centred))
    _, distances = backend.index(centred).nearest(centred[ranked[step // 2 :: step]], k)
    typical = distances[:, min(_RANKS.start, k // 2) :].mean(axis=1)
    # Among many duplicates the neighbours say nothing of scale, but the spread does.
    square = np.median(typical[typical > 0]) if typical.any() else centred.var(axis=0).sum()
    return float(np.sqrt(square)) or 1.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Regularizer(ABC):
    """A convex cost of the weights: a scheme's roughness plus `ridge * |W - prior|^2`.

    The prior is a number, or an array with one for each weight.

    Examples:
        >>> data = mp.interfaces.Data(X=np.eye(2), y=np.array([0, 1]))
        >>> regularizer = mp.create("graph", "identity", ridge=0.5).build(data).regularizer
        >>> regularizer.value(np.ones((2, 2)))
        2.0
    """

    ridge: float
    prior: Any

    @abstractmethod
    def value(self, weights: Floats) -> float:
        """Return the cost, the ridge included."""

    @abstractmethod
    def expression(self, weights: Any) -> Any:
        """Return the cost of a cvxpy variable."""

    @abstractmethod
    def residuals(self, weights: Floats, force: Floats, scale: float) -> dict[str, float]:
        """Measure how far `weights` is from minimising `value(W) + sum(force * W)` over W >= 0.

        Each residual is relative to `scale`, the size of the objective, and is 0 at a minimum.
        One named `gap` must bound the distance to that minimum from above.
        """


@dataclass(frozen=True, kw_only=True, eq=False)
class Extension:
    """How a new row borrows the weights of fitted rows.

    Attributes:
        n_neighbors: How many of its nearest fitted rows it averages.
        scales: A length s for each fitted row. Row j counts `exp(-d^2 / (s * s_j))`, where the
            new row takes the s of its nearest. With None, both are its root mean square distance.
        precomputed: Whether new rows must bring their own affinity instead.
        draws_ties: Whether a fixed draw chooses among equally near rows, and not their positions.
        stretch: Factors on the coordinates, for all those distances.

    Examples:
        >>> field = mp.fields.DiagonalField(
        ...     points=np.array([[0.0], [1.0]]),
        ...     weights=np.array([[2.0], [4.0]]),
        ...     extension=mp.interfaces.Extension(n_neighbors=1),
        ... )
        >>> field.extend(np.array([[0.9]]), mp.create("backend", "cpu")).weights
        array([[4.]])
    """

    n_neighbors: int = 10
    scales: Floats | None = None
    precomputed: bool = False
    draws_ties: bool = False
    stretch: Floats | float = 1.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Coupling:
    """Who is near whom, and what it costs them to differ.

    Attributes:
        affinity: Sparse, symmetric and non-negative, with a zero diagonal.
        regularizer: The cost of the weights.
        neighbors: Each row's directed neighbours, strongest first and padded with -1, or None
            for a graph without edges.
        stranded: Rows that no path joins to a supervised row; they are given the prior.
        extension: The rule for new rows.

    Examples:
        >>> X = np.array([[0.0], [1.0], [8.0], [9.0]])
        >>> data = mp.interfaces.Data(X=X, y=np.array([0, 1, -1, -1]))
        >>> coupling = mp.create("graph", "knn", n_neighbors=1).build(data)
        >>> coupling.neighbors.ravel(), coupling.stranded
        (array([1, 0, 3, 2]), array([2, 3]))
    """

    affinity: Sparse
    regularizer: Regularizer
    neighbors: Ints | None = None
    stranded: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    extension: Extension = Extension()

    def costs_nothing_at_prior(self, data: Data) -> bool:
        """Say whether the prior minimises the regulariser, so that only a loss can move it."""
        prior = np.full(data.X.shape, self.regularizer.prior)
        return bool(abs(self.regularizer.value(prior)) <= 1e-12 * np.vdot(prior, prior))
