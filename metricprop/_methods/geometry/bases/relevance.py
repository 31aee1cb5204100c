"""The default basis."""

from dataclasses import replace
from typing import final

from metricprop._methods.geometry.bases.discriminant import FisherBasis
from metricprop.interfaces import Capabilities, Data, Projection

_DIRECTIONS_VARIANCE = 1.0  # as much as the features: half as much gives worse neighbours
_FAINT = 1e-3  # of that is left if the labels say nothing


@final
class RelevanceBasis(FisherBasis):
    """Scales the features by their learned relevance, and adds discriminant directions.

    This is the default basis. The relevance comes from the guess, and the directions are fitted to
    the given and the guessed labels. Without a guess it is the same as `discriminant`.

    Formula:
        coordinates = [features @ directions, features * relevance], with equal variances

    Attributes:
        shrinkage: How far the within-class covariance is drawn towards a multiple of the identity,
            up to 1. None shrinks more when there are few rows for each feature.
    """

    capabilities = Capabilities(uses={"labels", "guess"})

    def project(self, data: Data) -> Projection:
        if data.guess is None:
            return super().project(data)
        guessed = replace(data, y=data.guess.labels(data.y))
        variance = _DIRECTIONS_VARIANCE * max(data.guess.skill, _FAINT)
        return self._beside_directions(guessed, data.guess.relevance, variance)
