"""Fisher's discriminant directions, beside the features."""

from typing import final

from scipy import sparse

from metricprop._methods.geometry.fisher import (
    DIRECTIONS_VARIANCE,
    directions_and_scales,
    feature_scales,
)
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Basis, Data, Floats, Projection, check_number


class FisherBasis(Basis):
    """What the bases with discriminant directions share."""

    shrinkage: float | None = None

    def validate(self) -> None:
        if self.shrinkage is not None:
            check_number(self, "shrinkage", positive=True)
            if self.shrinkage > 1:
                raise InputError(f"shrinkage must be at most 1, not {self.shrinkage!r}.")

    def project(self, data: Data) -> Projection:
        return self._beside_directions(
            data, feature_scales(data.X, data.y), DIRECTIONS_VARIANCE, self.shrinkage
        )

    def _beside_directions(
        self, data: Data, scales: Floats, variance: float, shrinkage: float | None
    ) -> Projection:
        """Put the directions first, with this total variance against the scaled features' 1."""
        directions, scales = directions_and_scales(data.X, data.y, scales, variance, shrinkage)
        parts = [sparse.csr_array(directions), sparse.diags_array(scales)]
        return Projection.unit_scaled(sparse.hstack(parts, format="csr"), data)


@final
class DiscriminantBasis(FisherBasis):
    """Adds the directions that best separate the classes to the scaled features.

    The directions are those of linear discriminant analysis. With them, a metric can follow a
    border that lies across several columns. Features with only two values are halved.

    Formula:
        scale_f     = (share of feature f's variance that lies between the classes) ^ (1/4)
        coordinates = [features @ directions, features * scale], with variances as 1 to 2

    Attributes:
        shrinkage: How far the within-class covariance is drawn towards a multiple of the identity,
            up to 1. None shrinks more when there are few labels for each feature.
    """
