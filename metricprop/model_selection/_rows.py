"""The arguments of a fit, from which a fold takes its part."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from metricprop._estimator import MetricPropagationRegressor, Model
from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop._runtime.checks import check_affinity, check_weights
from metricprop._tables import encode


@dataclass(frozen=True, kw_only=True)
class Rows:
    """The arguments of `fit`, checked, with the marker that the whole of y settles."""

    X: Any
    y: NDArray[Any]
    truth: NDArray[Any]  # y in its own type, wherever `codes` is not -1
    codes: Ints
    marker: Any
    weights: Floats | None
    affinity: Sparse | None
    pairs: tuple[Ints | None, Floats | None]
    triplets: tuple[Ints | None, Floats | None]

    @classmethod
    def checked(
        cls, X: Any, y: Any, model: Model, *, sample_weight: Any, affinity: Any, pairs: Any,
        triplets: Any,
    ) -> Self:  # fmt: skip
        table = encode.as_table(X)
        count = table.shape[0]
        labels = encode.as_labels(y, count)
        if isinstance(model, MetricPropagationRegressor):
            truth = encode.read_targets(labels, count, model.unlabeled)
            codes = encode.slices(truth)
        else:
            classes, codes = encode.encode_labels(labels, count, model.unlabeled)
            truth = classes[codes] if len(classes) else labels
        marked = labels[(codes < 0) & encode.labeled_mask(labels, None)]
        weights = check_weights("sample_weight", sample_weight, count)
        return cls(
            X=table,
            y=labels,
            truth=truth,
            codes=np.where(weights > 0, codes, -1),
            weights=None if sample_weight is None else weights,
            marker=marked[0] if len(marked) else None,
            affinity=check_affinity(affinity, (count, count)),
            pairs=encode.check_pairs(pairs, count),
            triplets=encode.check_triplets(triplets, count),
        )

    def features(self, rows: Ints) -> Any:
        return getattr(self.X, "iloc", self.X)[rows]

    def edges(self, rows: Ints, fitted: Ints) -> Sparse | None:
        return None if self.affinity is None else self.affinity[rows][:, fitted]

    def weighted(self, rows: Ints) -> dict[str, Floats]:
        return {} if self.weights is None else {"sample_weight": self.weights[rows]}

    def renumbered(
        self, table: Ints | None, weights: Floats | None, width: int, kept: Ints
    ) -> Floats | None:
        """Keep the entries whose first `width` columns name kept rows, by their new positions."""
        if table is None:
            return None
        places = np.full(len(self.y), -1)
        places[kept] = np.arange(len(kept))
        moved = places[table[:, :width]]
        weights = np.ones(len(table)) if weights is None else weights
        return np.column_stack([moved, table[:, width:], weights])[(moved >= 0).all(axis=1)]
