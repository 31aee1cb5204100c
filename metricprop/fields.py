"""The built-in fields of metrics."""

from metricprop._methods.geometry.fields import DiagonalField, LowRankField, MatrixField
from metricprop._methods.mixture.field import MixtureField

__all__ = ["DiagonalField", "LowRankField", "MatrixField", "MixtureField"]
