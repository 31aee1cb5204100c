"""The default basis."""

from dataclasses import replace
from typing import final

from metricprop.bases._discriminant import FisherBasis
from metricprop.interfaces import Capabilities, Data, Projection

_DIRECTIONS_VARIANCE = 1.0  # as much as the features: half as much gives worse neighbours


@final
class RelevanceBasis(FisherBasis):
    """The features scaled by their learned relevance, beside Fisher's directions for all rows.

    Unlabelled rows count with their guessed labels. Without a guess it is `discriminant`.

    Attributes:
        shrinkage: How far the within-class scatter is drawn to a multiple of the identity. None
            draws it further the fewer rows there are for each feature.
    """

    capabilities = Capabilities(uses={"labels", "guess"})

    def project(self, data: Data) -> Projection:
        if data.guess is None:
            return super().project(data)
        guessed = replace(data, y=data.guess.labels(data.y))
        return self._beside_directions(guessed, data.guess.relevance, _DIRECTIONS_VARIANCE)
