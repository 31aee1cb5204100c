"""The built-in bases. They are reached by name, through `metricprop.create`."""

from metricprop.bases._transformer import TransformerBasis as TransformerBasis
