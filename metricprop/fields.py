"""The built-in fields of metrics."""

from metricprop._methods.geometry.diagonal_field import DiagonalField
from metricprop._methods.geometry.matrix_field import MatrixField
from metricprop._methods.mixture.field import MixtureField

__all__ = ["DiagonalField", "MatrixField", "MixtureField"]
