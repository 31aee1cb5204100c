"""The papers' basis."""

from typing import final

import numpy as np
from scipy import sparse

from metricprop.interfaces import Basis, Data, Projection


@final
class IdentityBasis(Basis):
    """Uses the features as they are.

    Each weight of a metric then belongs to one feature, as in the papers.

    Formula:
        coordinates = features
    """

    def project(self, data: Data) -> Projection:
        width = data.X.shape[1]
        return Projection(matrix=sparse.eye_array(width, format="csr"), offset=np.zeros(width))
