"""The laws of bases."""

import numpy as np

from metricprop.interfaces import Basis
from metricprop.testing import _strategies
from metricprop.testing._trial import Trial, require


def finite_coordinates(basis: Basis, trial: Trial) -> None:
    """Every row gets the same number of finite, real coordinates, and at least one."""
    data = trial.weighed(trial.data(None))
    projection = basis.project(data)
    shape, offsets = projection.matrix.shape, np.shape(projection.offset)
    fitting = len(shape) == 2 and shape[0] == data.X.shape[1] and offsets == shape[1:]
    require(fitting and shape[1] > 0, f"the matrix's shape is {shape} and the offset's {offsets}")
    require(not np.iscomplexobj(projection.matrix), "the matrix is complex")
    require(np.isfinite(projection(data.X)), "a coordinate is not finite")


def tells_rows_apart(basis: Basis, trial: Trial) -> None:
    """Distant clusters of different classes do not all fall on one point."""
    data = trial.data(None, _strategies.clusters())
    require(np.ptp(basis.project(data)(data.X), axis=0).any(), "all rows have the same coordinates")


LAWS = finite_coordinates, tells_rows_apart
