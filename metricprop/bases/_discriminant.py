"""Fisher's discriminant directions, beside the features."""

from typing import final

from scipy import sparse

from metricprop._errors import InputError
from metricprop._fisher import DIRECTIONS_VARIANCE, directions_and_scales, feature_scales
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
        return self._beside_directions(data, feature_scales(data.X, data.y), DIRECTIONS_VARIANCE)

    def _beside_directions(self, data: Data, scales: Floats, variance: float) -> Projection:
        """Put the directions first, with this total variance against the scaled features' 1."""
        directions, scales = directions_and_scales(data.X, data.y, scales, variance, self.shrinkage)
        parts = [sparse.csr_array(directions), sparse.diags_array(scales)]
        return Projection.unit_scaled(sparse.hstack(parts, format="csr"), data)


@final
class DiscriminantBasis(FisherBasis):
    """The directions that best separate the classes, beside the features scaled by relevance.

    Attributes:
        shrinkage: How far the within-class scatter is drawn to a multiple of the identity. None
            draws it further the fewer labels there are for each feature.
    """
