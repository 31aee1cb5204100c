"""An unsupervised basis."""

from typing import final

import numpy as np

from metricprop.interfaces import Basis, Data, Projection, check_count


@final
class PcaBasis(Basis):
    """Uses the principal axes of all rows, and ignores the labels.

    It suits correlated columns. Like the other learned bases, it ends with one factor that puts a
    row's 11th to 30th neighbours at a squared distance of about 1, which the margins assume.

    Formula:
        coordinates = factor * (features - mean) @ axes

    Attributes:
        n_components: How many axes to keep. None keeps all that have any variance.
    """

    n_components: int | None = None

    def validate(self) -> None:
        if self.n_components is not None:
            check_count(self, "n_components")

    def project(self, data: Data) -> Projection:
        _, spreads, axes = np.linalg.svd(data.X - data.X.mean(axis=0), full_matrices=False)
        rank = max(1, int((spreads > 1e-9 * spreads[0]).sum()))
        return Projection.unit_scaled(axes[:rank][: self.n_components].T, data)
