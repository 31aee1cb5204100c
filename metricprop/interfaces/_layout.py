"""What a table's features say beyond their values."""

from dataclasses import dataclass

import numpy as np

from metricprop._runtime.arrays import Floats, Ints, Mask
from metricprop.interfaces._state import Record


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

    Examples:
        >>> model = mp.MetricPropagation().fit([[1.0], [2], [8], [9], [np.nan]], [0, 0, 1, 1, -1])
        >>> data = model.problem_.data
        >>> data.layout.gaps(data.features)[:, 0].tolist()
        [False, False, False, False, True]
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
