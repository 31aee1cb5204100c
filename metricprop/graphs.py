"""The base of graphs with edges. The built-in graphs are reached by name."""

from metricprop._methods.propagation.graphs.affinity import AffinityGraph, Edges

__all__ = ["AffinityGraph", "Edges"]
