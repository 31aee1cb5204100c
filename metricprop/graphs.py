"""The base of graphs with edges. The built-in graphs are reached by name."""

from metricprop._methods.propagation.graphs import AffinityGraph, Edges
from metricprop.interfaces import Extension

__all__ = ["AffinityGraph", "Edges", "Extension"]
