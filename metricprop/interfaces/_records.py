"""What passes from part to part, and what a part learns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from metricprop._plugins import registry
from metricprop._runtime.arrays import Floats, Ints, Mask, Sparse, product
from metricprop.interfaces._backend import Backend

_RANKS = slice(11, 31)  # just beyond the ten that a loss holds near; rank 0 is the row itself
_SAMPLE = 128  # enough for a median to within about a tenth


@dataclass(frozen=True, kw_only=True, eq=False)
class Record:
    """Fitted state: a frozen dataclass of arrays, numbers, strings and other records.

    Registered under the kind `record`, a subclass can be saved in a model file.

    Examples:
        >>> from dataclasses import dataclass
        >>> @dataclass(frozen=True)
        ... class Centres(mp.interfaces.Record):
        ...     means: np.ndarray
        >>> mp.register("record", "centres", Centres)
    """

    kind: ClassVar[str] = "record"


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibration(Record):
    """What makes a predictor's scores usable as probabilities, and its labels open to doubt.

    Attributes:
        left_out: Each labelled row's probabilities, or its value, made without its label.
        errors: In a regression, the residuals of those values over their standard deviations.
        class_weights: The factors that the scores have beside the probabilities.
    """

    left_out: Floats
    class_weights: Floats
    errors: Floats | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Layout(Record):
    """Which features belong together, and where they have gaps.

    Features can always be taken as Euclidean coordinates. A part that reads this too can measure
    a category as equal or unequal, and a gap as unknown.

    Attributes:
        columns: For each feature, the position of the user's column that it comes from.
        groups: For each feature, a number that those of one category, text or embedding share.
        categorical: Which features are a category's. Equal categories have equal features.
        blanks: What a gap holds: in a number almost its mean, and in a category all zeros.
    """

    columns: Ints
    groups: Ints
    categorical: Mask
    blanks: Floats

    def gaps(self, features: Floats) -> Mask:
        """Say which features are unknown, as those of an unseen category are too."""
        found: Mask = features == self.blanks
        if len(own := np.flatnonzero(self.categorical)):
            _, starts, group = np.unique(self.groups[own], return_index=True, return_inverse=True)
            found[:, own] = np.logical_and.reduceat(found[:, own], starts, axis=1)[:, group]
        return found

    def blank_columns(self, features: Floats) -> Mask:
        """Say which features are of a column that has a gap in that row."""
        _, starts, column = np.unique(self.columns, return_index=True, return_inverse=True)
        return np.asarray(np.logical_or.reduceat(self.gaps(features), starts, axis=1)[:, column])


@dataclass(frozen=True, kw_only=True, eq=False)
class PilotModel(Record, ABC):
    """A pilot's fitted model, which a predictor can keep in its state and ask about new rows."""

    @abstractmethod
    def predict(self, features: Floats, backend: Backend) -> Floats:
        """Return scores as a predictor does: by class, or else a value and its deviation."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Guess:
    """A pilot's first model of the labels, by which the later parts can be guided.

    A fit makes one if a part `uses` a `"guess"`, and hands it to all parts as `data.guess`.

    Attributes:
        probabilities: Rows by classes. A labelled row's are made without its own label.
        relevance: Each feature's inverse length scale.
        sensitivities: Rows by the columns of `data.X`: how many times more each
            matters at that row than elsewhere. 1 is usual. A predictor gets
            them back as they were made, by features.
        values: In a regression, each row's value, made as the probabilities are.
        skill: From 0 to 1, how surely the features say anything of the labels.
        neglect: For each row, from 0 to 1, how far it is from all that the labels speak for.
        model: What answers for new rows, if the pilot can.
        state: What else a predictor that knows this pilot needs to carry on from it.
        basis: After the basis, its matrix. It is None if that mixes or drops a feature, or adds
            coordinates without asking the guess. A predictor that should follow the basis then
            needs the points.
        changes: For a predictor, rows by features: the factors by which the graph and the loss
            have changed the metrics that the guess proposed. It is None if they have not.
    """

    probabilities: Floats
    relevance: Floats
    sensitivities: Floats
    values: Floats | None = None
    skill: float = 1.0
    neglect: Floats | None = None
    model: PilotModel | None = None
    state: Any = None
    basis: Floats | Sparse | None = None
    changes: Floats | None = None

    def labels(self, y: Ints) -> Ints:
        """Return the given labels, and the likeliest for the rows that have none."""
        return np.where(y >= 0, y, self.probabilities.argmax(axis=1))


@dataclass(frozen=True, kw_only=True, eq=False)
class Data:
    """The rows of one fit. Parts must not change its arrays.

    Attributes:
        X: Finite float64 coordinates, one row each: features up to the basis, and then points.
        features: The rows before the basis. If they are not given, they are X.
        layout: Which features belong together and where they have gaps, unless those are filled in.
        y: Each row's class, numbered from 0, or -1 if it is unlabelled. In a regression the
            classes are up to four slices of the targets, from the lowest up. A loss gets the
            classes of an ordered categorical in their order.
        targets: In a regression, each row's number, or NaN.
        affinity: The user's own graph, if any.
        pairs: Rows of (i, j, +1 for alike or -1 for unlike), if any.
        triplets: Rows of (anchor, near, far), if any.
        sample_weight: How much each row counts, above 0; None is 1 for all.
        pair_weight: The same for the pairs.
        triplet_weight: The same for the triplets.
        groups: A number for each row, if the user has said which belong together.
        ranks: Each class's place in the order of an ordered categorical. A loss's `y` has these.
        metrics: For a loss in a refinement, the `MetricField` that was learned so far.
        constrained: False if the loss has said that it asks nothing of these rows.
        seed: The seed for any randomness.
        backend: Where to search and to measure distances.
        guess: A first model of the labels, if there are any and a part has asked for one.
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
    ranks: Ints | None = None
    metrics: Any = None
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
        continuous: Whether a row's count falls to 0 as it leaves the nearest, and rises without
            bound as the new row meets it (Franke and Nielson, 1980).
    """

    n_neighbors: int = 10
    scales: Floats | None = None
    precomputed: bool = False
    draws_ties: bool = False
    stretch: Floats | float = 1.0
    continuous: bool = False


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
        prior_matrix: The prior, if it is a whole matrix. The regulariser's is then its diagonal.
    """

    affinity: Sparse
    regularizer: Regularizer
    neighbors: Ints | None = None
    stranded: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    extension: Extension = Extension()
    prior_matrix: Floats | None = None

    def costs_nothing_at_prior(self, data: Data) -> bool:
        """Say whether the prior minimises the regulariser, so that only a loss can move it."""
        prior = np.full(data.X.shape, self.regularizer.prior)
        return bool(abs(self.regularizer.value(prior)) <= 1e-12 * np.vdot(prior, prior))
