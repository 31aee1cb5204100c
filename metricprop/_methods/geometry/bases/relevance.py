"""The default basis."""

from dataclasses import replace
from typing import final

import numpy as np

from metricprop._methods.geometry.bases.discriminant import FisherBasis
from metricprop._methods.geometry.fisher import usual_shrinkage
from metricprop.interfaces import Capabilities, Data, Projection

_VARIANCES = 1.0, 4.0  # of the directions, against the features: with no row labelled, and all
_FAINT = 1e-3  # of that is left if the labels say nothing


@final
class RelevanceBasis(FisherBasis):
    """Scales the features by their learned relevance, and adds discriminant directions.

    This is the default basis. The relevance comes from the guess, and the directions are fitted to
    the given and the guessed labels. Without a guess it is the same as `discriminant`.

    Formula:
        coordinates = [features @ directions, features * relevance]
        the directions' variance = the features', for classes times (1 + 3 * the labelled share)

    Attributes:
        shrinkage: How far the within-class covariance is drawn towards a multiple of the identity,
            up to 1. None shrinks more when there are few rows for each feature.
    """

    capabilities = Capabilities(uses={"labels", "guess"})

    def project(self, data: Data) -> Projection:
        if data.guess is None:
            return super().project(data)
        guessed = replace(data, y=data.guess.labels(data.y))
        variance, shrinkage = _VARIANCES[0], usual_shrinkage(*data.X.shape)
        if data.targets is None:  # a number's slices part along one line, which says far less
            variance = float(np.interp(len(data.labeled), [0, len(data.y)], _VARIANCES))
            shrinkage **= 2  # the features stand beside the directions, which can so be bolder
        variance *= max(data.guess.skill, _FAINT)
        return self._beside_directions(
            guessed, data.guess.relevance, variance, self.shrinkage or shrinkage
        )
