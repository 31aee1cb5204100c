"""The built-in fields of metrics."""

from metricprop._methods.geometry.fields import DiagonalField, MatrixField
from metricprop._methods.mixture.field import MixtureField

__all__ = ["DiagonalField", "MatrixField", "MixtureField"]
