"""Turns a user's table, labels and side information into plain arrays."""

from metricprop._tables.encode._columns import Column, as_table, is_dask_frame
from metricprop._tables.encode._encoder import Encoder, fit_encoder
from metricprop._tables.encode._labels import as_labels, encode_labels, labeled_mask
from metricprop._tables.encode._side import check_pairs, check_triplets
from metricprop._tables.encode._sparse import Reduction
from metricprop._tables.encode._supervision import check_order, check_supervision, check_target
from metricprop._tables.encode._targets import read_targets, slices, strata, weigh_targets
from metricprop._tables.encode._weights import weigh_labels

__all__ = [
    "Column",
    "Encoder",
    "Reduction",
    "as_labels",
    "as_table",
    "check_order",
    "check_pairs",
    "check_supervision",
    "check_target",
    "check_triplets",
    "encode_labels",
    "fit_encoder",
    "is_dask_frame",
    "labeled_mask",
    "read_targets",
    "slices",
    "strata",
    "weigh_labels",
    "weigh_targets",
]
