"""What a predictor can tell before any metric is learned."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop._runtime.blocks import product


@dataclass(frozen=True, kw_only=True, eq=False)
class Guess:
    """A first model of the labels, by which a basis, a graph or a loss can be guided.

    A fit makes one if a part `uses` a `"guess"`, and hands it to all parts as `data.guess`.

    Attributes:
        probabilities: Rows by classes. A labelled row's are made without its own label.
        relevance: For each feature, the rate at which distance along it makes labels differ.
        sensitivities: Rows by the columns of `data.X`: how strongly the class scores depend on
            each at that row, against its other columns and rows. 1 is usual. A predictor gets
            them back as they were made, by features.
        values: In a regression, each row's value, made in the same way.
        state: What the predictor that made it needs to carry on.
        columns: For each feature, the column of `data.X` that holds it. It is None before the
            basis, and after one that leaves a feature out or adds coordinates of its own.
        factors: What those columns are multiplied by.

    Examples:
        >>> X = np.random.default_rng(0).random((80, 3))
        >>> data = mp.interfaces.Data(X=X, y=(X[:, 1] > 0.5).astype(int))
        >>> int(mp.create("predictor", "ensemble").guess(data).relevance.argmax())
        1
    """

    probabilities: Floats
    relevance: Floats
    sensitivities: Floats
    state: dict[str, NDArray[Any]] = field(default_factory=dict)
    columns: Ints | None = None
    factors: Floats | None = None
    values: Floats | None = None

    def labels(self, y: Ints) -> Ints:
        """Return the given labels, and the likeliest for the rows that have none."""
        return np.where(y >= 0, y, self.probabilities.argmax(axis=1))


def projected(guess: Guess, features: Floats, matrix: Floats | Sparse) -> Guess:
    """Restate a guess in a basis. A coordinate is as sensitive as the features that make it."""
    variances = features.var(axis=0) + np.finfo(float).eps
    shares = sparse.diags_array(variances) @ sparse.csc_array(matrix) ** 2
    sensitivities = product(guess.sensitivities, shares) / np.maximum(shares.sum(axis=0), 1e-300)
    return replace(guess, sensitivities=sensitivities)


def with_columns(guess: Guess, matrix: Floats | Sparse, *, guided: bool) -> Guess:
    """Tell a guess where a basis keeps its features.

    A basis that was not `guided` by the guess may add coordinates that the guess knows nothing of.
    """
    basis = sparse.csc_array(matrix, copy=True)
    basis.eliminate_zeros()
    alone = np.flatnonzero(np.diff(basis.indptr) == 1)
    held, first = np.unique(basis.indices[basis.indptr[alone]], return_index=True)
    if len(held) < basis.shape[0] or (not guided and len(held) < basis.shape[1]):
        return replace(guess, columns=None, factors=None)
    return replace(guess, columns=alone[first], factors=basis.data[basis.indptr[alone[first]]])
