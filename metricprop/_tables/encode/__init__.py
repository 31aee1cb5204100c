"""Turns a user's table, labels and side information into plain arrays."""

from metricprop._tables.encode._amounts import Amounts, plain_amounts
from metricprop._tables.encode._cells import (
    MISSING,
    Distinct,
    Values,
    fold,
    is_error,
    is_missing,
    may_be_missing,
    text_of,
    tidy,
)
from metricprop._tables.encode._columns import Column
from metricprop._tables.encode._encoder import Encoder, fit_encoder
from metricprop._tables.encode._groups import read_groups
from metricprop._tables.encode._kinds import typed
from metricprop._tables.encode._labels import as_labels, encode_labels, labeled_mask, spelled_as
from metricprop._tables.encode._misleading import Target, check_spellings
from metricprop._tables.encode._side import check_pairs, check_triplets
from metricprop._tables.encode._sparse import Reduction, as_sparse
from metricprop._tables.encode._supervision import check_order, check_supervision
from metricprop._tables.encode._table import as_table, is_dask_frame
from metricprop._tables.encode._targets import read_targets, slices, strata, weigh_targets
from metricprop._tables.encode._text import Text
from metricprop._tables.encode._weights import weigh_labels

__all__ = [
    "MISSING", "Amounts", "Column", "Distinct", "Encoder", "Reduction", "Target", "Text", "Values",
    "as_labels", "as_sparse", "as_table", "check_order", "check_pairs", "check_spellings",
    "check_supervision", "check_triplets", "encode_labels", "fit_encoder", "fold", "is_dask_frame",
    "is_error", "is_missing", "labeled_mask", "may_be_missing", "plain_amounts", "read_groups",
    "read_targets", "slices", "spelled_as", "strata", "text_of", "tidy", "typed", "weigh_labels",
    "weigh_targets",
]  # fmt: skip
